"""The same values in another arrangement: reshaped, transposed, rolled, tiled or padded."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.tensorflow.base import tf_op
from tflite_ext.ops.tensorflow.checks import axis_of, require, require_rank, scalar, vector
from tflite_ext.ops.tensorflow.types import VALUES, Index, zero_of


def _reshaped_shape(tensor: Tensor, shape: Tensor) -> Shape:
    require_rank(shape, "shape", 0, 1)
    sizes = shape.data.ravel().tolist()
    problem = f"shape {list(tensor.shape)} cannot be reshaped to {sizes}"
    require(sizes.count(-1) < 2 and min(sizes, default=0) >= -1, problem)
    if -1 in sizes:
        # Beside a zero, the missing size is whatever accounts for the input's other sizes.
        present = filter(None, tensor.shape) if 0 in sizes else tensor.shape
        sizes[sizes.index(-1)] = math.prod(present) // -math.prod(filter(None, sizes))
    require(math.prod(sizes) == tensor.size, problem)
    return tuple(sizes)


@tf_op("Reshape", VALUES, _reshaped_shape)
def reshape(tensor: Array, shape: Index, *, node: Node) -> Array:
    """The values in another shape, of which one size may be -1."""
    return tensor.reshape(node.outputs[0].shape)


def _expanded_shape(input: Tensor, dim: Tensor) -> Shape:
    at = axis_of(scalar(dim, "dim"), input.ndim + 1, "dim")
    return (*input.shape[:at], 1, *input.shape[at:])


@tf_op("ExpandDims", VALUES, _expanded_shape)
def expand_dims(input: Array, dim: Index) -> Array:
    """The input with one more axis, of size 1."""
    return np.expand_dims(input, dim.item())


def _squeezed_shape(input: Tensor, *, squeeze_dims: Sequence[int]) -> Shape:
    ones = {axis for axis, size in enumerate(input.shape) if size == 1}
    axes = {axis_of(axis, input.ndim) for axis in squeeze_dims} or ones
    require(axes <= ones, f"axes {sorted(axes)} of shape {list(input.shape)} are not all of size 1")
    return tuple(size for axis, size in enumerate(input.shape) if axis not in axes)


@tf_op("Squeeze", VALUES, _squeezed_shape)
def squeeze(input: Array, *, squeeze_dims: Sequence[int] = (), node: Node) -> Array:
    """The input without some axes of size 1, or without all of them."""
    return input.reshape(node.outputs[0].shape)


def _transposed_shape(x: Tensor, perm: Tensor) -> Shape:
    order = [axis_of(axis, x.ndim, "an entry of perm") for axis in vector(perm, "perm", x.ndim)]
    require(len(set(order)) == x.ndim, f"perm is {order}; it must name each axis once")
    return tuple(x.shape[axis] for axis in order)


@tf_op("Transpose", VALUES, _transposed_shape)
def transpose(x: Array, perm: Index) -> Array:
    """The axes in another order."""
    return x.transpose(perm.tolist())


@tf_op("ConjugateTranspose", VALUES, _transposed_shape)
def conjugate_transpose(x: Array, perm: Index) -> Array:
    """The axes in another order, with complex values conjugated."""
    return (x.conj() if x.dtype.kind == "c" else x).transpose(perm.tolist())


@tf_op("ReverseV2", VALUES)
def reverse(tensor: Array, axis: Index) -> Array:
    """The values in reverse order along some axes."""
    if not tensor.ndim or not tensor.size:
        return tensor
    require_rank(axis, "axis", 1, 1)
    axes = [axis_of(each, tensor.ndim) for each in axis.tolist()]
    require(len(set(axes)) == len(axes), f"axis is {axes}, which names an axis twice")
    return np.flip(tensor, tuple(axes))


def _roll_shape(input: Tensor, shift: Tensor, axis: Tensor) -> Shape:
    require_rank(input, "input", 1)
    require_rank(shift, "shift", 0, 1)
    require(shift.shape == axis.shape, "shift and axis must have the same shape")
    return input.shape


@tf_op("Roll", VALUES, _roll_shape)
def roll(input: Array, shift: Index, axis: Index) -> Array:
    """The values moved along some axes, wrapping around at the ends."""
    shifts = [0] * input.ndim
    for amount, along in zip(shift.ravel().tolist(), axis.ravel().tolist(), strict=True):
        shifts[axis_of(along, input.ndim)] += amount
    for along, (amount, size) in enumerate(zip(shifts, input.shape, strict=True)):
        if size and amount % size:
            input = np.roll(input, amount % size, along)
    return input


def _tiled_shape(input: Tensor, multiples: Tensor) -> Shape:
    counts = vector(multiples, "multiples", input.ndim)
    require(min(counts, default=0) >= 0, f"multiples is {counts}; none may be negative")
    return tuple(size * count for size, count in zip(input.shape, counts, strict=True))


@tf_op("Tile", VALUES, _tiled_shape)
def tile(input: Array, multiples: Index, *, node: Node) -> Array:
    """The input, repeated along each axis."""
    if not node.outputs[0].size:
        return zero_of(input.dtype)
    return np.tile(input, multiples.tolist())


def _padded_shape(input: Tensor, paddings: Tensor, *constant_values: Tensor) -> Shape:
    problem = f"paddings has shape {list(paddings.shape)}; it must be [{input.ndim}, 2]"
    require(paddings.shape == (input.ndim, 2), problem)
    for value in constant_values:
        require_rank(value, "constant_values", 0, 0)
    pairs = paddings.data.tolist()
    require(not (paddings.data < 0).any(), f"paddings is {pairs}; none may be negative")
    return tuple(size + sum(pair) for size, pair in zip(input.shape, pairs, strict=True))


def _padded(x: Array, paddings: Array, value: Array) -> Array:
    spans = list(zip(x.shape, paddings.tolist(), strict=True))
    result = np.full([size + sum(pair) for size, pair in spans], value, x.dtype)
    result[tuple(slice(before, before + size) for size, (before, _) in spans) or ...] = x
    return result


@tf_op("Pad", VALUES, _padded_shape)
def pad(input: Array, paddings: Index) -> Array:
    """The input, with zeros before and after each axis."""
    return _padded(input, paddings, zero_of(input.dtype))


@tf_op("PadV2", VALUES, _padded_shape)
def pad_v2(input: Array, paddings: Index, constant_values: Array) -> Array:
    """The input, with a value before and after each axis."""
    return _padded(input, paddings, constant_values)


@tf_op("MirrorPad", VALUES, _padded_shape)
def mirror_pad(input: Array, paddings: Index, *, mode: Literal["REFLECT", "SYMMETRIC"]) -> Array:
    """The input, with its mirror image before and after each axis."""
    for axis, (size, pair) in enumerate(zip(input.shape, paddings.tolist(), strict=True)):
        most = size - (mode == "REFLECT")
        require(max(pair) <= most, f"axis {axis} is padded by {pair}; {mode} allows up to {most}")
        if any(pair):
            picks = np.pad(np.arange(size), pair, "reflect" if mode == "REFLECT" else "symmetric")
            input = input.take(picks, axis)
    return input
