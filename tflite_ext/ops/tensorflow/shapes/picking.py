"""Picking values by index or by condition."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.tensorflow.base import from_result, tf_op
from tflite_ext.ops.tensorflow.checks import (
    axis_of,
    broadcast_together,
    require,
    require_indices,
    require_rank,
    require_room,
    scalar,
)
from tflite_ext.ops.tensorflow.types import INDICES, NUMERIC, VALUES, Bool, Index, Int64, Integer


def _gather_axes(rank: int, index_rank: int, axis: int, batch_dims: int) -> tuple[int, int]:
    """How many axes are shared with the indices, and the axis to pick from."""
    shared = batch_dims + index_rank if batch_dims < 0 else batch_dims
    along = axis_of(axis, rank)
    problem = f"batch_dims is {batch_dims}; it must fit the indices, and not exceed axis {along}"
    require(0 <= shared <= min(along, index_rank), problem)
    return shared, along


def _gather_shape(params: Tensor, indices: Tensor, axis: Tensor, *, batch_dims: int) -> Shape:
    shared, along = _gather_axes(params.ndim, indices.ndim, scalar(axis, "axis"), batch_dims)
    problem = f"shapes {list(params.shape)} and {list(indices.shape)} differ in the batch"
    require(params.shape[:shared] == indices.shape[:shared], problem)
    return (*params.shape[:along], *indices.shape[shared:], *params.shape[along + 1 :])


@tf_op("GatherV2", VALUES, _gather_shape)
def gather(
    params: Array, indices: Integer, axis: Index, *, batch_dims: int = 0, node: Node
) -> Array:
    """The slices at some indices along an axis."""
    shared, along = _gather_axes(params.ndim, indices.ndim, axis.item(), batch_dims)
    shape = node.outputs[0].shape
    if not math.prod(shape):
        return np.empty(shape, params.dtype)
    require_indices(indices, params.shape[along])
    batch, outer = math.prod(params.shape[:shared]), math.prod(params.shape[shared:along])
    slices = params.reshape(batch, outer, params.shape[along], -1)
    picked = slices[np.arange(batch)[:, None], :, indices.reshape(batch, -1)]
    return picked.swapaxes(1, 2).reshape(shape)


def flat_positions(indices: Array, shape: Shape) -> Array:
    """For each tuple along the last axis of `indices`, the number of the slice that it names."""
    sizes = shape[: indices.shape[-1]]
    require_indices(indices, sizes)
    strides = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    return np.asarray(indices.astype(np.intp) @ np.array(strides, np.intp)).ravel()


def slices_shape(indices: Tensor, shape: Shape) -> Shape:
    """The shape of the slices that tuples of indices name in a tensor of `shape`."""
    require_rank(indices, "indices", 1)
    depth = indices.shape[-1]
    require(depth <= len(shape), f"indices has {depth} entries for each place in {list(shape)}")
    return indices.shape[:-1] + shape[depth:]


@tf_op("GatherNd", VALUES, lambda params, indices: slices_shape(indices, params.shape))
def gather_nd(
    params: Array, indices: Integer, *, bad_indices_policy: Literal["", "DEFAULT", "ERROR"] = ""
) -> Array:
    """The slices at some tuples of indices."""
    depth = indices.shape[-1]
    require(params.size or not math.prod(indices.shape[:-1]), "params is empty")
    slices = params.reshape(math.prod(params.shape[:depth]), *params.shape[depth:])
    picked = slices.take(flat_positions(indices, params.shape), 0)
    return picked.reshape(indices.shape[:-1] + params.shape[depth:])


def _select_shape(condition: Tensor, t: Tensor, e: Tensor) -> Shape:
    shapes = [list(x.shape) for x in (condition, t, e)]
    fits = t.shape == e.shape and condition.shape in ((), t.shape[:1], t.shape)
    require(fits, f"the shapes {shapes} must agree, or the condition must choose whole rows")
    return t.shape


@tf_op("Select", VALUES, _select_shape)
def select(condition: Bool, t: Array, e: Array) -> Array:
    """t where the condition holds, and e elsewhere. A vector chooses whole rows."""
    return np.where(condition.reshape(condition.shape + (1,) * (t.ndim - condition.ndim)), t, e)


@tf_op("SelectV2", VALUES, broadcast_together)
def select_v2(condition: Bool, t: Array, e: Array) -> Array:
    """t where the condition holds, and e elsewhere, all three broadcast."""
    return np.where(condition, t, e)


@tf_op("Where", NUMERIC, from_result)
def where(input: Array) -> Int64:
    """The indices of the values that are not zero, one row for each."""
    require_room((np.count_nonzero(input), input.ndim), 8, "the output")
    return np.argwhere(input)


@tf_op("InvertPermutation", INDICES)
def invert_permutation(x: Array) -> Array:
    """Where each number is in a permutation."""
    require_rank(x, "x", 1, 1)
    places = np.argsort(x)
    require((x[places] == np.arange(x.size)).all(), f"x is no permutation of 0 to {x.size - 1}")
    return places
