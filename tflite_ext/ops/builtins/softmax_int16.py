"""SOFTMAX of int16, in stock's fixed-point arithmetic."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tflite_ext.core.tensor import Array, round_half_away
from tflite_ext.ops.fixed_point import Multiplier

EXPONENT_RANGE = 10.0
"""Values further than this below a row's maximum count as if they were this far."""
LAST = 2**16 - 1


@dataclass(frozen=True)
class Int16SoftmaxPlan:
    """A softmax along each of `rows` rows. `multiplier` turns a difference into a curve's steps."""

    kernels: ClassVar = {"cpu": "softmax.int16_softmax_recipe"}

    multiplier: Multiplier
    rows: int
    depth: int

    def apply(self, x: Array) -> Array:
        x = x.reshape(self.rows, self.depth).astype(np.int64)
        below = self.multiplier.apply(x - x.max(1, keepdims=True, initial=-(2**15)))
        terms = _interpolated(exponential_curve(), np.maximum(LAST + below, 0))
        sums = np.maximum(terms.sum(1, keepdims=True), 1)
        # A sum is 2^shift * (1 + fraction), and the fraction has 16 bits.
        shifts = np.frexp(sums)[1].astype(np.int64) - 1
        fractions = np.minimum((((sums << 30 - shifts) + 2**13) >> 14) - 2**16, LAST)
        products = terms * _interpolated(reciprocal_curve(), fractions)
        return np.asarray(np.minimum(products + (1 << shifts >> 1) >> shifts, 2**15 - 1), np.int16)


@functools.cache
def exponential_curve() -> Array:
    return _curve(np.exp, -EXPONENT_RANGE, 0.0)


@functools.cache
def reciprocal_curve() -> Array:
    return _curve(lambda fraction: 1 / (1 + fraction), 0.0, 1.0)


def _curve(function: Callable[[Array], Array], first: float, last: float) -> Array:
    """513 points with 15 bits of fraction, each moved by half the error at the next midpoint."""
    values = function(np.linspace(first, last, 1025)) * 2**15
    points, midpoints = round_half_away(values[::2]), round_half_away(values[1::2])
    errors = round_half_away((points[:-1] + values[2::2]) / 2) - midpoints
    points[:-1] -= round_half_away(errors / 2)
    return np.asarray(np.minimum(points, 2**15 - 1), np.int16)


def _interpolated(curve: Array, places: Array) -> Array:
    """There are 128 places from one point to the next."""
    left, right = curve[places >> 7].astype(np.int64), curve[(places >> 7) + 1]
    return np.asarray(left + ((right - left) * (places & 127) + 64 >> 7))
