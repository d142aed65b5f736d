"""Rearranging sparse tensors. Each is its values' indices, the values, and the dense shape."""

from __future__ import annotations

import math

import numpy as np

from tflite_ext.core.tensor import Array
from tflite_ext.ops.tensorflow.base import from_result, tf_op
from tflite_ext.ops.tensorflow.checks import (
    axis_of,
    require,
    require_indices,
    require_rank,
    require_room,
    vector,
)
from tflite_ext.ops.tensorflow.text.ragged import places_in_rows, require_splits
from tflite_ext.ops.tensorflow.types import VALUES, Bool, Index, Int64


def require_sparse(indices: Array, values: Array | None, shape: Array) -> None:
    require_rank(indices, "indices", 2, 2)
    require(
        shape.shape == indices.shape[1:] and (values is None or values.shape == indices.shape[:1]),
        f"indices of shape {list(indices.shape)} need a value for each row, "
        "and a dense size for each column",
    )
    require((shape >= 0).all(), f"the dense shape is {shape.tolist()}; no size may be negative")


def _row_major(indices: Array) -> Array:
    return np.asarray(np.lexsort(indices.T[::-1]) if indices.size else np.arange(len(indices)))


def _strides(shape: list[int]) -> Array:
    require(math.prod(filter(None, shape)) < 2**63, f"the dense shape {shape} has too many values")
    return np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))], np.int64)


