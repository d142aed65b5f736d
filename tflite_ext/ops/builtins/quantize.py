"""QUANTIZE and DEQUANTIZE."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from tflite_ext.core.contract import Graph, Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, DType, Quantization, Tensor, round_half_away, saturate
from tflite_ext.ops import twins
from tflite_ext.ops.base import QUANTIZABLE, checked_inputs, quantization_of, require_dtype
from tflite_ext.ops.builtins.base import (
    REMAINDER,
    WHOLE_VECTORS,
    BuiltinOp,
    Sample,
    holding,
    scattered,
)
from tflite_ext.ops.builtins.tables import stock_table
from tflite_ext.ops.table import TablePlan


class Rounding(NamedTuple):
    """How one kernel of stock turns a float into steps.

    Values in a whole `vector`, if there is one, are multiplied by the scale's inverse in float32
    and rounded to even. The rest are divided, and rounded away from zero.
    """

    vector: int = 0
    divides_in_float32: bool = False


ROUNDINGS = (Rounding(), Rounding(vector=8), Rounding(divides_in_float32=True))


@dataclass(frozen=True)
class AffinePlan:
    """From float32 to the quantised `dtype`, or back."""

    kernels: ClassVar = {"cpu": "quantize.affine_recipe"}

    kind: Literal["quantize", "dequantize"]
    dtype: DType
    quantization: Quantization
    count: int
    rounding: Rounding = ROUNDINGS[0]

    def apply(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            if self.kind == "dequantize":
                return self.quantization.dequantize(x)
            vector, is_narrow = self.rounding
            real: Array = x.astype(np.float32 if is_narrow else np.float64)
            steps = round_half_away((real / self.quantization.scale).astype(np.float64))
            if vector:
                inverse = np.float32(1) / np.float32(self.quantization.scale)
                is_whole = np.arange(x.size).reshape(x.shape) < x.size - x.size % vector
                steps = np.where(is_whole, np.rint(x * inverse), steps)
        # As on x86, NaN becomes the smallest int32, and the sum wraps.
        steps = np.where(np.isnan(steps), -(2**31), np.clip(steps, -(2**30), 2**30))
        steps = steps.astype(np.int64)
        return saturate((steps + self.quantization.zero_point).astype(np.int32), self.dtype)


class Quantize(BuiltinOp):
    """From float32 or another quantisation, with one scale. It saturates where stock overflows."""

    name = "QUANTIZE"
    types = ("float32",)
    quantized_types = QUANTIZABLE
    plan_type = AffinePlan
    way = ROUNDINGS[0]

    def create(self, node: Node) -> None:
        (x,), (y,) = checked_inputs(node, 1), node.outputs
        require_dtype(x, "input", "float32", *QUANTIZABLE)
        require_dtype(y, "output", *QUANTIZABLE)
        self.target, self.table = quantization_of(y, "output"), None
        if x.dtype != np.float32:
            self.table = stock_table(node)
            return
        scale = self.target.scale
        self.confirm(node, _float_samples, own=lambda: [_around_ties(scale)], ways=ROUNDINGS)

    def is_faster(self, node: Node) -> bool:
        """A float node is worth taking at any size, for its right results."""
        return any(x and x.type_name == "float32" for x in node.inputs) or super().is_faster(node)

    def reshape(self, node: Node) -> AffinePlan | TablePlan:
        (x,), (y,) = node.inputs, node.outputs
        y.resize(x.shape)
        if self.table:
            return TablePlan(self.table, x.size)
        return AffinePlan("quantize", y.dtype, self.target, x.size, self.way)

    def lower(self, node: Node, graph: Graph) -> Tensor:
        """Stock's own node, on values too small to overflow it. MINIMUM would change a NaN."""
        (x,), (y,) = node.inputs, node.outputs
        real, limit = twins.fit_to_broadcast(graph, x), safe_limit(self.target)
        for test, bound in (("LESS", graph.constant(-limit)), ("GREATER", graph.constant(limit))):
            is_beyond = graph.builtin(test, [real, bound], graph.tensor(real.shape, bool))
            real = graph.builtin("SELECT_V2", [is_beyond, bound, real], twins.like(graph, real))
        return graph.builtin(self.name, [twins.folded(graph, real, x.shape)], twins.like(graph, y))


class Dequantize(BuiltinOp):
    """To float32, from one scale."""

    name = "DEQUANTIZE"
    quantized_types = QUANTIZABLE
    plan_type = AffinePlan
    maps_values = True
    min_values = 1024

    def create(self, node: Node) -> None:
        (x,), (y,) = checked_inputs(node, 1), node.outputs
        require_dtype(x, "input", *QUANTIZABLE)
        require_dtype(y, "output", "float32")
        if x.is_constant:
            raise OpError("stock dequantises a constant only once")
        self.source = quantization_of(x, "input")
        values = scattered((4 * WHOLE_VECTORS,), x.type_name)
        self.confirm(node, lambda: _integer_samples(values), own=lambda: [values])

    def reshape(self, node: Node) -> AffinePlan:
        x = node.inputs[0]
        node.outputs[0].resize(x.shape)
        return AffinePlan("dequantize", x.dtype, self.source, x.size)


def safe_limit(target: Quantization) -> float:
    """A size far beyond the last step, at which stock's QUANTIZE does not yet overflow int32."""
    return min(target.scale * 2**20, 1e38)


def _around_ties(scale: float) -> Array:
    """Ties in whole vectors and a remainder, NaN, and values far beyond the last step."""
    with np.errstate(over="ignore"):
        halves = np.r_[-WHOLE_VECTORS:WHOLE_VECTORS, 1 : 4 * REMAINDER : 4].astype(np.float32)
        values: Array = halves * np.float32(scale / 2)
        values[:3] = np.nan, scale * 2**20, -scale * 2**20
    return values


def _float_samples() -> Iterator[Sample]:
    for scale in (0.5, 0.1, 0.0358):
        yield [holding(_around_ties(scale))], Quantization(scale, 0)


def _integer_samples(values: Array) -> Iterator[Sample]:
    """A kernel that scales the zero point by itself shows it only where that product rounds."""
    for scale, zero in ((0.0358, 91), (0.0123, 115)):
        yield [holding(values, Quantization(scale, zero * (values.itemsize == 1)))], None
