"""Joining tensors along an axis, and cutting one apart."""

from __future__ import annotations

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.tensorflow.base import tf_op
from tflite_ext.ops.tensorflow.checks import axis_of, require, scalar, vector
from tflite_ext.ops.tensorflow.types import VALUES, Index, Int32, Integer


def _with_size(shape: Shape, axis: int, *size: int) -> Shape:
    return (*shape[:axis], *size, *shape[axis + 1 :])


def _concat_shape(values: list[Tensor], axis: Tensor) -> Shape:
    first = values[0].shape
    along = axis_of(scalar(axis, "axis"), len(first))
    for x in values:
        fits = x.ndim == len(first) and _with_size(x.shape, along) == _with_size(first, along)
        require(fits, f"shapes {list(first)} and {list(x.shape)} cannot be joined on axis {along}")
    return _with_size(first, along, sum(x.shape[along] for x in values))


@tf_op("ConcatV2", VALUES, _concat_shape)
def concat(values: list[Array], axis: Index) -> Array:
    """The tensors joined along one of their axes."""
    return np.concatenate(values, axis.item())


def _pack_shape(values: list[Tensor], *, axis: int) -> Shape:
    first = values[0].shape
    for x in values:
        require(x.shape == first, f"shapes {list(first)} and {list(x.shape)} cannot be stacked")
    along = axis_of(axis, len(first) + 1)
    return (*first[:along], len(values), *first[along:])


@tf_op("Pack", VALUES, _pack_shape)
def pack(values: list[Array], *, axis: int = 0) -> Array:
    """The tensors stacked along a new axis."""
    return np.stack(values, axis)


def _unpack_shapes(value: Tensor, *, axis: int, node: Node) -> list[Shape]:
    along, count = axis_of(axis, value.ndim), len(node.outputs)
    require(value.shape[along] == count, f"axis {along} of {list(value.shape)} is not {count} long")
    return [_with_size(value.shape, along)] * count


@tf_op("Unpack", VALUES, _unpack_shapes, ignore=["num"])
def unpack(value: Array, *, axis: int = 0) -> list[Array]:
    """Each slice along an axis, as a tensor of its own."""
    return list(np.moveaxis(value, axis, 0))


def _split_shapes(split_dim: Tensor, value: Tensor, *, node: Node) -> list[Shape]:
    along, count = axis_of(scalar(split_dim, "split_dim"), value.ndim), len(node.outputs)
    size, rest = divmod(value.shape[along], count)
    require(not rest, f"axis {along} of {list(value.shape)} does not divide by {count}")
    return [_with_size(value.shape, along, size)] * count


@tf_op("Split", VALUES, _split_shapes, ignore=["num_split"])
def split(split_dim: Int32, value: Array, *, node: Node) -> list[Array]:
    """The tensor cut into equal parts along an axis."""
    return np.split(value, len(node.outputs), split_dim.item())


def _split_v_shapes(value: Tensor, size_splits: Tensor, split_dim: Tensor) -> list[Shape]:
    along = axis_of(scalar(split_dim, "split_dim"), value.ndim)
    sizes, total = vector(size_splits, "size_splits"), value.shape[along]
    problem = f"size_splits is {sizes}, which does not add up to {total}"
    if -1 in sizes:
        sizes[sizes.index(-1)] = total - (sum(sizes) + 1)
    require(sum(sizes) == total and min(sizes, default=0) >= 0, problem)
    return [_with_size(value.shape, along, size) for size in sizes]


@tf_op("SplitV", VALUES, _split_v_shapes, ignore=["num_split"])
def split_v(value: Array, size_splits: Integer, split_dim: Int32, *, node: Node) -> list[Array]:
    """The tensor cut along an axis into parts of given sizes, of which one may be -1."""
    along = split_dim.item()
    return np.split(value, np.cumsum([y.shape[along] for y in node.outputs[:-1]], dtype=int), along)