@tf_op("SparseReshape", ("int64",), from_result)
def sparse_reshape(
    input_indices: Array, input_shape: Array, new_shape: Array
) -> tuple[Array, Array]:
    """The indices in another dense shape, of which one size may be -1."""
    require_sparse(input_indices, None, input_shape)
    require_rank(new_shape, "new_shape", 1, 1)
    old, new = input_shape.tolist(), new_shape.tolist()
    problem = f"a tensor of shape {old} cannot have the shape {new}"
    known = math.prod(size for size in new if size != -1)
    require(min(new, default=0) >= -1 and new.count(-1) <= bool(known), problem)
    new = [math.prod(old) // known if size == -1 else size for size in new]
    require(
        math.prod(new) == math.prod(old) and (math.prod(old) or not input_indices.size), problem
    )
    require_room((len(input_indices), len(new)), 8, "its output")
    indices = (input_indices @ _strides(old))[:, None] // _strides(new)
    indices[:, 1:] %= np.array(new[1:], np.int64)
    return indices, np.array(new, np.int64)


@tf_op("SparseReorder", VALUES, lambda indices, values, shape: (indices.shape, values.shape))
def sparse_reorder(input_indices: Int64, input_values: Array, shape: Int64) -> tuple[Int64, Array]:
    """The same tensor, with its values in row-major order."""
    require_sparse(input_indices, input_values, shape)
    order = _row_major(input_indices)
    return input_indices[order], input_values[order]


@tf_op("SparseFillEmptyRows", VALUES, from_result)
def sparse_fill_empty_rows(
    indices: Int64, values: Array, dense_shape: Int64, default_value: Array
) -> tuple[Int64, Array, Bool, Int64]:
    """Gives each empty row the default. Also says which were empty, and where each value went."""
    require_sparse(indices, values, dense_shape)
    require(dense_shape.size, "dense_shape is empty")
    require_rank(default_value, "default_value", 0, 0)
    require_room((dense_shape[0], dense_shape.size), 8, "its output")
    require_indices(indices[:, 0], dense_shape[0], "a row")
    is_empty = np.ones(dense_shape[0], bool)
    is_empty[indices[:, 0]] = False
    added = np.zeros((is_empty.sum(), dense_shape.size), np.int64)
    added[:, 0] = np.flatnonzero(is_empty)
    joined = np.concatenate([indices, added])
    order = np.argsort(joined[:, 0], kind="stable")
    filled = np.concatenate([values, default_value.repeat(len(added))])
    return joined[order], filled[order], is_empty, np.argsort(order)[: len(values)]


@tf_op("SparseSlice", VALUES, from_result)
def sparse_slice(
    indices: Int64, values: Array, shape: Int64, start: Int64, size: Int64
) -> tuple[Int64, Array, Int64]:
    """The part that lies in a box."""
    require_sparse(indices, values, shape)
    require(start.shape == size.shape == shape.shape, "start and size must have a value an axis")
    require((start >= 0).all() and (size >= 0).all(), "start and size may not be negative")
    moved = indices - start
    is_inside = ((moved >= 0) & (moved < size)).all(axis=1)
    return moved[is_inside], values[is_inside], np.minimum(size, (shape - start).clip(0))


@tf_op("SparseConcat", VALUES, from_result)
def sparse_concat(
    indices: list[Int64], values: list[Array], shapes: list[Int64], *, concat_dim: int
) -> tuple[Int64, Array, Int64]:
    """Joins sparse tensors along an axis."""
    for each in zip(indices, values, shapes, strict=True):
        require_sparse(*each)
    axis = axis_of(concat_dim, shapes[0].size, "concat_dim")
    others = {(shape.size, *np.delete(shape, axis % max(shape.size, 1))) for shape in shapes}
    require(len(others) == 1, f"the dense shapes must agree on every axis but {axis}")
    *starts, total = np.cumsum([0, *(shape[axis] for shape in shapes)])
    joined, shape = np.concatenate(indices), shapes[0].copy()
    joined[:, axis] += np.repeat(starts, [len(each) for each in values])
    shape[axis], order = total, _row_major(joined)
    return joined[order], np.concatenate(values)[order], shape


@tf_op("SparseToDense", VALUES, lambda indices, shape, *_: vector(shape, "output_shape"))
def sparse_to_dense(
    sparse_indices: Index,
    output_shape: Index,
    sparse_values: Array,
    default_value: Array,
    *,
    validate_indices: bool = True,
) -> Array:
    """The dense tensor, with the default wherever there is no value."""
    require_rank(sparse_indices, "sparse_indices", 0, 2)
    require_rank(default_value, "default_value", 0, 0)
    indices = sparse_indices if sparse_indices.ndim == 2 else sparse_indices.reshape(-1, 1)
    require_sparse(indices, sparse_values if sparse_values.ndim else None, output_shape)
    require_indices(indices, output_shape.tolist(), "sparse_indices")
    places = indices @ _strides(output_shape.tolist())
    is_ordered = (np.diff(places) > 0).all()
    require(is_ordered or not validate_indices, "sparse_indices are out of order, or repeated")
    dense = default_value.repeat(math.prod(output_shape.tolist()))
    dense[places] = sparse_values
    return dense.reshape(output_shape)


@tf_op("RaggedTensorToSparse", VALUES, from_result, ignore=("RAGGED_RANK",))
def ragged_tensor_to_sparse(
    rt_nested_splits: list[Index], rt_dense_values: Array
) -> tuple[Int64, Array, Int64]:
    """The ragged tensor as a sparse one."""
    require_rank(rt_dense_values, "rt_dense_values", 1)
    count, *item = rt_dense_values.shape
    require_room((rt_dense_values.size, len(rt_nested_splits) + 1 + len(item)), 8, "its output")
    owners, *coordinates = np.indices(rt_dense_values.shape).reshape(rt_dense_values.ndim, -1)
    for splits in reversed(rt_nested_splits):
        require_splits(splits, count, "row splits")
        rows, places = places_in_rows(np.diff(splits))
        coordinates.insert(0, places[owners])
        item.insert(0, np.diff(splits).max(initial=0))
        owners, count = rows[owners], len(splits) - 1
    return np.stack([owners, *coordinates], 1), rt_dense_values.ravel(), np.array([count, *item])


@tf_op("Unique", VALUES, from_result, ignore=("out_idx",))
def unique(x: Array) -> tuple[Array, Index]:
    """The values in the order in which they first occur, and each one's place among those."""
    require_rank(x, "x", 1, 1)
    seen: dict[object, int] = {}
    places = [seen.setdefault(value, len(seen)) for value in x.tolist()]
    return np.array([*seen], x.dtype), np.array(places, np.int64)
