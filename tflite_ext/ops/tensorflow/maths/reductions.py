"""Folding values along axes: reductions, running totals and softmax."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np

from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.tensorflow.base import TensorFlowOp, scalar_shape, tf_op
from tflite_ext.ops.tensorflow.checks import (
    axis_of,
    reduced_axes,
    reduction_shape,
    require,
    require_rank,
    scalar,
)
from tflite_ext.ops.tensorflow.types import FLOATS, NUMBERS, REALS, Index, Integer, widened
from tflite_ext.ops.window import lowest_of


def reduction_op(
    name: str, function: Callable[..., Any], summary: str, types: Sequence[str] = NUMBERS
) -> type[TensorFlowOp]:
    def reduce(input: Array, reduction_indices: Index, *, keep_dims: bool = False) -> Array:
        axes = reduced_axes(reduction_indices, input.ndim)
        result = np.asarray(function(widened(input), axes)).astype(input.dtype, copy=False)
        return np.expand_dims(result, axes) if keep_dims else result

    return tf_op(name, types, reduction_shape, summary=summary)(reduce)


def _largest(x: Array, axes: tuple[int, ...]) -> Any:
    return x.max(axes, initial=lowest_of(x.dtype))


def _smallest(x: Array, axes: tuple[int, ...]) -> Any:
    return x.min(axes, initial=np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).max)


def _mean(x: Array, axes: tuple[int, ...]) -> Any:
    total = np.asarray(x.sum(axes))
    count = total.dtype.type(math.prod(x.shape[axis] for axis in axes))
    if x.dtype.kind == "c" and not count:
        return total
    return (total - np.fmod(total, count)) // count if x.dtype.kind in "iu" else total / count


def _norm(x: Array, axes: tuple[int, ...]) -> Any:
    return np.sqrt((x * np.conj(x)).sum(axes))


sum_ = reduction_op("Sum", np.sum, "The sum along some axes.")
prod = reduction_op("Prod", np.prod, "The product along some axes.")
mean = reduction_op("Mean", _mean, "The mean along some axes. Integers round towards 0.")
max_ = reduction_op("Max", _largest, "The largest value along some axes.", REALS)
min_ = reduction_op("Min", _smallest, "The smallest value along some axes.", REALS)
all_ = reduction_op("All", np.all, "Whether every value along some axes is true.", ["bool"])
any_ = reduction_op("Any", np.any, "Whether any value along some axes is true.", ["bool"])
euclidean_norm = reduction_op("EuclideanNorm", _norm, "The root of the sum of squares.")


def _arg_shape(input: Tensor, dimension: Tensor) -> Shape:
    axis = axis_of(scalar(dimension, "dimension"), input.ndim, "dimension")
    require(input.shape[axis], f"input has shape {list(input.shape)}, so axis {axis} is empty")
    return input.shape[:axis] + input.shape[axis + 1 :]


@tf_op("ArgMax", (*REALS, "bool"), _arg_shape)
def arg_max(input: Array, dimension: Integer) -> Integer:
    """Where along an axis the first largest value is."""
    return np.asarray(_without_nan(input, -np.inf).argmax(dimension.item()))


@tf_op("ArgMin", (*REALS, "bool"), _arg_shape)
def arg_min(input: Array, dimension: Integer) -> Integer:
    """Where along an axis the first smallest value is."""
    return np.asarray(_without_nan(input, np.inf).argmin(dimension.item()))


def _without_nan(x: Array, instead: float) -> Array:
    return np.where(np.isnan(x), instead, x) if x.dtype.kind == "f" else x


def _scan_shape(x: Tensor, axis: Tensor) -> Shape:
    require_rank(axis, "axis", 0, 0)
    return x.shape


def scan_op(
    name: str, function: np.ufunc, summary: str, types: Sequence[str] = NUMBERS
) -> type[TensorFlowOp]:
    def scan(x: Array, axis: Index, *, exclusive: bool = False, reverse: bool = False) -> Array:
        along = axis_of(axis.item(), x.ndim)
        order = slice(None, None, -1 if reverse else 1)
        values = np.moveaxis(widened(x), along, 0)[order]
        totals = function.accumulate(values, 0, values.dtype)
        if exclusive:
            totals = np.roll(totals, 1, 0)
            totals[:1] = function.identity
        return np.moveaxis(totals[order], 0, along)

    return tf_op(name, types, _scan_shape, summary=summary)(scan)


cumsum = scan_op("Cumsum", np.add, "The running sum along an axis.")
cumprod = scan_op("Cumprod", np.multiply, "The running product along an axis.")


def _softmax_shape(logits: Tensor) -> Shape:
    require_rank(logits, "logits", 1)
    return logits.shape


def below_largest(logits: Array) -> Array:
    return np.asarray(widened(logits) - logits.max(-1, keepdims=True, initial=-np.inf))


@tf_op("Softmax", FLOATS, _softmax_shape)
def softmax(logits: Array) -> Array:
    """exp(logits), scaled to sum to 1 along the last axis."""
    powers = np.exp(below_largest(logits))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


@tf_op("LogSoftmax", FLOATS, _softmax_shape)
def log_softmax(logits: Array) -> Array:
    """The logarithm of Softmax."""
    shifted = below_largest(logits)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


@tf_op("L2Loss", FLOATS, scalar_shape)
def l2_loss(t: Array) -> Array:
    """Half the sum of squares."""
    return np.asarray(np.square(widened(t)).sum() / 2)


def _top_k_shapes(input: Tensor, k: Tensor) -> tuple[Shape, Shape]:
    require_rank(input, "input", 1)
    count = scalar(k, "k")
    require(0 <= count <= input.shape[-1], f"k is {count}; it must be from 0 to {input.shape[-1]}")
    shape = (*input.shape[:-1], count)
    return shape, shape


@tf_op("TopKV2", REALS, _top_k_shapes, ignore=["sorted"])  # unsorted allows any order
def top_k(input: Array, k: Annotated[Array, ("int16", "int32", "int64")]) -> tuple[Array, Integer]:
    """The k largest values along the last axis, largest first and NaN last, and where they are."""
    # A sort puts NaN last. Inverting an integer's bits reverses the order, and cannot overflow.
    falling = -input if input.dtype.kind == "f" else ~input
    indices = np.argsort(falling, -1, kind="stable")[..., : k.item()]
    return np.take_along_axis(input, indices, -1), indices
