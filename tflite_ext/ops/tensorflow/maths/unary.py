"""Functions of one value at a time: trigonometry, exponentials, rounding and activations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tflite_ext.core.tensor import Array
from tflite_ext.ops.tensorflow.base import TensorFlowOp, tf_op
from tflite_ext.ops.tensorflow.types import (
    FLOATS,
    INEXACT,
    INTEGERS,
    NUMBERS,
    REALS,
    SIGNED,
    Bool,
    widened,
)

SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def unary_op(
    name: str, function: Callable[[Array], Any], summary: str, types: Sequence[str] = INEXACT
) -> type[TensorFlowOp]:
    def apply(x: Array) -> Array:
        return np.asarray(function(widened(x)))

    return tf_op(name, types, summary=summary)(apply)


def predicate_op(name: str, function: Callable[[Array], Any], summary: str) -> type[TensorFlowOp]:
    def apply(x: Array) -> Bool:
        return np.asarray(function(x))

    return tf_op(name, FLOATS, summary=summary)(apply)


def _sign(x: Array) -> Array:
    return np.where(x == 0, 0, x / np.abs(x)) if x.dtype.kind == "c" else np.sign(x)


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _elu(x: Array, alpha: float = 1) -> Array:
    return np.where(x < 0, alpha * np.expm1(x), x)


sin = unary_op("Sin", np.sin, "The sine.")
cos = unary_op("Cos", np.cos, "The cosine.")
tan = unary_op("Tan", np.tan, "The tangent.")
asin = unary_op("Asin", np.arcsin, "The inverse sine.")
acos = unary_op("Acos", np.arccos, "The inverse cosine.")
atan = unary_op("Atan", np.arctan, "The inverse tangent.")
sinh = unary_op("Sinh", np.sinh, "The hyperbolic sine.")
cosh = unary_op("Cosh", np.cosh, "The hyperbolic cosine.")
tanh = unary_op("Tanh", np.tanh, "The hyperbolic tangent.")
asinh = unary_op("Asinh", np.arcsinh, "The inverse hyperbolic sine.")
acosh = unary_op("Acosh", np.arccosh, "The inverse hyperbolic cosine.")
atanh = unary_op("Atanh", np.arctanh, "The inverse hyperbolic tangent.")

exp = unary_op("Exp", np.exp, "e to the power of x.")
expm1 = unary_op("Expm1", np.expm1, "exp(x) - 1, accurate near 0.")
log = unary_op("Log", np.log, "The natural logarithm.")
log1p = unary_op("Log1p", np.log1p, "log(1 + x), accurate near 0.")
sqrt = unary_op("Sqrt", np.sqrt, "The square root.")
rsqrt = unary_op("Rsqrt", lambda x: 1 / np.sqrt(x), "1 over the square root.")
square = unary_op("Square", np.square, "x times x.", NUMBERS)
reciprocal = unary_op("Reciprocal", np.reciprocal, "1 over x.")

sign = unary_op("Sign", _sign, "x over its magnitude, or 0.", INEXACT + SIGNED)
floor = unary_op("Floor", np.floor, "The nearest whole number at or below x.", FLOATS)
ceil = unary_op("Ceil", np.ceil, "The nearest whole number at or above x.", FLOATS)
round_ = unary_op("Round", np.round, "The nearest whole number; ties go to even.", FLOATS)
rint = unary_op("Rint", np.rint, "The nearest whole number; ties go to even.", FLOATS)
invert = unary_op("Invert", np.invert, "Each bit flipped.", INTEGERS)
logical_not = unary_op("LogicalNot", np.logical_not, "True where x is false.", ["bool"])

is_nan = predicate_op("IsNan", np.isnan, "True where x is NaN.")
is_inf = predicate_op("IsInf", np.isinf, "True where x is infinite.")
is_finite = predicate_op("IsFinite", np.isfinite, "True where x is neither NaN nor infinite.")

sigmoid = unary_op("Sigmoid", _sigmoid, "1 / (1 + exp(-x)).")
softplus = unary_op("Softplus", lambda x: np.logaddexp(x, 0), "log(1 + exp(x)).", FLOATS)
softsign = unary_op("Softsign", lambda x: x / (1 + np.abs(x)), "x / (1 + abs(x)).", FLOATS)
elu = unary_op("Elu", _elu, "x, or exp(x) - 1 below 0.", FLOATS)
selu = unary_op("Selu", lambda x: SELU_SCALE * _elu(x, SELU_ALPHA), "The scaled ELU.", FLOATS)
relu = unary_op("Relu", lambda x: np.maximum(x, 0), "x, or 0 below 0.", REALS)
relu6 = unary_op("Relu6", lambda x: np.clip(x, 0, 6), "x, kept from 0 to 6.", REALS)


@tf_op("LeakyRelu", FLOATS)
def leaky_relu(features: Array, *, alpha: float = 0.2) -> Array:
    """x, or alpha times x below 0."""
    return np.where(features > 0, features, features * features.dtype.type(np.float32(alpha)))
