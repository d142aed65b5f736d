"""Drawing a graph's tensors: shapes, values and scales, with the awkward ones made likely."""

import math
import random

import numpy as np

from campaign.definitions import MOVES
from campaign.graph import Graph, Value, integers
from tflite_ext import Quantization

KINDS = (*["float"] * 8, *["int8"] * 6, *["dynamic range"] * 4, "uint8", "float16 weights")
SPECIAL = (0, 0, 1, 1, -1, 2, 0.5, 6, 3, 1e-3)
FLOAT_ONLY = {"CEIL", "FLOOR", "ROUND", "SQUARE", "SQRT", "LOG", "SIN", "COS", "DIV", "POW", "NEG"}
FLOAT_ONLY |= {"L2_POOL_2D"}
NO_UINT8 = {"ABS", "RSQRT", "EXP", "ELU", "SQUARED_DIFFERENCE", "BATCH_MATMUL"}
KEEPS_SCALE = {*MOVES, "AVERAGE_POOL_2D", "RESIZE_BILINEAR"}
FIXED_SCALES = {"LOGISTIC": (1 / 256, -128), "SOFTMAX": (1 / 256, -128), "TANH": (1 / 128, 0)}
MAX_VALUES = 70_000
MAX_SCALE = 50
"""With far larger ones, the rescaling of a layer overflows int32 in all of stock's kernels."""


