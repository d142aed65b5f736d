"""Functions of two broadcast values: arithmetic, comparisons, logic and bits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.tensorflow.base import TensorFlowOp, tf_op
from tflite_ext.ops.tensorflow.checks import broadcast_together, channel_axis, require, require_rank
from tflite_ext.ops.tensorflow.types import (
    FLOATS,
    INEXACT,
    INTEGERS,
    NUMBERS,
    REALS,
    SIGNED,
    VALUES,
    Bool,
    widened,
)

Binary: TypeAlias = Callable[[Array, Array], Any]


def binary_op(
    name: str, function: Binary, summary: str, types: Sequence[str] = NUMBERS
) -> type[TensorFlowOp]:
    def apply(x: Array, y: Array) -> Array:
        return np.asarray(function(widened(x), widened(y)), object if x.dtype == object else None)

    return tf_op(name, types, broadcast_together, summary=summary)(apply)


def ordering_op(name: str, function: Binary, summary: str) -> type[TensorFlowOp]:
    def apply(x: Array, y: Array) -> Bool:
        return np.asarray(function(x, y))

    return tf_op(name, REALS, broadcast_together, summary=summary)(apply)


def _dividing(function: Binary) -> Binary:
    def checked(x: Array, y: Array) -> Any:
        if y.dtype.kind in "iu" and x.size and not y.all():
            raise OpError("y holds 0, by which integers cannot be divided")
        return function(x, y)

    return checked


def _truncated_quotient(x: Array, y: Array) -> Any:
    return np.trunc(x / y) if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y


def _quotient(x: Array, y: Array) -> Any:
    return _truncated_quotient(x, y) if x.dtype.kind in "iu" else x / y


def _floored_remainder(x: Array, y: Array) -> Any:
    rest = np.fmod(x, y)
    return np.where((rest != 0) & ((y < 0) != (rest < 0)), rest + y, rest)


def _power(x: Array, y: Array) -> Any:
    if y.dtype.kind == "i" and (y < 0).any():
        require(not x.size, "y is negative, and integers have no negative powers")
        y = np.zeros_like(y)
    return np.power(x, y)


def _squared_difference(x: Array, y: Array) -> Any:
    difference = x - y
    return difference * np.conj(difference)


def _shifting(function: Binary) -> Binary:
    """TensorFlow keeps the distance within the type's width."""
    return lambda x, y: function(x, np.clip(y, 0, 8 * x.itemsize - 1).astype(x.dtype))


def _zero_with_x(function: Binary) -> Binary:
    return lambda x, y: np.where(x == 0, x, function(x, y))


def _zero_with_y(function: Binary) -> Binary:
    return lambda x, y: np.where(y == 0, y, function(x, y))


add = binary_op("Add", np.add, "x + y. Text is joined.", (*NUMBERS, "string"))
add_v2 = binary_op("AddV2", np.add, "x + y.")
sub = binary_op("Sub", np.subtract, "x - y.")
mul = binary_op("Mul", np.multiply, "x times y.")
real_div = binary_op("RealDiv", np.divide, "x / y.", INEXACT)
div = binary_op("Div", _dividing(_quotient), "x / y. Integers round towards 0.")
truncate_div = binary_op(
    "TruncateDiv", _dividing(_truncated_quotient), "x / y, rounded towards 0.", REALS
)
floor_mod = binary_op(
    "FloorMod", _dividing(_floored_remainder), "The remainder, with the sign of y.", REALS
)
mod = binary_op("Mod", _dividing(np.fmod), "The remainder, with the sign of x.", REALS)
truncate_mod = binary_op("TruncateMod", _dividing(np.fmod), "The same as Mod.", REALS)
pow_ = binary_op("Pow", _power, "x to the power of y.", INEXACT + SIGNED)
maximum = binary_op("Maximum", np.maximum, "The larger of x and y; NaN wins.", REALS)
minimum = binary_op("Minimum", np.minimum, "The smaller of x and y; NaN wins.", REALS)
squared_difference = binary_op("SquaredDifference", _squared_difference, "abs(x - y) squared.")
atan2 = binary_op("Atan2", np.arctan2, "The angle of a point, given its y and then its x.", FLOATS)

