"""PRelu, with both operands broadcast."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tflite_ext.core.contract import Graph, Node
from tflite_ext.core.errors import NoTwinError
from tflite_ext.core.tensor import Array, DType, Quantization, Shape, Tensor, saturate
from tflite_ext.hosts import Profile
from tflite_ext.ops import twins
from tflite_ext.ops.base import (
    QUANTIZABLE,
    ShippedOp,
    is_quantized,
    quantization_of,
    require_dtype,
)
from tflite_ext.ops.broadcast import Broadcast, result_shape
from tflite_ext.ops.fixed_point import KEPT, Multiplier, Rescale, scale_ratio


@dataclass(frozen=True, eq=False)
class PReluRescale:
    """`negative` and `alpha_zero_point` broadcast against alpha, for one scale per channel."""

    positive: Rescale
    negative: Multiplier
    alpha_zero_point: Array

    @classmethod
    def between(cls, x: Tensor, alpha: Tensor, y: Tensor, host: Profile) -> PReluRescale:
        source, target = quantization_of(x, "input"), quantization_of(y, "output")
        slopes = quantization_of(alpha, "alpha", per_axis=True)
        return cls.of(source, slopes, target, alpha.ndim, host)

    @classmethod
    @functools.lru_cache(KEPT)
    def of(
        cls,
        source: Quantization,
        slopes: Quantization,
        target: Quantization,
        rank: int,
        host: Profile,
    ) -> PReluRescale:
        scales, zero_points = slopes.broadcastable(rank)
        negative = Multiplier.from_ratio(scale_ratio(host, target.scale, source.scale, scales))
        return cls(Rescale.of(source, target, host), negative, zero_points)


@dataclass(frozen=True, eq=False)
class PReluPlan:
    """What a backend needs to know about a PRelu node."""

    kernels: ClassVar = {
        "cpu": "prelu.prelu_recipe",
        "opencl": "prelu.prelu_recipe",
        "wgpu": "recipes.prelu_recipe",
    }

    dtype: DType
    alpha_dtype: DType
    alpha_shape: Shape
    loops: Broadcast
    rescale: PReluRescale | None
    constant_alpha: Array | None

    def apply(self, x: Array, alpha: Array) -> Array:
        if self.rescale is None:
            with np.errstate(all="ignore"):
                return np.where(x >= 0, x, x * alpha)
        positive = self.rescale.positive
        centred = positive.centred(x)
        slope = alpha.astype(np.int64) - self.rescale.alpha_zero_point
        steps = np.where(
            centred >= 0,
            positive.multiplier.apply(centred),
            self.rescale.negative.apply(centred * slope),
        )
        return saturate(positive.output_zero_point + steps, self.dtype)


class PRelu(ShippedOp):
    """x where x >= 0, else x * alpha. Both operands broadcast as in NumPy."""

    name = "PRelu"
    alias = "PReLU"
    builtin = "PRELU"
    types = ("float16", "float32", "float64")
    quantized_types = QUANTIZABLE
    plan_type = PReluPlan

    def create(self, node: Node) -> None:
        x, alpha, y = self.operands(node, inputs=2)
        require_dtype(alpha, "alpha", *(["int8"] if x.dtype == np.int16 else []), x.type_name)
        self._rescale = PReluRescale.between(x, alpha, y, node.host) if is_quantized(x) else None

    def reshape(self, node: Node) -> PReluPlan:
        (x, alpha), (y,), rescale = node.inputs, node.outputs, self._rescale
        if rescale and not alpha.is_constant:  # its scales must fit its new shape
            rescale = PReluRescale.between(x, alpha, y, node.host)
        shape = result_shape(x.shape, alpha.shape, ("input", "alpha"))
        y.resize(shape)
        return PReluPlan(
            dtype=x.dtype,
            alpha_dtype=alpha.dtype,
            alpha_shape=alpha.shape,
            loops=Broadcast.of(x.shape, alpha.shape, shape),
            rescale=rescale,
            constant_alpha=alpha.data if alpha.is_constant else None,
        )

    def lower(self, node: Node, graph: Graph) -> Tensor:
        (x, alpha), (y,) = node.inputs, node.outputs
        if x.dtype == np.float64:
            raise NoTwinError("stock has no float64 kernel for it")
        if not (faults := twins.stock_faults("PRELU", node)):
            return graph.builtin("PRELU", [x, alpha], twins.like(graph, y))
        if x.dtype.kind == "f" or any(not fault.at_shapes for fault in faults):
            x, alpha = twins.to_float(graph, x), twins.to_float(graph, alpha)
            result = graph.tensor(y.shape)
        else:
            result = twins.like(graph, y)
        if not twins.stock_faults("PRELU", Node(node.name, [x, alpha], [result], host=node.host)):
            result = graph.builtin("PRELU", [x, alpha], result)
        else:
            result = twins.without_broadcasting(graph, "PRELU", [x, alpha], result)
        return result if result.dtype == y.dtype else twins.from_float(graph, result, y)

    def is_faster(self, node: Node) -> bool:
        return node.inputs[0].type_name in QUANTIZABLE
