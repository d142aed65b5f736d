"""Making tensors from a few numbers: ranges, fills and one-hot rows."""

from __future__ import annotations

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.tensorflow.base import tf_op
from tflite_ext.ops.tensorflow.checks import (
    axis_of,
    broadcast_shape,
    require,
    require_rank,
    scalar,
    vector,
)
from tflite_ext.ops.tensorflow.types import FLOATS, INDICES, NUMERIC, VALUES, Index, Int32, Integer


def _require_scalars(**tensors: Tensor) -> None:
    for role, x in tensors.items():
        require(x.shape in ((), (1,)), f"{role} has shape {list(x.shape)}; it must be a scalar")


def _range_shape(start: Tensor, limit: Tensor, delta: Tensor) -> Shape:
    _require_scalars(start=start, limit=limit, delta=delta)
    first, end, step = (x.data.ravel()[0] for x in (start, limit, delta))
    problem = f"steps of {step} do not lead from {first} to {end}"
    require(step != 0 and (first <= end if step > 0 else first >= end), problem)
    if start.dtype.kind != "f":
        return (-((int(first) - int(end)) // int(step)),)
    with np.errstate(all="ignore"):
        count = np.ceil(np.abs((end - first) / step))
    require(np.isfinite(count), problem)
    return (int(count),)


@tf_op("Range", FLOATS + INDICES, _range_shape)
def range_(start: Array, limit: Array, delta: Array, *, node: Node) -> Array:
    """The numbers from `start` up to `limit`, in steps of `delta`."""
    return np.asarray(start + np.arange(node.outputs[0].size).astype(start.dtype) * delta)


def _fill_shape(dims: Tensor, value: Tensor) -> Shape:
    _require_scalars(value=value)
    require_rank(dims, "dims", 0, 1)
    return tuple(dims.data.ravel().tolist())


@tf_op("Fill", VALUES, _fill_shape)
def fill(dims: Index, value: Array) -> Array:
    """A tensor of shape `dims`, with one value throughout."""
    return value.reshape(())


@tf_op("OnesLike", NUMERIC)
def ones_like(x: Array) -> Array:
    """Ones, in the input's shape and type."""
    return np.ones((), x.dtype)


def _one_hot_shape(
    indices: Tensor, depth: Tensor, on_value: Tensor, off_value: Tensor, *, axis: int
) -> Shape:
    require_rank(on_value, "on_value", 0, 0)
    require_rank(off_value, "off_value", 0, 0)
    require(axis >= -1, f"axis is {axis}; it must be at least -1")
    at = axis_of(axis, indices.ndim + 1)
    return (*indices.shape[:at], scalar(depth, "depth"), *indices.shape[at:])


@tf_op("OneHot", VALUES, _one_hot_shape)
def one_hot(
    indices: Integer, depth: Int32, on_value: Array, off_value: Array, *, axis: int = -1
) -> Array:
    """A new axis of `depth`, with `on_value` at each index and `off_value` elsewhere."""
    is_on = indices[..., None] == np.arange(depth.item(), dtype=np.int32)
    return np.where(np.moveaxis(is_on, -1, axis), on_value, off_value)


def _broadcast_args_shape(s0: Tensor, s1: Tensor) -> Shape:
    require_rank(s0, "s0", 1, 1)
    require_rank(s1, "s1", 1, 1)
    return (max(s0.size, s1.size),)


@tf_op("BroadcastArgs", INDICES, _broadcast_args_shape)
def broadcast_args(s0: Array, s1: Array) -> Array:
    """The shape to which two shapes broadcast."""
    return np.array(broadcast_shape(s0.tolist(), s1.tolist()), s0.dtype)


def _broadcast_to_shape(input: Tensor, shape: Tensor) -> Shape:
    sizes = tuple(vector(shape, "shape"))
    problem = f"shape {list(input.shape)} does not broadcast to {list(sizes)}"
    require(broadcast_shape(input.shape, sizes) == sizes, problem)
    return sizes


@tf_op("BroadcastTo", VALUES, _broadcast_to_shape)
def broadcast_to(input: Array, shape: Index) -> Array:
    """The input, repeated to fill `shape`."""
    return input
