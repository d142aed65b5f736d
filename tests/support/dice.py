"""Seeded choices of sizes, scales and values, with the awkward ones made likely."""

import numpy as np

from tflite_ext.core.tensor import Quantization
from tflite_ext.ops.builtins.base import holding

SPECIAL_FLOATS = (np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40, -1e-40, 6e-8, 65504, -3.4028235e38)


class Dice:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def quantization(self, dtype, channels=None, axis=0):
        bounds = np.iinfo(dtype)
        zero_points = self.rng.integers(bounds.min, bounds.max + 1, channels)
        octaves = self.pick(1, 1, 1, 4, 30)
        scales = 0.05 * 2 ** self.rng.uniform(-octaves, octaves, channels)
        return Quantization(
            self.pick(scales, scales, scales * 0 + self.pick(0.1, 0.11, 0.25, 1)),
            self.pick(zero_points, zero_points, 0, bounds.min, bounds.max),
            axis,
        )

    def values(self, shape, dtype, special=SPECIAL_FLOATS):
        if np.dtype(dtype).kind == "f":
            values = self.rng.normal(self.pick(0, -3), 2, shape)
            is_special = self.rng.random(shape) < self.pick(0, 0, 0.002, 0.3)
        else:
            bounds = np.iinfo(dtype)
            values = self.rng.integers(bounds.min, bounds.max, shape, dtype, endpoint=True)
            special = np.array(self.pick([bounds.min], [bounds.max], [0, 1]), dtype)
            is_special = self.rng.random(shape) < self.pick(0, 0.1, 0.95)
        with np.errstate(over="ignore"):
            return np.array(np.where(is_special, self.rng.choice(special, shape), values), dtype)

    def tensor(self, shape, dtype="float32", quantization=None, special=SPECIAL_FLOATS):
        return holding(self.values(shape, dtype, special), quantization)
