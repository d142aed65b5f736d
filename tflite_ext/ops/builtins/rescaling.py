"""From the sums of an integer matrix product to its quantised results.

Each kernel of stock rounds in one of a few ways, and all but one of them come to
floor(sum * ratio + offset) in exact arithmetic.
"""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, DType, round_half_away

Rounding: TypeAlias = Literal["twice", "twice upward", "once", "short multiplier", "float64"]
"""gemmlowp's, ruy's on x86, ruy's elsewhere, that of 64-bit sums, and LiteRT's for dense layers."""
ProductType: TypeAlias = Literal["float32", "float64"]

VECTOR_COLUMNS = 8
"""How many columns stock's vector code rescales at a time."""


class Arithmetic(NamedTuple):
    """How one kernel of stock rescales."""

    rounding: Rounding
    product_type: ProductType = "float64"
    """The precision in which it multiplies the scales of its two operands."""
    remainder_rounds_twice: bool = False
    """Whether it leaves the last columns, which fill no vector, to gemmlowp's rounding."""


class Rescaling(NamedTuple):
    """The arrays have an entry for each column. The offset depends on the sign of the sum."""

    dtype: DType
    zero_point: int
    bounds: tuple[float, float]
    bias: Array
    sum_bits: int
    ratios: Array
    offsets: Array
    negative_offsets: Array
    shifts: Array | None
    """Each ratio is a whole number times 2^-shift. With None, the product is rounded to float64."""

    def apply(self, sums: Array) -> Array:
        """The sums are whole numbers of any type, with the columns on their last axis."""
        totals = (sums.astype(np.int64) + self.bias).astype(f"int{self.sum_bits}")
        if self.shifts is None:
            steps = np.where(np.abs(real := totals * self.ratios) < 0.5, 0, round_half_away(real))
        else:
            offsets = np.where(totals < 0, self.negative_offsets, self.offsets)
            multipliers, nudges = (
                np.ldexp(part, self.shifts).astype(np.int64) for part in (self.ratios, offsets)
            )
            steps = (totals * multipliers + nudges) >> self.shifts
        low, high = self.bounds
        return np.asarray(np.minimum(np.maximum(steps + self.zero_point, low), high), self.dtype)

    def require_room(self, largest_product: int) -> None:
        """Stock's rescaling wraps or is undefined beyond these limits."""
        largest = np.minimum(np.abs(self.bias) + float(largest_product), 2.0 ** (self.sum_bits - 1))
        limit = 2**29 if self.sum_bits == 32 else 2**31 - 2**16
        if largest.max() >= 2**47 or (largest * self.ratios).max() >= limit:
            raise OpError("stock's rescaling can overflow at these scales")


def rounded_ratios(ratios: Array, way: Arithmetic) -> tuple[Array, Array, Array, Array | None]:
    """The last four fields of a `Rescaling`."""
    halves = np.full(ratios.shape, 0.5)
    if way.rounding == "float64":
        return ratios, halves, halves, None
    # Rounding the mantissa can carry into the exponent, so the ratio is split again.
    fractions, exponents = np.frexp(ratios)
    fractions, carries = np.frexp(np.floor(fractions * 2**31 + 0.5))
    exponents += carries - 31
    if exponents.max() > 7:
        raise OpError("the output's scale is too far below the inputs'")
    if exponents.min() < -31:
        fractions[exponents < -31], exponents[exponents < -31] = 0, 0
    if way.rounding == "short multiplier":
        multipliers = np.minimum(np.floor(fractions * 2**15 + 0.5), 2**15 - 1)
        return np.ldexp(multipliers, exponents - 15), halves, halves, 15 - exponents
    # A first rounding, before the shift, moves each tie by half of its own step.
    moved = np.ldexp(halves, exponents) * (exponents < 0)
    above, below = halves + moved, halves - moved
    body = slice(len(moved) & -VECTOR_COLUMNS if way.remainder_rounds_twice else None)
    if way.rounding == "once":
        above[body] = 0.5
    if way.rounding != "twice":
        below[body] = above[body]
    return np.ldexp(fractions, exponents), above, below, 31 - exponents
