"""Ops that change, join, split or hash strings."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.tensorflow.base import from_result, tf_op
from tflite_ext.ops.tensorflow.checks import (
    reduced_axes,
    reduced_shape,
    reduction_shape,
    require,
    require_rank,
    require_room,
)
from tflite_ext.ops.tensorflow.text.farmhash import fingerprint
from tflite_ext.ops.tensorflow.text.ragged import sparse_rows
from tflite_ext.ops.tensorflow.text.support import TEXT, mapped, require_room_for_text, total_length
from tflite_ext.ops.tensorflow.types import Int32, Int64

CONTINUATION_BYTES = bytes(range(0x80, 0xC0))  # in UTF-8, all but the first of a character


@tf_op("StringLower", TEXT)
def string_lower(input: Array, *, encoding: Literal["", "utf-8"] = "") -> Array:
    """Lower case: of ASCII letters alone, unless the encoding is UTF-8."""
    if encoding:
        return mapped(lambda text: text.decode(errors="replace").lower().encode(), input)
    return mapped(bytes.lower, input)


@tf_op("StringUpper", TEXT)
def string_upper(input: Array, *, encoding: Literal["", "utf-8"] = "") -> Array:
    """Upper case: of ASCII letters alone, unless the encoding is UTF-8."""
    if encoding:
        return mapped(lambda text: text.decode(errors="replace").upper().encode(), input)
    return mapped(bytes.upper, input)


@tf_op("StringLength", TEXT)
def string_length(input: Array, *, unit: Literal["BYTE", "UTF8_CHAR"] = "BYTE") -> Int32:
    """Each string's length, in bytes or in characters."""
    uncounted = b"" if unit == "BYTE" else CONTINUATION_BYTES
    return mapped(lambda text: len(text.translate(None, uncounted)), input, np.int32)


@tf_op("StringStrip", TEXT)
def string_strip(input: Array) -> Array:
    """Each string without the ASCII white space at its ends."""
    return mapped(bytes.strip, input)


def _joined_shape(inputs: list[Tensor]) -> Shape:
    shapes = {x.shape for x in inputs if x.ndim}
    listed = " and ".join(str(list(shape)) for shape in sorted(shapes))
    require(len(shapes) < 2, f"its inputs have shapes {listed}; all but scalars must agree")
    return max(shapes, default=())


@tf_op("StringJoin", TEXT, _joined_shape)
def string_join(inputs: list[Array], *, separator: bytes = b"") -> Array:
    """Joins the inputs' strings, place by place. A scalar takes part in every place."""
    spread = np.broadcast_arrays(*inputs)
    parts = [x.ravel().tolist() for x in spread]
    separators = spread[0].size * (len(parts) - 1) * len(separator)
    require_room_for_text(sum(map(total_length, parts)) + separators)
    joined = [separator.join(row) for row in zip(*parts, strict=True)]
    return np.array(joined, object).reshape(spread[0].shape)


@tf_op("ReduceJoin", TEXT, reduction_shape)
def reduce_join(
    inputs: Array, reduction_indices: Int32, *, keep_dims: bool = False, separator: bytes = b""
) -> Array:
    """Joins the strings along some axes, the first of them innermost."""
    axes = reduced_axes(reduction_indices, inputs.ndim)
    shape = reduced_shape(inputs, axes, keep_dims)
    count, length = math.prod(shape), math.prod(inputs.shape[axis] for axis in axes)
    rows = np.moveaxis(inputs, axes, range(-1, -1 - len(axes), -1)).reshape(count, length)
    require_room_for_text(total_length(rows.flat) + count * (length - 1) * len(separator))
    return np.array([separator.join(row) for row in rows.tolist()], object).reshape(shape)


@tf_op("StringSplitV2", TEXT, from_result)
def string_split_v2(input: Array, sep: Array, *, maxsplit: int = -1) -> tuple[Int64, Array, Int64]:
    """Each string's words, as a sparse tensor. An empty `sep` stands for any white space."""
    require_rank(input, "input", 1, 1)
    require_rank(sep, "sep", 0, 0)
    rows = [_split(text, sep.item(), maxsplit) for text in input.tolist()]
    lengths = np.array([len(row) for row in rows], np.intp)
    require_room((int(lengths.sum()), 2), 8, "its indices")
    words = np.array([word for row in rows for word in row], object)
    indices, shape = sparse_rows(lengths)
    return indices, words, shape


def _split(text: bytes, separator: bytes, maxsplit: int) -> list[bytes]:
    if maxsplit == 0:
        return [text]
    words = text.split(separator or None, max(min(maxsplit, len(text) + 1), -1))
    # After the last allowed split TensorFlow keeps the rest, even if it is empty.
    return [*words, b""] if not separator and len(words) == maxsplit else words


def _buckets_shape(input: Tensor, *, num_buckets: int) -> Shape:
    require(num_buckets > 0, f"num_buckets is {num_buckets}; it must be at least 1")
    return input.shape


@tf_op("StringToHashBucketFast", TEXT, _buckets_shape)
def string_to_hash_bucket_fast(input: Array, *, num_buckets: int) -> Int64:
    """Each string's FarmHash fingerprint, modulo the number of buckets."""
    return mapped(lambda text: fingerprint(text) % num_buckets, input, np.int64)
