"""What the ops that are an integer matrix product share: their operands, and stock's arithmetic."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, TypeAlias

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, DType, Quantization, Shape, Tensor, integer_range
from tflite_ext.ops.activation import REAL_BOUNDS, clamp_bounds
from tflite_ext.ops.base import checked_inputs, quantization_of, require_dtype
from tflite_ext.ops.builtins.base import BuiltinOp, constant, holding, scattered, way_of_stock
from tflite_ext.ops.builtins.dynamic_range import (
    FloatArithmetic,
    Order,
    Quantizer,
    Scaling,
    column_orders,
)
from tflite_ext.ops.builtins.rescaling import Arithmetic, ProductType, Rescaling, rounded_ratios

Way: TypeAlias = Arithmetic | FloatArithmetic

PRODUCT_TYPES: tuple[ProductType, ...] = ("float64", "float32")
NARROW_WAYS = [
    Arithmetic(rounding, product_type)
    for rounding in ("twice", "twice upward", "once")
    for product_type in PRODUCT_TYPES
]
WIDE_WAYS = [Arithmetic("short multiplier", product_type) for product_type in PRODUCT_TYPES]
FLOAT_WAYS = [
    FloatArithmetic(is_vectorized, order, order)
    for order in Order
    for is_vectorized in (True, False)
]
BIAS_TYPES = {"float32": ("float32",), "int16": ("int32", "int64")}


class Geometry(Protocol):
    """Which inputs and weights meet in each sum. The columns are the output's last axis."""

    @property
    def columns(self) -> int: ...
    @property
    def depth(self) -> int:
        """The most products in one sum."""

    @property
    def spans(self) -> int:
        """How many parts of a float input are quantised apart."""

    def sums(self, x: Array, weights: Array) -> Array:
        """For float64 operands without their zero points, which hold every sum exactly."""


@dataclass(frozen=True, eq=False)
class Operands:
    """What no shape changes. `constant` has the weights, unless they are computed."""

    input_place: int
    input_type: DType
    input_zero_point: int
    weights_type: DType
    weights_zero_point: int
    constant: Array | None
    has_stock: bool
    """Whether stock's kernel is there, to take the float inputs that ours declines."""
    kept: dict[Hashable, Any] = field(default_factory=dict)
    """For a backend, which keeps its packed weights here through every resize."""

    @functools.cached_property
    def largest_weight(self) -> int:
        low, high = integer_range(self.weights_type)
        if self.constant is not None:
            low = int(self.constant.min())
        return max(high - self.weights_zero_point, self.weights_zero_point - low)


@dataclass(frozen=True, eq=False)
class ProductPlan:
    kernels: ClassVar = {"cpu": "matrix.product_recipe"}

    geometry: Geometry
    operands: Operands
    results: Rescaling | Scaling

    def apply(self, *inputs: Array | None) -> Array:
        geometry, operands, results = self.geometry, self.operands, self.results
        x, weights = inputs[operands.input_place], inputs[1]
        assert x is not None and weights is not None
        weights = weights.astype(np.float64) - operands.weights_zero_point
        if isinstance(results, Rescaling):
            centred = x.astype(np.float64) - operands.input_zero_point
            return results.apply(geometry.sums(centred, weights))
        with np.errstate(all="ignore"):
            steps, scales = results.quantizer.apply(x.reshape(geometry.spans, -1))
            sums = geometry.sums(steps.reshape(x.shape), weights)
            return results.apply(sums.reshape(geometry.spans, -1, geometry.columns), scales)


