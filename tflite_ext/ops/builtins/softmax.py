"""Quantised SOFTMAX."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, DType, Quantization, Tensor, saturate
from tflite_ext.ops.base import QUANTIZABLE, checked_inputs, quantization_of, require_dtype
from tflite_ext.ops.builtins.base import (
    REMAINDER,
    WHOLE_VECTORS,
    BuiltinOp,
    Sample,
    holding,
    scattered,
)
from tflite_ext.ops.builtins.softmax_int16 import EXPONENT_RANGE, LAST, Int16SoftmaxPlan
from tflite_ext.ops.fixed_point import KEPT, Multiplier
from tflite_ext.system import host_os

BELOW_HALF = 0.5 - 2**-25  # added to a float32 that is then truncated, it rounds exactly


class Weights(NamedTuple):
    """What stock's float32 arithmetic needs besides the shape."""

    dtype: DType
    exponentials: Array
    """For 255 steps below a row's maximum, then 254, up to 0."""
    output_dtype: DType
    output_scale: float
    output_zero_point: int
    nudge: float


@dataclass(frozen=True)
class SoftmaxPlan:
    """A softmax of bytes, along each of `rows` rows."""

    kernels: ClassVar = {"cpu": "softmax.softmax_recipe"}

    weights: Weights
    rows: int
    depth: int

    def apply(self, x: Array) -> Array:
        weights, x = self.weights, x.reshape(self.rows, self.depth).astype(np.int64)
        terms = weights.exponentials[255 + x - x.max(1, keepdims=True, initial=-128)]
        sums = terms.cumsum(1)[:, -1:]  # in order, unlike `sum`
        steps = terms * (np.float32(1) / (sums * np.float32(weights.output_scale)))
        rounded = (steps + np.float32(weights.nudge)).astype(np.int64)
        return saturate(rounded + weights.output_zero_point, weights.output_dtype)


class Softmax(BuiltinOp):
    """The softmax along the last axis, into the input's type or int16."""

    name = "SOFTMAX"
    quantized_types = QUANTIZABLE
    plan_type = SoftmaxPlan
    min_values = 256
    scaling: Weights | Multiplier

    def create(self, node: Node) -> None:
        (x,), (y,) = checked_inputs(node, 1), node.outputs
        require_dtype(x, "input", *self.quantized_types)
        require_dtype(y, "output", x.type_name, "int16")
        source, target = quantization_of(x, "input"), quantization_of(y, "output")
        step = float(np.float32(source.scale) * np.float32(node.options["beta"]))
        if not (0 <= step < 2**100 and 2**-24 <= target.scale <= 1):
            raise OpError("beta or the output's scale is out of range")
        if y.dtype == np.int8 and (target.zero_point != -128 or abs(256 * target.scale - 1) > 9e-4):
            raise OpError("an int8 output must have scale 1/256 and zero point -128")
        if x.dtype == np.int16 and (source.zero_point or target.zero_point or step >= 1):
            raise OpError("int16 needs zero points of 0, and an input scale times beta below 1")
        if x.dtype == np.int16:
            self.scaling = Multiplier.from_ratio(step / (EXPONENT_RANGE / LAST))
        elif node.host.uses_reference_kernels:
            # It is a step from ours once in many thousand values, which no sample is sure to show.
            raise OpError("stock's reference kernel works in fixed point")
        else:
            # For uint8, stock ignores the zero point and rounds less carefully.
            zero, nudge = (0, 0.5) if y.dtype == np.uint8 else (target.zero_point, BELOW_HALF)
            self.scaling = Weights(x.dtype, _exponentials(step), y.dtype, target.scale, zero, nudge)
        samples = functools.partial(_samples, x, target, node.options["beta"])
        self.confirm(node, samples, target, own=lambda: [scattered((16, 19), x.type_name)])

    def reshape(self, node: Node) -> SoftmaxPlan | Int16SoftmaxPlan:
        x = node.inputs[0]
        if not x.shape:
            raise OpError("the input is a scalar; it needs an axis")
        node.outputs[0].resize(x.shape)
        rows, depth = math.prod(x.shape[:-1]), x.shape[-1]
        if isinstance(self.scaling, Weights):
            return SoftmaxPlan(self.scaling, rows, depth)
        if depth > LAST:
            raise OpError("the sum of a row can overflow 32 bits")
        return Int16SoftmaxPlan(self.scaling, rows, depth)


@functools.lru_cache(KEPT)
def _exponentials(step: float) -> Array:
    """From the C library, as stock's are; NumPy's last bit can differ."""
    expf = ctypes.PYFUNCTYPE(ctypes.c_float, ctypes.c_float)(("expf", host_os.libc))
    return np.fromiter(map(expf, (-step * np.arange(255, -1, -1)).tolist()), np.float32, 256)


def _samples(x: Tensor, target: Quantization, beta: float) -> Iterator[Sample]:
    """Enough rows that stock's fixed-point kernels, which are seldom a step away, show it."""
    scale = 0.0213 / beta if 1e-6 < beta < 1e6 else 1.0
    scale /= 128 if x.dtype == np.int16 else 1
    for shape in ((2000, 5), (16, WHOLE_VECTORS + REMAINDER)):
        yield [holding(scattered(shape, x.type_name), Quantization(scale, 0))], target
