"""Ragged tensors: flat values, and partitions that divide them into rows of any length."""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Sized
from typing import Literal, TypeAlias

import numpy as np

from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.tensorflow.base import from_result, tf_op
from tflite_ext.ops.tensorflow.checks import (
    broadcast_shape,
    require,
    require_indices,
    require_rank,
    require_room,
)
from tflite_ext.ops.tensorflow.types import INDICES, VALUES, Index

Partition: TypeAlias = Literal["FIRST_DIM_SIZE", "VALUE_ROWIDS", "ROW_SPLITS"]


def require_splits(splits: Array, count: int, role: str) -> None:
    require_rank(splits, role, 1, 1)
    require(
        splits.size and splits[0] == 0 and splits[-1] == count and _ascends(splits),
        f"{role} must ascend from 0 to the number of values, {count}",
    )


def places_in_rows(lengths: Array) -> tuple[Array, Array]:
    """For each value of rows of these lengths, its row and its place in that row."""
    rows = np.repeat(np.arange(len(lengths)), lengths.astype(np.intp))
    return rows, _places(rows)


def sparse_rows(lengths: Array) -> tuple[Array, Array]:
    """The indices and the dense shape of the sparse matrix that has rows of these lengths."""
    indices = np.stack(places_in_rows(lengths), axis=1)
    return indices, np.array([len(lengths), lengths.max(initial=0)])


def splits_of(rows: Iterable[Sized]) -> Array:
    return np.cumsum([0, *map(len, rows)])


def _places(rows: Array) -> Array:
    return np.asarray(np.arange(len(rows)) - np.searchsorted(rows, rows))


def _ascends(x: Array) -> bool:
    return bool((x[1:] >= x[:-1]).all())


def _coordinates(
    count: int, partitions: list[Array], kinds: Sequence[Partition]
) -> tuple[list[Array], list[int]]:
    """Where each of `count` values lies in the dense tensor, and the sizes that hold them all."""
    require(
        len(kinds) == len(partitions),
        f"row_partition_types is {kinds}, but there are {len(partitions)} partition(s)",
    )
    rows_stated = None
    if kinds[0] == "FIRST_DIM_SIZE":
        require(partitions[0].size == 1, "the partition FIRST_DIM_SIZE must be one number")
        rows_stated, partitions, kinds = partitions[0].item(), partitions[1:], kinds[1:]
    counts_rows = rows_stated is not None or kinds[0] == "ROW_SPLITS"
    require(
        counts_rows and kinds and "FIRST_DIM_SIZE" not in kinds,
        "row_partition_types must start with ROW_SPLITS, or with FIRST_DIM_SIZE and a partition",
    )
    # From the innermost partition outwards, `owners` is each value's row in the present one.
    owners = np.arange(count)
    coordinates: list[Array] = []
    sizes: list[int] = []
    for level in reversed(range(len(kinds))):
        partition = partitions[level]
        if kinds[level] == "ROW_SPLITS":
            require_splits(partition, count, "row splits")
            rows, places = places_in_rows(np.diff(partition))
            count = len(partition) - 1
        else:
            require(
                partition.shape == (count,) and _ascends(partition),
                f"row ids must ascend, with one for each of the {count} values",
            )
            rows, places = partition, _places(partition)
            count = _items(partitions[level - 1], kinds[level - 1]) if level else rows_stated or 0
            require_indices(rows, count, "row ids")
        coordinates.insert(0, places[owners])
        sizes.insert(0, int(places.max(initial=-1)) + 1)
        owners = rows[owners]
    return [owners, *coordinates], [count if rows_stated is None else rows_stated, *sizes]


def _items(partition: Array, kind: Partition) -> int:
    """How many items the partition divides."""
    return int(partition.max(initial=0)) if kind == "ROW_SPLITS" else partition.size


def _stated_shape(
    shape: Tensor, values: Tensor, default_value: Tensor, partitions: list[Tensor]
) -> Shape:
    if shape.ndim != 1 or (shape.data < 0).any():
        return from_result()
    return tuple(shape.data.tolist())


@tf_op("RaggedTensorToTensor", VALUES, _stated_shape, ignore=("num_row_partition_tensors",))
def ragged_tensor_to_tensor(
    shape: Index,
    values: Array,
    default_value: Array,
    row_partition_tensors: list[Index],
    *,
    row_partition_types: Sequence[Partition],
) -> Array:
    """The rows, cut or padded to `shape`. A size of -1 fits the longest row."""
    require_rank(values, "values", 1)
    coordinates, sizes = _coordinates(len(values), row_partition_tensors, row_partition_types)
    item = values.shape[1:]
    fitting = [*sizes, *item]
    stated = [-1] * len(fitting) if shape.tolist() == -1 else shape.tolist()
    problem = f"shape is {shape.tolist()}, which does not suit a ragged tensor of up to {fitting}"
    require(np.shape(stated) == (len(fitting),) and min(stated) >= -1, problem)
    dense = [fit if size == -1 else size for size, fit in zip(stated, fitting, strict=True)]
    require(tuple(dense[len(sizes) :]) == item, problem)
    require(
        broadcast_shape(default_value.shape, item) == item,
        f"default_value has shape {list(default_value.shape)}; it must fit {list(item)}",
    )
    require_room(dense, values.itemsize, "its output")
    result = np.empty(dense, values.dtype)
    result[...] = default_value
    is_kept = np.all([at < size for at, size in zip(coordinates, dense, strict=False)], axis=0)
    result[*(at[is_kept] for at in coordinates)] = values[is_kept]
    return result


@tf_op("RaggedRange", ("float32", "float64", *INDICES), from_result)
def ragged_range(starts: Array, limits: Array, deltas: Array) -> tuple[Index, Array]:
    """A range for each row: the rows' splits, and their values. A scalar serves every row."""
    given = (starts, limits, deltas)
    shapes = {x.shape for x in given if x.ndim} or {(1,)}
    require(
        len(shapes) == len(min(shapes)) == 1,
        "starts, limits and deltas must be scalars, or vectors of one length",
    )
    starts, limits, deltas = (np.broadcast_to(x, min(shapes)) for x in given)
    require(deltas.all(), "deltas holds 0")
    lengths = _range_lengths(starts, limits, deltas)
    require_room((sum(lengths),), 8, "its output")
    rows, places = places_in_rows(np.array(lengths, np.intp))
    splits = np.cumsum([0, *lengths])
    if starts.dtype.kind != "f":
        return splits, starts[rows] + places.astype(starts.dtype) * deltas[rows]
    # TensorFlow adds the step again and again, so that its rounding accumulates.
    values = np.where(places == 0, starts[rows], deltas[rows])
    return splits, np.concatenate([row.cumsum() for row in np.split(values, splits[1:-1])])


def _range_lengths(starts: Array, limits: Array, deltas: Array) -> list[int]:
    if starts.dtype.kind == "f":
        steps = np.ceil((limits - starts) / deltas).clip(0)
        require(np.isfinite(steps).all(), "a range has no finite length")
    else:  # in Python's integers, which cannot overflow
        steps = -((starts.astype(object) - limits.astype(object)) // deltas.astype(object))
    return [max(0, int(count)) for count in steps]
