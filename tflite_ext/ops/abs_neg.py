"""Abs and Neg."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from tflite_ext.core.contract import Graph, Node
from tflite_ext.core.errors import NoTwinError, OpError
from tflite_ext.core.tensor import Array, DType, Tensor
from tflite_ext.ops import twins
from tflite_ext.ops.base import QUANTIZABLE, ShippedOp, is_quantized
from tflite_ext.ops.fixed_point import Rescale


@dataclass(frozen=True)
class AbsNegPlan:
    kernels: ClassVar = {
        "cpu": "abs_neg.abs_neg_recipe",
        "opencl": "abs_neg.abs_neg_recipe",
        "wgpu": "recipes.abs_neg_recipe",
    }

    kind: Literal["abs", "neg"]
    dtype: DType
    count: int
    rescale: Rescale | None

    def apply(self, x: Array) -> Array:
        function = np.abs if self.kind == "abs" else np.negative
        if self.rescale is None:
            return np.asarray(function(x))
        return self.rescale.stored(function(self.rescale.centred(x)), self.dtype)


class ComplexNegPlan(AbsNegPlan):
    """No backend has a kernel for it."""


class AbsNegOp(ShippedOp):
    """What Abs and Neg share."""

    kind: ClassVar[Literal["abs", "neg"]]
    types: ClassVar[tuple[str, ...]] = (
        *("float16", "float32", "float64"),
        *("int8", "int16", "int32", "int64", "uint8", "uint32"),
    )
    quantized_types = QUANTIZABLE
    plan_type = AbsNegPlan

    def reshape(self, node: Node) -> AbsNegPlan:
        x, y = self.operands(node, inputs=1)
        if x.dtype.kind not in "fc" and not is_quantized(x) and _needs_rescaling(x, y):
            raise OpError(f"input is {x!r} and output is {y!r}; {x.dtype} cannot be rescaled")
        y.resize(x.shape)
        rescale = Rescale.between(x, y, node.host) if is_quantized(x) else None
        plan_type = ComplexNegPlan if x.dtype.kind == "c" else AbsNegPlan
        return plan_type(self.kind, x.dtype, x.size, rescale)

    def lower(self, node: Node, graph: Graph) -> Tensor:
        (x,), (y,) = node.inputs, node.outputs
        if x.dtype == np.float64 or x.dtype.kind == "c":
            raise NoTwinError(f"stock has no {x.dtype} kernel for it")
        if x.dtype.kind == "f" or is_quantized(x):
            is_exact = node.plan.rescale is None or node.plan.rescale.ratio == 1
            real = twins.to_float(graph, x, is_exact=is_exact)
            return twins.from_float(graph, graph.builtin(self.kind.upper(), [real]), y)
        # Narrowing casts wrap, as the op does.
        wide = twins.cast(graph, x, np.int64 if x.dtype in (np.int64, np.uint32) else np.int32)
        result = graph.builtin("NEG", [wide])
        if self.kind == "abs":
            # Stock's own integer ABS lacks int64, and can die on the smallest int32.
            result = graph.builtin("MAXIMUM", [wide, result])
        return twins.cast(graph, result, y.dtype)


class Abs(AbsNegOp):
    """The absolute value. Plain integers wrap, and quantised ones saturate."""

    name = "Abs"
    builtin = "ABS"
    kind = "abs"

    def lower(self, node: Node, graph: Graph) -> Tensor:
        (x,), (y,) = node.inputs, node.outputs
        if is_quantized(x) and not twins.stock_faults("ABS", node):
            return graph.builtin("ABS", [x], twins.like(graph, y))
        return super().lower(node, graph)

    def is_faster(self, node: Node) -> bool:
        return node.inputs[0].type_name in QUANTIZABLE


class Neg(AbsNegOp):
    """The negative. Plain integers wrap, and quantised ones saturate."""

    name = "Neg"
    builtin = "NEG"
    kind = "neg"
    types = (*AbsNegOp.types, "complex64", "complex128")


def _needs_rescaling(x: Tensor, y: Tensor) -> bool:
    if x.quantization is None or y.quantization is None:
        return False
    return x.quantization != y.quantization or any(x.quantization.zero_points)
