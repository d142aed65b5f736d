"""Making complex numbers, and taking them apart."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tflite_ext.core.tensor import Array, DType
from tflite_ext.ops.tensorflow.base import TensorFlowOp, tf_op
from tflite_ext.ops.tensorflow.checks import broadcast_together
from tflite_ext.ops.tensorflow.types import COMPLEX, Complex, Float


@tf_op("Complex", ("float32", "float64"), broadcast_together)
def complex_(real: Array, imag: Array, *, result_type: DType) -> Complex:
    """Complex numbers from their two parts."""
    # Multiplying by 1j would make NaN of an infinite part.
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), result_type)
    result.real, result.imag = real, imag
    return result


def part_op(name: str, function: Callable[[Array], Any], summary: str) -> type[TensorFlowOp]:
    def apply(input: Array) -> Float:
        return np.asarray(function(input))

    return tf_op(name, COMPLEX, summary=summary)(apply)


real = part_op("Real", np.real, "The real part.")
imag = part_op("Imag", np.imag, "The imaginary part.")
angle = part_op("Angle", np.angle, "The angle from the real axis, in radians.")
complex_abs = part_op("ComplexAbs", np.abs, "The magnitude.")


@tf_op("Conj", COMPLEX)
def conj(input: Array) -> Array:
    """The complex conjugate."""
    return np.asarray(np.conj(input))
