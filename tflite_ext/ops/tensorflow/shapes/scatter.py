"""Writing slices to the places that tuples of indices name."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.tensorflow.base import TensorFlowOp, tf_op
from tflite_ext.ops.tensorflow.checks import require, require_indices, require_rank, vector
from tflite_ext.ops.tensorflow.shapes.picking import flat_positions, slices_shape
from tflite_ext.ops.tensorflow.types import NUMBERS, NUMERIC, REALS, VALUES, Int32, Integer, zero_of

Write: TypeAlias = Callable[[Array, Array, Array], None]
Policy: TypeAlias = Literal["", "DEFAULT", "ERROR", "IGNORE"]


def _target_shape(shape: Shape, indices: Tensor, updates: Tensor) -> Shape:
    require(shape, "the target must have at least one axis")
    require_rank(indices, "indices", 1)
    tuples = Tensor((indices.size, 1)) if indices.ndim == 1 else indices
    wanted = slices_shape(tuples, shape)
    is_empty = not indices.size and not updates.size
    problem = f"updates has shape {list(updates.shape)}; it must be {list(wanted)}"
    require(updates.shape == wanted or is_empty, problem)
    return shape


def _scattered(target: Array, indices: Array, updates: Array, write: Write, policy: str) -> Array:
    """`target` itself, once it is written to."""
    if not updates.size and not indices.size:
        return target
    require(target.size, "there are updates for a tensor that is empty")
    indices = indices[:, None] if indices.ndim == 1 else indices
    *outer, depth = indices.shape
    inner = math.prod(target.shape[depth:])
    indices = indices.reshape(math.prod(outer), depth)
    updates = updates.reshape(len(indices), inner)
    if policy == "IGNORE":
        is_inside = ((indices >= 0) & (indices < target.shape[:depth])).all(-1)
        indices, updates = indices[is_inside], updates[is_inside]
    positions = flat_positions(indices, target.shape)
    # NumPy's `at` is fast only along one axis.
    write(
        target.reshape(-1), (positions[:, None] * inner + np.arange(inner)).ravel(), updates.ravel()
    )
    return target


def _scatter_nd_shape(indices: Tensor, updates: Tensor, shape: Tensor) -> Shape:
    return _target_shape(tuple(vector(shape, "shape")), indices, updates)


@tf_op("ScatterNd", NUMERIC, _scatter_nd_shape)
def scatter_nd(
    indices: Integer, updates: Array, shape: Integer, *, bad_indices_policy: Policy = ""
) -> Array:
    """Zeros of `shape`, with each update added at its indices."""
    zeros = np.zeros(shape.tolist(), updates.dtype)
    return _scattered(zeros, indices, updates, np.add.at, bad_indices_policy)


def scatter_op(name: str, write: Write, types: Sequence[str], what: str) -> type[TensorFlowOp]:
    def scatter(
        tensor: Array, indices: Integer, updates: Array, *, bad_indices_policy: Policy = ""
    ) -> Array:
        return _scattered(tensor.copy(), indices, updates, write, bad_indices_policy)

    def shape(tensor: Tensor, indices: Tensor, updates: Tensor) -> Shape:
        return _target_shape(tensor.shape, indices, updates)

    return tf_op(name, types, shape, summary=f"The tensor, with {what} at some indices.")(scatter)


update = scatter_op("TensorScatterUpdate", np.ndarray.__setitem__, VALUES, "new slices")
add = scatter_op("TensorScatterAdd", np.add.at, NUMERIC, "updates added")
sub = scatter_op("TensorScatterSub", np.subtract.at, NUMBERS, "updates subtracted")
max_ = scatter_op("TensorScatterMax", np.maximum.at, REALS, "the larger of it and an update")
min_ = scatter_op("TensorScatterMin", np.minimum.at, REALS, "the smaller of it and an update")


def _stitched_shape(indices: list[Tensor], data: list[Tensor]) -> Shape:
    inner = data[0].shape[indices[0].ndim :]
    for places, values in zip(indices, data, strict=True):
        problem = f"data has shape {list(values.shape)}; it must be {[*places.shape, *inner]}"
        require(values.shape == places.shape + inner, problem)
    return (1 + max(int(places.data.max(initial=-1)) for places in indices), *inner)


@tf_op("DynamicStitch", VALUES, _stitched_shape)
def dynamic_stitch(indices: list[Int32], data: list[Array], *, node: Node) -> Array:
    """One tensor, with each row of the data at its index. Later rows win."""
    merged = np.full(node.outputs[0].shape, zero_of(data[0].dtype))
    for places, values in zip(indices, data, strict=True):
        require_indices(places, len(merged))
        merged[places.ravel()] = values.reshape(places.size, *merged.shape[1:])
    return merged
