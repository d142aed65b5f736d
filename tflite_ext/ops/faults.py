"""What several ops share in saying where stock's builtin kernels refuse, abort or are wrong."""

from __future__ import annotations

from tflite_ext.core.tensor import Tensor
from tflite_ext.ops.fixed_point import Multiplier

INT32_MAX = 2**31 - 1
OVERFLOW = "stock's int32 arithmetic overflows at these scales"


def refusal_of(x: Tensor) -> str:
    return f"stock's kernel refuses {x.type_name}"


def value_range(x: Tensor) -> int:
    """The distance from the smallest to the largest value of an integer tensor's type."""
    return int(2 ** (8 * x.dtype.itemsize) - 1)


def overflows(multiplier: Multiplier, largest: int) -> bool:
    """Whether stock's rescaling leaves int32 for values up to `largest`."""
    # The zero point is added in int32 too, hence the margin.
    return largest << max(int(multiplier.exponent.max()), 0) > INT32_MAX - 2**16
