"""Fused activations, which are a final clamp."""

from __future__ import annotations

import numpy as np

from tflite_ext.ops.base import is_quantized
from tflite_ext.tensor import Array, Tensor

REAL_BOUNDS = {
    "NONE": (-np.inf, np.inf),
    "RELU": (0.0, np.inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
}


def clamp_bounds(activation: str, y: Tensor) -> tuple[float, float]:
    """The bounds in the stored values of `y`: floats for a float tensor, else integers."""
    low, high = REAL_BOUNDS[activation]
    if y.dtype.kind == "f":
        return low, high
    if y.quantization and is_quantized(y):
        low, high = y.quantization.steps((low, high)).tolist()
    limits = np.iinfo(y.dtype)
    return int(min(max(low, limits.min), limits.max)), int(max(min(high, limits.max), limits.min))


def clamp(values: Array, low: float, high: float) -> Array:
    """Passes NaN through and keeps -0, as stock does; np.clip promises neither."""
    values = np.where(values < low, values.dtype.type(low), values)
    return np.where(values > high, values.dtype.type(high), values)