class ProductOp(BuiltinOp):
    """A matrix product of int8, uint8, int16 or float32 inputs, and integer weights.

    Which of the known arithmetics stock's kernel has is found from samples, once in a process for
    each form of node. A subclass gives the geometry, and the shapes of those samples.
    """

    types: ClassVar[tuple[str, ...]] = ("float32",)
    quantized_types: ClassVar[tuple[str, ...]] = ("int8", "uint8", "int16")
    plan_type = ProductPlan
    yields_to_xnnpack = True
    input_place: ClassVar[int] = 0
    bias_place: ClassVar[int] = 2
    weights_rank: ClassVar[int] = 4
    column_axis: ClassVar[int] = 0
    min_products: ClassVar[int] = 256
    own_ways: ClassVar[Sequence[Way]] = ()
    """The arithmetics that stock has only for this op."""

    def __init__(self, way: Way | None = None) -> None:
        """With `way`, the op has that arithmetic, whatever stock's is."""
        self._given_way = way

    def geometry(self, node: Node) -> Geometry:
        """Check the shapes, and resize the output."""
        raise NotImplementedError

    def sample_shapes(self, node: Node, geometry: Any) -> tuple[Shape, Shape]:
        """Of a small input and its weights, which stock runs on the same path as this node."""
        raise NotImplementedError

    def is_asymmetric(self, node: Node) -> bool:
        """Whether a float input gets a zero point."""
        return bool(node.options.get("asymmetric_quantize_inputs"))

    def check_weights(self, x: Tensor, weights: Tensor) -> None:
        require_dtype(weights, "the weights", "uint8" if x.type_name == "uint8" else "int8")
        if not weights.is_constant or weights.ndim != self.weights_rank or not weights.size:
            raise OpError(f"the weights must be a constant of rank {self.weights_rank}")

    def create(self, node: Node) -> None:
        x, weights, bias, y = self._tensors(node)
        if x.type_name not in (*self.types, *self.quantized_types) or y.dtype != x.dtype:
            raise OpError(f"it goes from {x.type_name} to {y.type_name}")
        self.check_weights(x, weights)
        scales = quantization_of(weights, "the weights", per_axis=x.type_name != "uint8")
        if scales.is_per_axis and scales.axis != self.column_axis % weights.ndim:
            raise OpError(f"the weights have {scales}, which is not that of the results")
        is_float = x.type_name == "float32"
        zero_point = 0 if is_float else quantization_of(x, "input").zero_point
        if x.type_name == "int16" and (zero_point or quantization_of(y, "output").zero_point):
            raise OpError("int16 tensors must have the zero point 0")
        may_shift = x.type_name == "uint8" or (x.type_name == "int8" and not self.weights_rank)
        if any(scales.zero_points) and (scales.is_per_axis or not may_shift):
            raise OpError("the weights must have the zero point 0")
        if bias:
            require_dtype(bias, "the bias", *BIAS_TYPES.get(x.type_name, ("int32",)))
            if not bias.is_constant or bias.size != weights.shape[self.column_axis]:
                raise OpError("the bias must be a constant with a value for each column")
        if (activation := self._activation(node)) not in REAL_BOUNDS:
            raise OpError(f"its activation is {activation}")
        if node.host.is_on_arm and self.yields_to_neon(node):
            raise OpError("stock has NEON code for it")
        values = weights.data if weights.is_constant else None
        self._operands = Operands(
            self.input_place,
            x.dtype,
            zero_point,
            weights.dtype,
            scales.zero_points[0],
            values,
            not self._given_way,
        )
        self._results: dict[Hashable, Rescaling | Scaling] = {}

    def reshape(self, node: Node) -> ProductPlan:
        if not all(x.size for x in node.inputs if x):
            raise OpError("an input is empty")
        geometry = self.geometry(node)
        if not node.outputs[0].size:
            raise OpError("its output is empty")
        key = self._given_way or self._way(node, geometry), geometry.columns, geometry.depth
        if key not in self._results:
            if self._operands.constant is None:  # its shapes may never come again
                self._results.clear()
                self._operands.kept.clear()
            self._results[key] = self._results_for(node, *key)
        return ProductPlan(geometry, self._operands, self._results[key])

    def is_faster(self, node: Node) -> bool:
        if len(node.inputs) <= max(1, self.input_place) or not (weights := node.inputs[1]):
            return False
        columns = weights.shape[self.column_axis] if weights.ndim > 1 else 0
        products = node.outputs[0].size * weights.size // max(columns, 1)
        return bool(products >= self.min_products)

    def yields_to_neon(self, node: Node) -> bool:
        is_plain = node.host.uses_reference_kernels or self.has_only_plain_loops(node)
        return not (is_plain or self._given_way)

    def has_only_plain_loops(self, node: Node) -> bool:
        """Whether stock has no vector code for this node, in any kernel set."""
        return any(x and x.type_name == "int64" for x in node.inputs)

    def sample_node(self, node: Node, x: Tensor, weights: Tensor, bias: Any, y: Tensor) -> Node:
        inputs = [x, weights, bias][: len(node.inputs)]
        return Node(node.name, inputs, [y], node.options, host=node.host)

    def _tensors(self, node: Node) -> tuple[Tensor, Tensor, Tensor | None, Tensor]:
        inputs = checked_inputs(node, self.bias_place + 1, optional=1)
        return inputs[self.input_place], inputs[1], inputs[self.bias_place], node.outputs[0]

    @staticmethod
    def _activation(node: Node) -> str:
        return str(node.options.get("fused_activation_function", "NONE"))

    def _results_for(self, node: Node, way: Way, columns: int, depth: int) -> Rescaling | Scaling:
        x, weights, bias, y = self._tensors(node)
        assert weights.quantization
        scales = np.array(weights.quantization.scales, np.float32)
        scales = scales if len(scales) == columns else scales.repeat(columns)
        added = bias.data.ravel() if bias else np.zeros(columns, np.float32)
        if isinstance(way, FloatArithmetic):
            self._require_plain_floats(added, scales)
            quantizer = Quantizer(self.is_asymmetric(node), way.is_vectorized)
            bounds = REAL_BOUNDS[self._activation(node)]
            return Scaling(quantizer, bounds, added, scales, column_orders(way, columns))
        result = quantization_of(y, "output")
        with np.errstate(all="ignore"):
            product = np.multiply(quantization_of(x, "input").scale, scales, dtype=way.product_type)
        ratios = np.minimum(product.astype(np.float64) / result.scale, 2.0**31)
        rescaling = Rescaling(
            y.dtype,
            result.zero_point,
            clamp_bounds(self._activation(node), y),
            added.astype(np.int64),
            64 if x.type_name == "int16" and self._has_wide_sums(node, way, bias) else 32,
            *rounded_ratios(ratios, way),
        )
        rescaling.require_room(depth * _reach(x) * _reach(weights))
        return rescaling

    @staticmethod
    def _has_wide_sums(node: Node, way: Arithmetic, bias: Tensor | None) -> bool:
        if bias:
            return bias.type_name == "int64"
        if way.rounding == "float64":
            return node.options.get("quantized_bias_type") != "INT32"
        return way.rounding == "short multiplier"

    def _require_plain_floats(self, bias: Array, scales: Array) -> None:
        if self._operands.largest_weight > 127:
            raise OpError("a weight is -128, which stock's vector code cannot negate")
        bits = bias.view(np.uint32)
        # Stock flushes subnormals, and keeps -0 only where the whole input is zero.
        is_tiny = (bits & 0x7F800000 == 0) & (bits != 0)
        if is_tiny.any() or not np.abs(bias).max() < 2.0**120 or scales.max() >= 2**30:
            raise OpError("its bias or its scales are at the limits of float32")

    def _ways_for(self, node: Node) -> Sequence[Way]:
        """Those that stock might have. Only 64-bit sums get a short multiplier."""
        x, weights, bias, _ = self._tensors(node)
        if x.type_name == "float32":
            return [
                *FLOAT_WAYS,
                *(way for way in self.own_ways if isinstance(way, FloatArithmetic)),
            ]
        is_narrow = x.type_name != "int16" or (bias and bias.type_name == "int32")
        is_wide = weights.type_name == "int16" or (bias and bias.type_name == "int64")
        own = (way for way in self.own_ways if isinstance(way, Arithmetic))
        return [*([] if is_narrow else WIDE_WAYS), *([] if is_wide else NARROW_WAYS), *own]

    def _way(self, node: Node, geometry: Geometry) -> Way:
        x, weights, bias, _ = self._tensors(node)
        assert weights.quantization
        if node._stock_kernel is None:
            return self._ways_for(node)[0]
        shapes, scales = self.sample_shapes(node, geometry), weights.quantization.scales
        differ = len(scales) > 1 and (x.type_name != "float32" or min(scales) < max(scales))
        form = (
            *(node._stock_kernel.identity, x.type_name, bias and bias.type_name, shapes),
            *(len(scales) > 1, differ, self._activation(node) in ("RELU", "RELU6")),
            *map(node.options.get, ("asymmetric_quantize_inputs", "quantized_bias_type")),
        )
        samples = self._samples(node, shapes, len(scales) > 1, differ)
        return way_of_stock(form, lambda: self._agreeing(node, samples))

    def _agreeing(self, node: Node, samples: Iterable[Node]) -> Iterable[Way]:
        assert node._stock_kernel
        trials = []
        for sample in samples:
            theirs = node._stock_kernel.on(sample.inputs, sample.outputs[0])
            if theirs is None:
                return ()
            op = type(self)()
            op.create(sample)
            trials.append((op, sample, op.geometry(sample), theirs.tobytes()))

        def agrees(way: Way, op: ProductOp, sample: Node, shape: Geometry, theirs: bytes) -> bool:
            plan = ProductPlan(shape, op._operands, op._results_for(sample, way, shape.columns, 1))
            return plan.apply(*(x and x.data for x in sample.inputs)).tobytes() == theirs

        return (way for way in self._ways_for(node) if all(agrees(way, *t) for t in trials))

    def _samples(
        self, node: Node, shapes: tuple[Shape, Shape], is_per_axis: bool, differ: bool
    ) -> Iterator[Node]:
        """Nodes on which any two arithmetics disagree, if they can under this activation."""
        x, weights, bias, y = self._tensors(node)
        columns = shapes[1][self.column_axis]
        zero = {"int8": -3, "uint8": 100}.get(x.type_name, 0)
        weights_zero = 120 if x.type_name == "uint8" else 0
        small = (scattered(shapes[1], "uint8", 99) % 7).astype(np.int64) - 3 + weights_zero
        for values, input_scale, scale, output_scale in _sample_inputs(shapes[0], x.type_name):
            scales = np.full(columns if is_per_axis else 1, scale)
            scales[1::5] /= 1 + differ
            axis = self.column_axis % len(shapes[1])
            added: Array = np.arange(columns) * 5 % 13 - 6
            if x.type_name == "float32":
                of_input = of_bias = of_output = None
                added = added / 1024
            else:
                of_input, of_output = (Quantization(s, zero) for s in (input_scale, output_scale))
                of_bias = Quantization(input_scale * scales)
            yield self.sample_node(
                node,
                holding((values + zero).astype(x.dtype), of_input),
                constant(small.astype(weights.dtype), Quantization(scales, weights_zero, axis)),
                bias and constant(added.astype(bias.dtype), of_bias),
                Tensor((), y.dtype, of_output),
            )


