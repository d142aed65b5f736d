"""Quantised ADD, SUB, MUL, SQUARED_DIFFERENCE, MAXIMUM and MINIMUM, with broadcasting."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, DType, Quantization, name_of_dtype
from tflite_ext.hosts.patterns.elementwise import squares_a_coarse_difference
from tflite_ext.hosts.site import Site
from tflite_ext.ops.activation import REAL_BOUNDS, clamp_bounds
from tflite_ext.ops.base import QUANTIZABLE, quantization_of, require_dtype
from tflite_ext.ops.broadcast import Broadcast, result_shape
from tflite_ext.ops.builtins.base import (
    REMAINDER,
    WHOLE_VECTORS,
    BuiltinOp,
    Sample,
    holding,
    scattered,
)
from tflite_ext.ops.fixed_point import ALMOST_ONE, Multiplier, scale_ratio

Kind: TypeAlias = Literal[
    "sum", "difference", "product", "squared_difference", "maximum", "minimum"
]
INT16_VECTOR = 16


class Scaling(NamedTuple):
    """A tensor's zero point, and the factor to or from the scale that the arithmetic works in."""

    zero_point: int
    ratio: float
    multiplier: Multiplier

    @classmethod
    def of(cls, quantization: Quantization, ratio: float = 1.0) -> Scaling:
        return cls(quantization.zero_point, ratio, Multiplier.from_ratio(ratio))


class Arithmetic(NamedTuple):
    """Stock's integer arithmetic for one node. `low` and `high` clamp the stored result."""

    kind: Kind
    dtype: DType
    operands: tuple[Scaling, Scaling]
    headroom: int
    """The bits by which the terms of a sum are shifted left, before they get one scale."""
    result: Scaling
    low: int
    high: int
    rounds_terms_once: bool = False
    """LiteRT's vector code for int16 sums shifts a term before it multiplies."""

    def term(self, scaling: Scaling) -> tuple[int, Multiplier]:
        """How far an operand of a sum is shifted left, and what then rescales it."""
        by = scaling.multiplier
        if self.rounds_terms_once:
            return self.headroom + by.exponent.item(), Multiplier(by.mantissa, 0 * by.exponent)
        return self.headroom, by

    def apply(self, first: Array, second: Array) -> Array:
        if self.kind in ("maximum", "minimum"):
            return np.asarray(getattr(np, self.kind)(first, second))
        of_first, of_second = self.operands
        a = first.astype(np.int64) - of_first.zero_point
        b = second.astype(np.int64) - of_second.zero_point
        if self.kind == "product":
            raw = a * b
        else:
            (a_shift, a_by), (b_shift, b_by) = map(self.term, self.operands)
            a, b = a_by.apply(a << a_shift), b_by.apply(b << b_shift)
            raw = a + b if self.kind == "sum" else a - b
            raw = raw * raw if self.kind == "squared_difference" else raw
        steps = self.result.multiplier.apply(raw) + self.result.zero_point
        return np.asarray(np.clip(steps, self.low, self.high)).astype(self.dtype)


@dataclass(frozen=True)
class BinaryPlan:
    """A node's arithmetic, and the loops for its present shapes."""

    kernels: ClassVar = {"cpu": "binary.binary_recipe"}

    arithmetic: Arithmetic
    loops: Broadcast

    def apply(self, first: Array, second: Array) -> Array:
        return self.arithmetic.apply(first, second)


class BinaryOp(BuiltinOp):
    """A builtin that combines two quantised operands of one type."""

    kind: ClassVar[Kind]
    quantized_types: ClassVar[tuple[str, ...]] = QUANTIZABLE
    plan_type = BinaryPlan
    maps_values = computes_in_integers = True
    samples_need_options = False  # an activation would hide how negative results are rounded

    def create(self, node: Node) -> None:
        first, second, y = self.operands(node, inputs=2)
        require_dtype(second, "the second input", first.type_name)
        a, b = quantization_of(first, "input"), quantization_of(second, "the second input")
        result = quantization_of(y, "output")
        if y.dtype == np.int16 and any(q.zero_point for q in (a, b, result)):
            raise OpError("int16 zero points must be 0")
        activation = node.options.get("fused_activation_function", "NONE")
        if activation not in REAL_BOUNDS:
            raise OpError(f"the activation is {activation}; it must be a clamp")
        headroom, ratios = self.ratios(node, a.scale, b.scale, result.scale)
        of_a, of_b, last = map(Scaling.of, (a, b, result), ratios)
        low, high = map(int, clamp_bounds(activation, y))
        self.arithmetic = Arithmetic(self.kind, y.dtype, (of_a, of_b), headroom, last, low, high)

    def ratios(self, node: Node, a: float, b: float, y: float) -> tuple[int, tuple[float, ...]]:
        """From the three scales: the headroom, and the ratios of both operands and the result."""
        return 0, (1.0, 1.0, 1.0)

    def reshape(self, node: Node) -> BinaryPlan:
        first, second = node.inputs[0].shape, node.inputs[1].shape
        shape = result_shape(first, second, ("the first input", "the second"))
        node.outputs[0].resize(shape)
        # Stock has one kernel for operands of one shape, and another that broadcasts.
        broadcasts = math.prod(first) != math.prod(shape) or math.prod(second) != math.prod(shape)
        samples = functools.partial(_samples, self.arithmetic, broadcasts)
        own = functools.partial(_operands, self.arithmetic, broadcasts)
        self.confirm(node, samples, broadcasts, own=own, ways=self.ways(node))
        arithmetic = self.arithmetic._replace(rounds_terms_once=bool(self.way))
        return BinaryPlan(arithmetic, Broadcast.of(first, second, shape))

    def ways(self, node: Node) -> tuple[bool, ...]:
        """The values of `rounds_terms_once` that stock may have for the node's present shapes."""
        return (False,)


