"""Fused activations, which are a final clamp."""

from __future__ import annotations

import functools

import numpy as np

from tflite_ext.core.tensor import Array, DType, Quantization, Tensor, integer_range
from tflite_ext.ops.base import is_quantized
from tflite_ext.ops.fixed_point import KEPT

REAL_BOUNDS = {
    "NONE": (-np.inf, np.inf),
    "RELU": (0.0, np.inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
}


def clamp_bounds(activation: str, y: Tensor) -> tuple[float, float]:
    """The bounds in the stored values of `y`: floats for a float tensor, else integers."""
    if y.dtype.kind == "f":
        return REAL_BOUNDS[activation]
    return _integer_bounds(activation, y.dtype, y.quantization if is_quantized(y) else None)


@functools.lru_cache(KEPT)
def _integer_bounds(
    activation: str, dtype: DType, quantization: Quantization | None
) -> tuple[int, int]:
    low, high = REAL_BOUNDS[activation]
    if quantization and activation != "NONE":
        low, high = quantization.steps((low, high)).tolist()
    lowest, highest = integer_range(dtype)
    return int(min(max(low, lowest), highest)), int(max(min(high, highest), lowest))


def clamp(values: Array, low: float, high: float) -> Array:
    """Limit values to a range, keeping NaN and -0 as stock does. np.clip promises neither."""
    values = np.where(values < low, values.dtype.type(low), values)
    return np.where(values > high, values.dtype.type(high), values)