def _reach(tensor: Tensor) -> int:
    """How far a value can be from its zero point."""
    assert tensor.quantization
    (low, high), zero = integer_range(tensor.dtype), tensor.quantization.zero_points[0]
    return max(high - zero, zero - low)


def _sample_inputs(shape: Shape, type_name: str) -> Iterator[tuple[Array, float, float, float]]:
    """Values, and the scales of the three tensors. The results are too small for any clamp."""
    noise = scattered(shape, "uint16").astype(np.int64)
    if type_name == "float32":
        yield (noise % 1000 - 400) / 999, 0, 1.1e-2, 0
        # Spans of ties with the scale 1: first with no zero point, and then with one.
        ties = noise % 201 - 100.5
        ties[..., :3] = -127, 127, np.nextafter(np.float32(0.5), np.float32(0))
        yield ties, 0, 2.0**-14, 0
        ties = np.maximum(ties, -28)
        ties[..., 1] = 227
        yield ties, 0, 2.0**-14, 0
        return
    unit = 2.0**-16
    yield noise % 9 - 4, 0.75 * unit, 0.75, 1.25 * unit  # the multiplier is just below the ratio
    # In float32 these scales multiply to this, which a short multiplier rounds up. It is too much.
    first, second, product = 0.106 * unit, 0.2948203, (1 + 2**-15) / 32 * unit
    yield noise % 9 - 4, first, second, 4 * product
    if type_name == "int16":
        yield noise - 2**15, first, second, unit / 4