class Add(BinaryOp):
    """The sum."""

    name = "ADD"
    kind: ClassVar[Kind] = "sum"

    def ratios(self, node: Node, a: float, b: float, y: float) -> tuple[int, tuple[float, ...]]:
        is_int16 = node.outputs[0].dtype == np.int16
        if (
            is_int16
            and node.options.get("pot_scale_int16")
            and all(map(_is_power_of_two, (a, b, y)))
        ):
            raise OpError("stock has another kernel for int16 scales that are powers of two")
        headroom, common = 15 if is_int16 else 20, 2 * max(a, b)
        return headroom, (a / common, b / common, _below_one(common / (y * 2**headroom)))

    def create(self, node: Node) -> None:
        super().create(node)
        self.maps_values = not self.way  # the remainder of LiteRT's vector code rounds twice

    def ways(self, node: Node) -> tuple[bool, ...]:
        (first, second), size = node.inputs, node.outputs[0].size
        is_flat = first.size == second.size == size and size % INT16_VECTOR == 0
        finest = min(scaling.ratio for scaling in self.arithmetic.operands)
        if first.dtype != np.int16 or not is_flat or finest < 2**-16 or node.host.is_on_arm:
            return (False,)
        return False, True


class Sub(Add):
    """The difference."""

    name = "SUB"
    kind = "difference"
    ways = BinaryOp.ways


class SquaredDifference(BinaryOp):
    """The square of the difference."""

    name = "SQUARED_DIFFERENCE"
    kind = "squared_difference"
    quantized_types = ("int8",)

    def ratios(self, node: Node, a: float, b: float, y: float) -> tuple[int, tuple[float, ...]]:
        if squares_a_coarse_difference(Site.alone(self.name, node.inputs, node.outputs[0])):
            raise OpError("stock's result is too coarse at these scales to be worth copying")
        headroom, common = 7, 2 * max(a, b)
        return headroom, (a / common, b / common, _below_one(common * common / (y * 4**headroom)))


class Mul(BinaryOp):
    """The product."""

    name = "MUL"
    kind = "product"

    def ratios(self, node: Node, a: float, b: float, y: float) -> tuple[int, tuple[float, ...]]:
        ratio = float(scale_ratio(node.host, y, a, b))
        # Some builds hold the result of two bytes in 16 bits.
        if ratio >= (ALMOST_ONE if node.outputs[0].dtype == np.int16 else 0.49):
            raise OpError("stock's product can overflow at these scales")
        return 0, (1.0, 1.0, ratio)


class Maximum(BinaryOp):
    """The greater stored value. Like stock, it does not rescale."""

    name = "MAXIMUM"
    kind = "maximum"


class Minimum(BinaryOp):
    """The lesser stored value. Like stock, it does not rescale."""

    name = "MINIMUM"
    kind = "minimum"


def _is_power_of_two(scale: float) -> bool:
    """A little more lenient than stock's test."""
    return abs(math.log2(scale) - round(math.log2(scale))) < 2e-3


def _below_one(ratio: float) -> float:
    if ratio >= ALMOST_ONE:
        raise OpError("the output's scale is too far below the inputs'")
    return ratio


def _operands(arithmetic: Arithmetic, broadcasts: bool, width: int = WHOLE_VECTORS) -> list[Array]:
    dtype, shape = name_of_dtype(arithmetic.dtype), (3 * WHOLE_VECTORS // width, width)
    return [scattered(shape, dtype), scattered(shape[broadcasts:], dtype, 1000)]


def _samples(arithmetic: Arithmetic, broadcasts: bool) -> Iterator[Sample]:
    """Where it broadcasts, stock has a remainder in each row, and short rows are all remainder."""
    for width in (WHOLE_VECTORS, REMAINDER) if broadcasts else (WHOLE_VECTORS,):
        yield from _ties(arithmetic.headroom, *_operands(arithmetic, broadcasts, width))


def _ties(headroom: int, first: Array, second: Array) -> Iterator[Sample]:
    """Small values, at scales that give exact ties, and at scales that come close to ties."""
    zero = 0 if first.dtype == np.int16 else 11
    first, second = first % 23 - (11 - zero), second % 23 - (11 - zero)
    cases = [(first, 0.5, 0.75, 3.0), (first, 0.11, 0.5, 0.2)]
    if headroom >= 15:  # here one unit of the finer operand's own rounding reaches the result
        cases[1] = np.full_like(first, zero), 1.0, 2.0**-headroom, 2.2 * 2.0**-headroom
    for values, a, b, y in cases:
        inputs = holding(values, Quantization(a, zero)), holding(second, Quantization(b, zero))
        yield inputs, Quantization(y, 9 * zero)
