"""TFLite's integer rescaling, bit for bit, except that it saturates where stock overflows."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from tflite_ext.core.tensor import Array, DType, Quantization, Tensor, saturate
from tflite_ext.hosts import Profile
from tflite_ext.ops.base import quantization_of

MAX_EXPONENT = 30  # from here up, any value but zero saturates every quantised type
ALMOST_ONE = 1 - 2**-31  # a greater ratio has a multiplier of 1 or more
KEPT = 1024
"""How many results of shape-free work each cache keeps, so that a resize need not redo it."""


class Multiplier:
    """mantissa * 2^(exponent - 31). Both are int64 arrays, of rank 0 unless per channel."""

    def __init__(self, mantissa: Array, exponent: Array) -> None:
        self.mantissa = mantissa
        self.exponent = exponent

    @classmethod
    def from_ratio(cls, ratio: npt.ArrayLike) -> Multiplier:
        if isinstance(ratio, float):
            mantissa, exponent = _split(ratio)
            return cls(np.array(mantissa, np.int64), np.array(exponent, np.int64))
        ratios = np.asarray(ratio, float)
        parts = np.array(list(map(_split, ratios.ravel().tolist())), np.int64).reshape(-1, 2)
        return cls(parts[:, 0].reshape(ratios.shape), parts[:, 1].reshape(ratios.shape))

    def apply(self, values: Array) -> Array:
        """Multiply int64 values below 2^32, rounding twice as stock does."""
        if self.exponent.size == 1 and (shift := -self.exponent.item()) > 0:  # nearly always
            high = (values * self.mantissa + 2**30) >> 31
            return np.asarray((high + (high >> 63) + (1 << shift - 1)) >> shift)
        left, right = np.maximum(self.exponent, 0), np.maximum(-self.exponent, 0)
        if np.count_nonzero(left):
            values = np.where(left > 0, np.clip(values << left, -(2**31), 2**31 - 1), values)
        high = (values * self.mantissa + 2**30) >> 31  # ties go upward
        half = (1 << right) >> 1
        return np.asarray((high + half - ((high < 0) & (right > 0))) >> right)  # away from zero


def _split(ratio: float) -> tuple[int, int]:
    fraction, exponent = math.frexp(min(ratio, 2.0 ** (MAX_EXPONENT - 1)))
    mantissa = int(fraction * 2**31 + 0.5)
    if mantissa == 2**31:
        mantissa, exponent = 2**30, exponent + 1
    return (0, 0) if exponent < -31 else (mantissa, exponent)


def scale_ratio(host: Profile, output: float, input: float, factor: npt.ArrayLike = 1.0) -> Array:
    """input * factor / output, at the precision of the host's own kernels."""
    with np.errstate(over="ignore", under="ignore"):
        product = np.multiply(input, factor, dtype=host.ratio_type)
        return np.asarray(np.divide(product, output, dtype=host.ratio_type), np.float64)


@dataclass(frozen=True)
class Rescale:
    """The step from one tensor's quantisation to another's."""

    input_zero_point: int
    output_zero_point: int
    ratio: float
    multiplier: Multiplier

    @classmethod
    def between(cls, x: Tensor, y: Tensor, host: Profile) -> Rescale:
        return cls.of(quantization_of(x, "input"), quantization_of(y, "output"), host)

    @classmethod
    @functools.lru_cache(KEPT)
    def of(cls, source: Quantization, target: Quantization, host: Profile) -> Rescale:
        ratio = float(scale_ratio(host, target.scale, source.scale))
        return cls(source.zero_point, target.zero_point, ratio, Multiplier.from_ratio(ratio))

    def centred(self, stored: Array) -> Array:
        return np.asarray(stored.astype(np.int64) - self.input_zero_point)

    def stored(self, centred: Array, dtype: DType) -> Array:
        return saturate(self.output_zero_point + self.multiplier.apply(centred), dtype)
