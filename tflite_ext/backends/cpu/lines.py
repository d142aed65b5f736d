"""Rescaled bytes as straight lines that 16-bit lanes can follow exactly.

On either side of zero, TFLite's two roundings add up to floor(slope * x + intercept). Over at most
256 inputs, one of the two nearest multiples of 2^-16 gives the same integers as the slope itself.
Kernels compute, modulo 2^16,

    x * whole + ((x + phase) * fraction >> 16) + base

where `phase` supplies the intercept's fraction, and so saves a 32-bit addition.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tflite_ext.ops.fixed_point import Multiplier
from tflite_ext.tensor import Array

ONE = 2**16
PHASES_TRIED = 4


class Line(NamedTuple):
    whole: int
    fraction: int
    phase: int
    base: int


def fit_rescaling(x: Array, origin: int, factor: int, by: Multiplier, zero: int) -> Line | None:
    """The line through `zero + by.apply((x - origin) * factor)`, for consecutive integers x."""
    slope = factor * math.ldexp(by.mantissa.item(), by.exponent.item() - 31)
    return fit(x, zero + by.apply((x - origin) * factor).ravel(), slope)


def fit(x: Array, y: Array, slope: float) -> Line | None:
    """None where y outgrows 16 bits, or no phase keeps `x + phase` from wrapping."""
    if np.abs(y).max() >= ONE // 2:
        return None
    for steps in (math.floor(slope * ONE), math.floor(slope * ONE) + 1):
        whole, fraction = divmod(steps, ONE)
        gaps = y * ONE - (x - x[0]) * steps
        lowest, highest = int(gaps.max()), int(gaps.min()) + ONE - 1
        # Multiples of `fraction` reach exactly the multiples of `grain`, modulo 2^16.
        grain = math.gcd(fraction, ONE)
        inverse = pow(fraction // grain, -1, ONE // grain)
        for intercept in range(lowest, highest + 1, grain)[:PHASES_TRIED]:
            start = intercept // grain * inverse % (ONE // grain)
            if start + x.size <= ONE:
                base = int(y[0]) - int(x[0]) * whole - (start * fraction >> 16)
                return Line(whole % ONE, fraction, (start - int(x[0])) % ONE, base % ONE)
    return None
