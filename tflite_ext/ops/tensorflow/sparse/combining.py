"""Combining the rows that a sparse tensor picks, as an embedding does, and crossing features."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array
from tflite_ext.ops.tensorflow.base import TensorFlowOp, from_result, tf_op
from tflite_ext.ops.tensorflow.checks import require, require_indices, require_rank, require_room
from tflite_ext.ops.tensorflow.sparse.arranging import require_sparse
from tflite_ext.ops.tensorflow.text.farmhash import MASK, fingerprint
from tflite_ext.ops.tensorflow.text.ragged import sparse_rows
from tflite_ext.ops.tensorflow.text.support import require_room_for_text, total_length
from tflite_ext.ops.tensorflow.types import FLOATS, INEXACT, REALS, Anything, Index, Int64, widened

Divisor = Callable[[Array], Array] | None
MIXING_FACTOR = 0xC6A4A7935BD1E995


def _combined(data: Array, picked: Array, ids: Array, count: int | None, by: Divisor) -> Array:
    """The sum of each segment of the picked rows, divided `by` a function of their number."""
    require_rank(data, "data", 1)
    require(ids.ndim == 1 and ids.shape == picked.shape, "segment_ids must have an id a row")
    require((np.diff(ids) >= 0).all(), "segment_ids must ascend")
    count = int(ids.max(initial=-1)) + 1 if count is None else count
    require_indices(ids, count, "segment_ids")
    require_indices(picked, len(data))
    require(count >= 0, f"num_segments is {count}; it may not be negative")
    require_room((max(count, len(picked)), *data.shape[1:]), data.itemsize)
    rows = widened(data[picked])
    sums = np.zeros((count, *data.shape[1:]), rows.dtype)
    segments, starts, sizes = np.unique(ids, return_index=True, return_counts=True)
    if len(rows):
        totals = np.add.reduceat(rows, starts)
        sums[segments] = (totals.T / by(sizes)).T if by else totals
    return sums


def sparse_segment_ops(
    name: str, types: Sequence[str], by: Divisor, what: str
) -> tuple[type[TensorFlowOp], type[TensorFlowOp]]:
    def combine(data: Array, indices: Index, segment_ids: Index) -> Array:
        return _combined(data, indices, segment_ids, None, by)

    def combine_into(data: Array, indices: Index, segment_ids: Index, num_segments: Index) -> Array:
        require_rank(num_segments, "num_segments", 0, 0)
        return _combined(data, indices, segment_ids, num_segments.item(), by)

    summary = f"For each segment, the {what} of the rows that its indices pick."
    declare = functools.partial(tf_op, summary=summary, ignore=("sparse_gradient",))
    return (
        declare(name, types, from_result)(combine),
        declare(f"{name}WithNumSegments", types, from_result)(combine_into),
    )


sums, counted_sums = sparse_segment_ops("SparseSegmentSum", REALS, None, "sum")
means, counted_means = sparse_segment_ops("SparseSegmentMean", FLOATS, np.asarray, "mean")
roots, counted_roots = sparse_segment_ops(
    "SparseSegmentSqrtN", FLOATS, np.sqrt, "sum, over the root of their number,"
)


@tf_op("SegmentSum", REALS, from_result)
def segment_sum(data: Array, segment_ids: Index) -> Array:
    """The sum of each run of rows with the same id."""
    require_rank(data, "data", 1)
    return _combined(data, np.arange(len(data)), segment_ids, None, None)


@tf_op("SparseTensorDenseMatMul", (*INEXACT, "int32"), from_result)
def sparse_tensor_dense_mat_mul(
    a_indices: Index,
    a_values: Array,
    a_shape: Int64,
    b: Array,
    *,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
) -> Array:
    """A sparse matrix times a dense one."""
    require_sparse(a_indices, a_values, a_shape)
    require(a_shape.size == b.ndim == 2, "both factors must be matrices")
    order = slice(None, None, -1 if adjoint_a else 1)
    (height, depth), (rows, columns) = a_shape[order].tolist(), a_indices.T[order]
    a_values, b = a_values.conj() if adjoint_a else a_values, b.conj().T if adjoint_b else b
    require(depth == len(b), f"a has {depth} columns, but b has {len(b)} rows")
    require_room((max(height, len(rows)), b.shape[1]), b.itemsize)
    require_indices(a_indices, a_shape.tolist(), "a_indices")
    terms = widened(a_values)[:, None] * b[columns]
    product = np.zeros((height, b.shape[1]), terms.dtype)
    np.add.at(product, rows, terms)
    return product


@tf_op(
    "SparseCross",
    ("int64", "string"),
    from_result,
    ignore=("sparse_types", "dense_types", "internal_type"),
)
def sparse_cross(
    inputs: list[Anything], *, hashed_output: bool, num_buckets: int, hash_key: int, node: Node
) -> tuple[Int64, Array, Int64]:
    """Every combination of one feature from each column, joined with _X_ or hashed."""
    columns = _columns(inputs, node.options.get("N"))
    counts = [math.prod(map(len, row)) for row in zip(*columns, strict=True)]
    require_room((sum(counts), 2), 8, "its output")
    join: Callable[[Sequence[Any]], Any] = b"_X_".join
    convert: Callable[[Any], Any] = _as_text
    if hashed_output:
        convert, buckets = _as_hash, num_buckets if num_buckets > 0 else 2**63 - 1
        join = lambda hashes: functools.reduce(_mixed, hashes, hash_key & MASK) % buckets  # noqa: E731
    rows = [[[*map(convert, cell)] for cell in row] for row in zip(*columns, strict=True)]
    if not hashed_output:
        lengths = (
            n * total_length(c) // len(c) for n, r in zip(counts, rows, strict=True) if n for c in r
        )
        require_room_for_text(sum(lengths))
    crosses = [join(each) for row in rows for each in itertools.product(*row)]
    indices, shape = sparse_rows(np.array(counts, np.int64))
    return indices, np.array(crosses, np.int64 if hashed_output else object), shape


def _columns(inputs: list[Array], count: object) -> list[list[list[Any]]]:
    """The features of each example, for each of the sparse columns and then the dense ones."""
    require(isinstance(count, int) and 0 <= 3 * count <= len(inputs), f"N is {count!r}")
    assert isinstance(count, int)
    columns = []
    for n in range(count):
        indices, values, shape = inputs[n : 3 * count : count]
        require_sparse(indices, values, shape)
        require(
            shape.size == 2 and indices.dtype == shape.dtype == np.int64, "a column is no matrix"
        )
        require_room([shape[0]], 8, "its batch")
        require_indices(indices[:, 0], shape[0], "a row")
        column: list[list[Any]] = [[] for _ in range(shape[0])]
        for row, value in zip(indices[:, 0].tolist(), values.tolist(), strict=True):
            column[row].append(value)
        columns.append(column)
    for dense in inputs[3 * count :]:
        require_rank(dense, "a dense input", 2, 2)
        columns.append(dense.tolist())
    require(all(x.dtype.kind in "iO" for x in inputs), "features must be integers or strings")
    require(len({*map(len, columns)}) == 1, "the columns differ in their number of examples")
    return columns


def _as_text(feature: bytes | int) -> bytes:
    return feature if isinstance(feature, bytes) else b"%d" % feature


def _as_hash(feature: bytes | int) -> int:
    return fingerprint(feature) if isinstance(feature, bytes) else feature & MASK


def _mixed(first: int, second: int) -> int:
    """The one fingerprint that TensorFlow makes of two."""

    def stirred(value: int) -> int:
        value = value * MIXING_FACTOR & MASK
        return value ^ value >> 47

    return stirred(stirred(first ^ MIXING_FACTOR ^ stirred(second) * MIXING_FACTOR))