div_no_nan = binary_op("DivNoNan", _zero_with_y(np.divide), "x / y, or 0 where y is 0.", INEXACT)
mul_no_nan = binary_op("MulNoNan", _zero_with_y(np.multiply), "x y, or 0 where y is 0.", INEXACT)
xdivy = binary_op("Xdivy", _zero_with_x(np.divide), "x / y, or 0 where x is 0.", INEXACT)
xlogy = binary_op(
    "Xlogy", _zero_with_x(lambda x, y: x * np.log(y)), "x log(y), or 0 where x is 0.", INEXACT
)
xlog1py = binary_op(
    "Xlog1py", _zero_with_x(lambda x, y: x * np.log1p(y)), "x log(1 + y), or 0 where x is.", INEXACT
)

bitwise_and = binary_op("BitwiseAnd", np.bitwise_and, "The bits that both have.", INTEGERS)
bitwise_or = binary_op("BitwiseOr", np.bitwise_or, "The bits that either has.", INTEGERS)
bitwise_xor = binary_op("BitwiseXor", np.bitwise_xor, "The bits that just one has.", INTEGERS)
left_shift = binary_op("LeftShift", _shifting(np.left_shift), "x << y.", INTEGERS)
right_shift = binary_op("RightShift", _shifting(np.right_shift), "x >> y.", INTEGERS)
logical_and = binary_op("LogicalAnd", np.logical_and, "True where both are.", ["bool"])
logical_or = binary_op("LogicalOr", np.logical_or, "True where either is.", ["bool"])

less = ordering_op("Less", np.less, "x < y.")
less_equal = ordering_op("LessEqual", np.less_equal, "x <= y.")
greater = ordering_op("Greater", np.greater, "x > y.")
greater_equal = ordering_op("GreaterEqual", np.greater_equal, "x >= y.")


@tf_op("FloorDiv", REALS, broadcast_together)
def floor_div(x: Array, y: Array) -> Array:
    """x / y, rounded down."""
    # For floats NumPy's // floors the exact quotient, and TensorFlow the rounded one.
    return np.asarray(np.floor(x / y) if x.dtype.kind == "f" else _dividing(np.floor_divide)(x, y))


def _can_compare(x: Tensor | Array, y: Tensor | Array) -> bool:
    return all(a == b or 1 in (a, b) for a, b in zip(x.shape[::-1], y.shape[::-1], strict=False))


def _equality_shape(x: Tensor, y: Tensor, *, incompatible_shape_error: bool) -> Shape:
    return broadcast_together(x, y) if incompatible_shape_error or _can_compare(x, y) else ()


@tf_op("Equal", VALUES, _equality_shape)
def equal(x: Array, y: Array, *, incompatible_shape_error: bool = True) -> Bool:
    """x == y."""
    return np.asarray(_can_compare(x, y) and x == y)


@tf_op("NotEqual", VALUES, _equality_shape)
def not_equal(x: Array, y: Array, *, incompatible_shape_error: bool = True) -> Bool:
    """x != y."""
    return np.asarray(not _can_compare(x, y) or x != y)


def _clip_shape(t: Tensor, *bounds: Tensor) -> Shape:
    for bound in bounds:
        problem = f"a bound has shape {list(bound.shape)}; it must be [] or {list(t.shape)}"
        require(bound.shape in ((), t.shape), problem)
    return t.shape


@tf_op("ClipByValue", REALS, _clip_shape)
def clip_by_value(t: Array, clip_value_min: Array, clip_value_max: Array) -> Array:
    """t, kept between two bounds."""
    return np.asarray(np.maximum(np.minimum(t, clip_value_max), clip_value_min))


def _bias_shape(value: Tensor, bias: Tensor, *, data_format: str) -> Shape:
    require_rank(value, "value", 2)
    channels = value.shape[channel_axis(value, data_format)]
    require(bias.shape == (channels,), f"bias has shape {list(bias.shape)}, not [{channels}]")
    return value.shape


@tf_op("BiasAdd", NUMBERS, _bias_shape)
def bias_add(value: Array, bias: Array, *, data_format: Literal["NHWC", "NCHW"] = "NHWC") -> Array:
    """The value, with one bias added to each channel."""
    trailing = value.ndim - 2 if data_format == "NCHW" else 0
    return np.asarray(value + bias.reshape(bias.shape + (1,) * trailing))
