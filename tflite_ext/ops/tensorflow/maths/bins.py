"""Sorting values into numbered bins: counts, segments and buckets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from tflite_ext.core.tensor import Array, DType, Shape, Tensor
from tflite_ext.ops.tensorflow.base import TensorFlowOp, tf_op
from tflite_ext.ops.tensorflow.checks import require, require_indices, require_rank, scalar
from tflite_ext.ops.tensorflow.text.ragged import require_splits
from tflite_ext.ops.tensorflow.types import NUMBERS, REALS, Index, Int32, Int64, limits_of


def _bincount_shape(arr: Tensor, size: Tensor, weights: Tensor) -> Shape:
    problem = f"weights has shape {list(weights.shape)}; it must be empty or {list(arr.shape)}"
    require(weights.size in (0, arr.size), problem)
    return (scalar(size, "size"),)


def _counted(
    values: Array, lengths: Array, size: int, weights: Array, is_binary: bool = False
) -> Array:
    """Each row's total for each value below `size`. The rows have these `lengths`."""
    require(not (values < 0).any(), "a value to count is negative")
    bins = np.zeros((len(lengths), size), bool if is_binary else weights.dtype)
    is_kept = values.ravel() < size
    rows = np.repeat(np.arange(len(lengths)), lengths.astype(np.intp))
    amounts = weights.ravel()[is_kept] if weights.size and not is_binary else 1
    np.add.at(bins, (rows[is_kept], values.ravel()[is_kept]), amounts)
    return bins


@tf_op("Bincount", NUMBERS, _bincount_shape)
def bincount(arr: Int32, size: Int32, weights: Array) -> Array:
    """How often each value below `size` occurs, or the sum of its weights."""
    return _counted(arr, np.array([arr.size]), size.item(), weights).ravel()


def _dense_bincount_shape(input: Tensor, size: Tensor, weights: Tensor) -> Shape:
    require_rank(input, "input", 0, 2)
    return input.shape[:-1] + _bincount_shape(input, size, weights)


@tf_op("DenseBincount", NUMBERS, _dense_bincount_shape)
def dense_bincount(
    input: Index, size: Index, weights: Array, *, binary_output: bool = False
) -> Array:
    """Bincount for each row. With `binary_output`, 1 for each value that occurs."""
    lengths = np.full(*np.atleast_2d(input).shape)
    bins = _counted(input, lengths, size.item(), weights, binary_output)
    return bins.reshape(*input.shape[:-1], size.item())


def _ragged_bincount_shape(splits: Tensor, values: Tensor, size: Tensor, weights: Tensor) -> Shape:
    return (max(splits.size - 1, 0), *_bincount_shape(values, size, weights))


@tf_op("RaggedBincount", NUMBERS, _ragged_bincount_shape)
def ragged_bincount(
    splits: Int64, values: Index, size: Index, weights: Array, *, binary_output: bool = False
) -> Array:
    """DenseBincount for rows of any length."""
    require_splits(splits, values.size, "splits")
    return _counted(values, np.diff(splits), size.item(), weights, binary_output)


def _segments_shape(data: Tensor, segment_ids: Tensor, num_segments: Tensor) -> Shape:
    problem = f"data has shape {list(data.shape)}; it must start with {list(segment_ids.shape)}"
    require(data.shape[: segment_ids.ndim] == segment_ids.shape, problem)
    return (scalar(num_segments, "num_segments"), *data.shape[segment_ids.ndim :])


def segment_op(
    name: str, function: np.ufunc, empty: Callable[[DType], Any], types: Sequence[str], what: str
) -> type[TensorFlowOp]:
    def fold(data: Array, segment_ids: Index, num_segments: Index) -> Array:
        shape = (num_segments.item(), *data.shape[segment_ids.ndim :])
        result = np.full(shape, empty(data.dtype), data.dtype)
        if data.size:
            is_kept = segment_ids >= 0
            require_indices(segment_ids[is_kept], shape[0], "segment_ids")
            function.at(result, segment_ids[is_kept], data[is_kept])
        return result

    summary = f"The {what} of each segment. Negative segments are dropped."
    return tf_op(name, types, _segments_shape, summary=summary)(fold)


segment_sum = segment_op("UnsortedSegmentSum", np.add, lambda _: 0, NUMBERS, "sum")
segment_prod = segment_op("UnsortedSegmentProd", np.multiply, lambda _: 1, NUMBERS, "product")
segment_max = segment_op(
    "UnsortedSegmentMax", np.maximum, lambda dtype: limits_of(dtype).min, REALS, "largest value"
)
segment_min = segment_op(
    "UnsortedSegmentMin", np.minimum, lambda dtype: limits_of(dtype).max, REALS, "smallest value"
)


@tf_op("Bucketize", ("float32", "float64", "int32", "int64"))
def bucketize(input: Array, *, boundaries: Sequence[float] = ()) -> Int32:
    """How many boundaries are at or below each value."""
    require(list(boundaries) == sorted(boundaries), "boundaries must be in rising order")
    values = input if input.dtype.kind == "f" else input.astype(np.float32)
    return np.asarray(np.searchsorted(np.array(boundaries, np.float32), values, "right"))


def _search_shape(sorted_inputs: Tensor, values: Tensor) -> Shape:
    require_rank(sorted_inputs, "sorted_inputs", 2, 2)
    require_rank(values, "values", 2, 2)
    require(sorted_inputs.shape[0] == values.shape[0], "the inputs differ in their number of rows")
    return values.shape


def search_op(name: str, side: Literal["left", "right"]) -> type[TensorFlowOp]:
    def search(sorted_inputs: Array, values: Array) -> Index:
        rows = zip(sorted_inputs, values, strict=True)
        return np.array([row.searchsorted(x, side) for row, x in rows]).reshape(values.shape)

    summary = f"Where each value fits in its sorted row, to the {side} of any equal ones."
    return tf_op(name, REALS, _search_shape, summary=summary)(search)


lower_bound = search_op("LowerBound", "left")
upper_bound = search_op("UpperBound", "right")
