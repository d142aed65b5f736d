"""Fused activations, which are a final clamp."""

from __future__ import annotations

import numpy as np

from tflite_ext.ops.base import is_quantized
from tflite_ext.tensor import Array, Quantization, Tensor

FLOAT_MAX = float(np.finfo(np.float32).max)
REAL_BOUNDS = {
    "NONE": (-FLOAT_MAX, FLOAT_MAX),
    "RELU": (0.0, FLOAT_MAX),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
}


def clamp_bounds(activation: str, y: Tensor) -> tuple[float, float]:
    """The bounds in the stored values of `y`: floats for a float tensor, else integers."""
    if y.dtype.kind == "f":
        return REAL_BOUNDS[activation]
    quantization = y.quantization if y.quantization and is_quantized(y) else Quantization(1.0)
    real = [
        np.inf * bound if abs(bound) == FLOAT_MAX else bound for bound in REAL_BOUNDS[activation]
    ]
    low, high = quantization.quantize(real, y.dtype).tolist()
    return low, high


def clamp(values: Array, low: float, high: float) -> Array:
    """Passes NaN through and keeps -0, as stock does; np.clip promises neither."""
    values = np.where(values < low, values.dtype.type(low), values)
    return np.where(values > high, values.dtype.type(high), values)
