"""Rescaled bytes as straight lines that 16-bit lanes can follow exactly.

On either side of zero, TFLite's two roundings add up to floor(slope * x + intercept). Over at most
256 inputs, one of the two nearest multiples of 2^-16 gives the same integers as the slope itself.
Kernels compute, modulo 2^16,

    x * whole + ((x + phase) * fraction >> 16) + base

where `phase` supplies the intercept's fraction, and so saves a 32-bit addition.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tflite_ext.backends.cpu.elementwise import Elementwise, Stream
from tflite_ext.backends.cpu.params import Params
from tflite_ext.backends.cpu.recipe import Recipe, Target
from tflite_ext.core.tensor import Array, DType, name_of_dtype
from tflite_ext.ops.broadcast import Broadcast
from tflite_ext.ops.fixed_point import Multiplier, Rescale

ONE = 2**16
PHASES_TRIED = 4
MAX_SLOPES = 2**11  # bounds the time that a fit takes
LINE_COST = 3  # the work of one element, in bytes copied


class LineMap(Params):
    loops: Elementwise
    zero_point: int
    whole: int
    fraction: int
    phase: int
    base: int


class Fit(NamedTuple):
    """Lines that give a node's every result. No shape of the input changes them."""

    dtype: DType
    zero_point: int
    line: Array
    streams: tuple[Stream, ...] = ()
    """A second line for each alpha, below the zero point."""

    def recipe(self, target: Target, loops: Broadcast) -> Recipe:
        whole, fraction, phase, base = self.line.tolist()
        params = LineMap(
            loops=Elementwise.of(target, loops, self.dtype, LINE_COST, self.streams),
            zero_point=self.zero_point,
            whole=whole,
            fraction=fraction,
            phase=phase,
            base=base,
        )
        kernel = f"{'two_lines' if self.streams else 'one_line'}_{name_of_dtype(self.dtype)}"
        return target.recipe("vector/lines.h", kernel, params, params.loops.threads)


def one_line(dtype: DType, rescale: Rescale) -> Fit | None:
    """The rescaled distance from the zero point."""
    bounds, source = np.iinfo(dtype), rescale.input_zero_point
    distances = np.arange(max(source - bounds.min, bounds.max - source) + 1)
    line = fit_rescalings(distances, 0, np.array(1), rescale.multiplier, rescale.output_zero_point)
    return None if line is None else Fit(dtype, source, line[:, 0])


def two_lines(
    dtype: DType, rescale: Rescale, factor_above: int, factors_below: Array, below_by: Multiplier
) -> Fit | None:
    """One line from the zero point upward, and one downward for each of `factors_below`."""
    bounds, source = np.iinfo(dtype), rescale.input_zero_point
    above, below = np.arange(source, bounds.max + 1), np.arange(bounds.min, source + 1)
    which: Array | slice = slice(None)
    if below_by.mantissa.size > 1:
        parts = np.broadcast_arrays(factors_below, below_by.mantissa, below_by.exponent)
        factors_below, below_by = parts[0], Multiplier(parts[1], parts[2])
    elif factors_below.size > 128:  # bytes have few values, so many of these repeat
        factors_below, which = np.unique(factors_below.ravel(), return_inverse=True)
    if factors_below.size > MAX_SLOPES:
        return None
    upper = fit_rescalings(above, source, np.array(factor_above), rescale.multiplier, 0)
    lower = fit_rescalings(below, source, factors_below, below_by, rescale.output_zero_point)
    if upper is None or lower is None:
        return None
    lower[3] += upper[3]  # the kernel adds one base, not two
    return Fit(dtype, source, upper[:, 0], tuple(map(Stream.of, lower[:, which])))


def fit_rescalings(
    x: Array, origin: int, factors: Array, by: Multiplier, zero: int
) -> Array | None:
    """For each factor, the line through `zero + by.apply((x - origin) * factor)`."""
    factors, by = factors.ravel(), Multiplier(by.mantissa.ravel(), by.exponent.ravel())
    slopes = factors * np.ldexp(by.mantissa, (by.exponent - 31).astype(np.int32))
    return fit(x, zero + by.apply((x - origin)[:, None] * factors), slopes)


def fit(x: Array, y: Array, slopes: Array) -> Array | None:
    """Whole, fraction, phase and base, for each column of y over the consecutive integers x.

    None where y outgrows 16 bits, or no phase keeps `x + phase` from wrapping.
    """
    if max(y.max(), -y.min()) >= ONE // 2:
        return None
    # Axes from here on: the phase that is tried, the slope that is tried, and the column.
    steps = np.floor(slopes * ONE).astype(np.int64) + np.arange(2)[:, None]
    gaps = (y * ONE)[:, None] - np.arange(x.size)[:, None, None] * steps
    fractions = steps % ONE
    # Multiples of a fraction reach exactly the multiples of its grain, modulo 2^16.
    grains = np.gcd(fractions, ONE)
    intercepts = gaps.max(0) + grains * np.arange(PHASES_TRIED)[:, None, None]
    starts = intercepts // grains * _inverse(fractions // grains) % (ONE // grains)
    fits = ((intercepts < gaps.min(0) + ONE) & (starts + x.size <= ONE)).reshape(-1, slopes.size)
    if not fits.any(0).all():
        return None
    chosen, columns = fits.argmax(0), np.arange(slopes.size)
    start = starts.reshape(fits.shape)[chosen, columns]
    whole, fraction = np.divmod(steps[chosen % 2, columns], ONE)
    base = y[0] - x[0] * whole - (start * fraction >> 16)
    return np.array([whole, fraction, start - x[0], base]).astype(np.uint16)


def _inverse(odd: Array) -> Array:
    """Modulo 2^16. Three bits are right at first, and each of Newton's steps doubles them."""
    inverse = odd
    for _ in range(3):
        inverse = inverse * (2 - odd * inverse) % ONE
    return inverse
