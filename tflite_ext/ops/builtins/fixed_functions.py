"""The logistic function and tanh in 16-bit fixed point, with gemmlowp's bits.

Values are int64 arrays. An argument has `bits` before the point, and a result has none.
"""

from __future__ import annotations

import math

import numpy as np

from tflite_ext.core.tensor import Array

ONE = 2**15 - 1


def rounded_shift(values: Array, bits: int) -> Array:
    """Ties go away from zero."""
    return np.asarray((values + (1 << bits >> 1) - (values < 0)) >> bits)


def logistic(x: Array, bits: int) -> Array:
    above = np.minimum(2 * _two_over_one_plus(_exp(-np.abs(x), bits)), ONE)
    return np.where(x == 0, 2**14, np.where(x > 0, above, ONE - above))


def tanh(x: Array, bits: int) -> Array:
    above = np.minimum(4 * (_two_over_one_plus(_exp(-np.abs(x), bits + 1)) - 2**13), ONE)
    return np.asarray(np.sign(x) * above)


def _times(a: Array, b: Array | int) -> Array:
    return np.asarray(np.right_shift(a * b + 2**14, 15))


def _fixed(value: float, bits: int = 0) -> int:
    return round(math.ldexp(value, 15 - bits))


def _exp(x: Array, bits: int) -> Array:
    """For x below zero: a Taylor series around -1/8, times a factor for each bit of the rest."""
    quarter = _fixed(1 / 4, bits)
    part = x % quarter - quarter
    near = (part << bits) + _fixed(1 / 8)
    square = _times(near, near)
    higher = rounded_shift(_times(square, square), 2) + _times(square, near)
    series = near + rounded_shift(_times(higher, _fixed(1 / 3)) + square, 1)
    centre = _fixed(math.exp(-1 / 8))
    result = np.minimum(centre + _times(series, centre), ONE)
    for bit in range(bits + 2):
        scaled = _times(result, _fixed(math.exp(-(2.0 ** (bit - 2)))))
        result = np.where((part - x) & (quarter << bit), scaled, result)
    return np.where(x < _fixed(-32, bits), 0, result) if bits > 5 else result


def _two_over_one_plus(x: Array) -> Array:
    """By Newton's method, with two bits before the point."""
    half_sum = (x + 2**15) >> 1
    result = _fixed(48 / 17, 2) + _times(half_sum, _fixed(-32 / 17, 2))
    for _ in range(3):
        result = result + 4 * _times(result, 2**13 - _times(half_sum, result))
    return result