class Drawing:
    """A graph that is being drawn. `kind` says how its tensors are stored."""

    def __init__(self, seed):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.between = self.random.randint
        self.graph = Graph()
        self.kind = self.pick(*KINDS)
        self.dtype = self.kind if "int8" in self.kind else "float32"
        self.values = []

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def size(self):
        return self.pick(1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 8, self.between(1, 20))

    def shape(self, rank=None):
        rank = self.pick(0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 5, 6) if rank is None else rank
        shape = [self.size() if rank < 5 else self.between(1, 3) for _ in range(rank)]
        if rank == 4:
            shape[0] = self.pick(1, 1, 2, 3)
        if 1 < rank < 5 and self.chance(0.2):
            shape[-2] = shape[-1 if rank < 4 or self.chance(0.5) else 1]
        if rank and self.chance(0.04):
            shape[self.random.randrange(rank)] = self.between(20, 140)
        return shape

    def numbers(self, shape):
        style = self.random.random()
        if style < 0.15:
            return self.rng.integers(-3, 4, shape).astype(float)
        if style < 0.3:
            return self.rng.random(shape) * self.pick(1, 1, 6, -1, 100)
        if style < 0.35:  # as after a ReLU, where most values lie at one end of the range
            return np.round(self.rng.random(shape) ** 16, 4) * self.pick(4, -4)
        return self.rng.normal(0, self.pick(1, 1, 1, 1, 0.1, 5), shape)

    def quantization(self, real, dtype):
        """As a converter would calibrate it, or now and then much wider or narrower."""
        finite = real[np.abs(real) < 1e9]
        low, high = finite.min(initial=0), finite.max(initial=0)
        low, high = (low, high) if high - low > 1e-6 else (-1, 1)
        scale = (high - low) / 255 * self.pick(*[1] * 20, *(1.3, 0.5, 4) * 2, 30, 1000, 0.05, 0.002)
        zero_point = round(-low / (high - low) * 255) - 128
        if self.chance(0.1):
            scale, zero_point = 2.0 ** round(math.log2(scale)), self.pick(0, zero_point)
        scale = min(scale, MAX_SCALE)
        return Quantization(scale, zero_point + 128 * (dtype == "uint8"))

    def stored(self, real, dtype, quantization=None, is_constant=False):
        real = np.asarray(real, float)
        if dtype != "float32":
            quantization = quantization or self.quantization(real, dtype)
        return Value.of(real, dtype, quantization, is_constant)

    def input(self, shape, like=None):
        dtype = like.data.dtype.name if like else self.dtype
        return self.stored(self.numbers(shape), dtype, like and like.quantization)

    def constant(self, real, dtype, quantization=None):
        if self.kind == "float16 weights" and self.chance(0.8):
            return self.graph.add("DEQUANTIZE", [Value.of(real, "float16", is_constant=True)])
        return self.stored(real, dtype, quantization, is_constant=True)

    def operand(self, name, ranks=range(7)):
        """A tensor for the builtin to read: mostly the latest, in a rank and a type that it has."""
        fitting = [x for x in self.values if x.data.ndim in ranks]
        if self.values and self.chance(0.03):  # as a converter leaves it, when it does not fold
            real = self.numbers(self.shape(self.pick(*ranks[:4])))
            x = self.constant(self.pick(real, real, real * 0, real * 0 + 1), self.dtype)
        elif fitting and (fitting[-1] is self.values[-1] or self.chance(0.5)):
            x = fitting[-1] if self.chance(0.75) else self.pick(*fitting)
        elif self.values:
            x = self.reshaped(self.values[-1], self.pick(*ranks[:4]) or 1)
        else:
            shape = self.shape()
            self.values.append(
                x := self.input(shape if len(shape) in ranks else self.shape(ranks[0]))
            )
        return self.typed(x, name)

    def typed(self, x, name):
        is_float_only = name in FLOAT_ONLY or (self.dtype == "uint8" and name in NO_UINT8)
        if x.quantization and is_float_only:
            return self.graph.add("DEQUANTIZE", [x])
        if not x.quantization and self.dtype != "float32" and not is_float_only:
            return self.graph.add("QUANTIZE", [x], lambda real: self.stored(real, self.dtype))
        return x

    def reshaped(self, x, rank):
        shape, rest = [1] * rank, x.data.size
        for factor in (2, 2, 2, 2, 2, 2, 3, 3, 3, 5, 5, 7):
            if not rest % factor:
                shape[self.random.randrange(rank)] *= factor
                rest //= factor
        shape[self.random.randrange(rank)] *= rest
        if self.chance(0.2):
            shape[self.random.randrange(rank)] = -1
        return self.add("RESHAPE", [x, integers(shape)])

    def add(self, name, inputs, like=None, **options):
        """Append a node whose results have the type of `like`, by default its first input."""
        like = like or inputs[0]
        dtype, quantization = like.data.dtype.name, None
        if like.quantization and name in FIXED_SCALES:
            scale, zero_point = FIXED_SCALES[name]
            quantization = Quantization(scale, zero_point + 128 * (dtype == "uint8"))
        elif name in KEEPS_SCALE or self.chance(0.1 if name in ("MEAN", "SUM") else 0.03):
            quantization = like.quantization
        y = self.graph.add(name, inputs, lambda r: self.stored(r, dtype, quantization), **options)
        self.values += [y for y in self.graph.steps[-1].outputs if y.data.size <= MAX_VALUES // 16]
        return y

    def weights(self, x, shape, axis):
        """For a layer that reads `x`. They have one scale, or one for each slice of `axis`."""
        real, dtype = self.numbers(shape), x.data.dtype.name
        if self.chance(0.1):
            real = np.full(shape, float(self.pick(*SPECIAL)))
        if dtype == "uint8" or not (x.quantization or self.kind == "dynamic range"):
            is_input = self.chance(0.07)
            return self.stored(real, dtype) if is_input else self.constant(real, dtype)
        others = tuple(each for each in range(len(shape)) if each != axis)
        largest = np.abs(real).max(others if self.chance(0.6) else None)
        quantization = Quantization(np.where(largest > 1e-6, largest, 1) / 127, 0, axis)
        return Value.of(real, "int8", quantization, is_constant=True)

    def bias(self, x, weights, count):
        real = self.numbers([count]) * self.pick(1, 1, 0)
        if not x.quantization:
            return self.constant(real, "float32")
        scales = np.float32(weights.quantization.scales) * np.float32(x.quantization.scale)
        real = real.clip(-(2.0**24) * scales, 2.0**24 * scales)
        return Value.of(real, "int32", Quantization(scales), is_constant=True)
