"""Between UTF-8 and code points, which is how TensorFlow splits text into characters."""

from __future__ import annotations

import sys
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np

from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.tensorflow.base import from_result, tf_op
from tflite_ext.ops.tensorflow.checks import require, require_rank, require_room
from tflite_ext.ops.tensorflow.text.ragged import require_splits, splits_of
from tflite_ext.ops.tensorflow.text.support import TEXT, total_length
from tflite_ext.ops.tensorflow.types import Index, Int32

Errors: TypeAlias = Literal["strict", "replace", "ignore"]

REPLACEMENT = "\N{REPLACEMENT CHARACTER}"
MALFORMED = -1
LAST_CONTROL_CHARACTER = 0x1F


def _code_points(text: bytes) -> list[int]:
    """Python marks a malformed sequence with REPLACEMENT, so real ones are set aside first."""
    points: list[int] = []
    for piece in text.split(REPLACEMENT.encode()):
        points += [
            MALFORMED if c == REPLACEMENT else ord(c) for c in piece.decode(errors="replace")
        ]
        points.append(ord(REPLACEMENT))
    return points[:-1]


def _is_character(points: Array) -> Array:
    is_surrogate = (points >= 0xD800) & (points <= 0xDFFF)
    is_noncharacter = ((points >= 0xFDD0) & (points <= 0xFDEF)) | (points & 0xFFFE == 0xFFFE)
    return np.asarray((points >= 0) & (points <= sys.maxunicode) & ~is_surrogate & ~is_noncharacter)


def _mended(
    splits: Array, points: Array, is_bad: Array, errors: Errors, replacement_char: int
) -> tuple[Array, Array]:
    """The rows with their bad code points dropped or replaced."""
    require(
        _is_character(np.array(replacement_char)),
        f"replacement_char is {replacement_char}, which is no Unicode character",
    )
    if errors == "ignore":
        return splits - np.searchsorted(np.flatnonzero(is_bad), splits), points[~is_bad]
    return splits, np.where(is_bad, replacement_char, points)


@tf_op("UnicodeDecode", TEXT, from_result)
def unicode_decode(
    input: Array,
    *,
    input_encoding: Literal["UTF-8", "utf-8", "UTF8", "utf8"],
    errors: Errors = "replace",
    replacement_char: int = ord(REPLACEMENT),
    replace_control_characters: bool = False,
) -> tuple[Index, Int32]:
    """The code points of each string: the rows' splits, and their values."""
    texts = input.ravel().tolist()
    require_room([total_length(texts)], 8)
    rows = [np.array(_code_points(text), np.int32) for text in texts]
    points = np.concatenate([np.empty(0, np.int32), *rows])
    require(errors != "strict" or MALFORMED not in points, "input is not valid UTF-8")
    is_bad = points <= (LAST_CONTROL_CHARACTER if replace_control_characters else MALFORMED)
    return _mended(splits_of(rows), points, is_bad, errors, replacement_char)


def _encoded_shape(input_values: Tensor, input_splits: Tensor) -> Shape:
    require_rank(input_values, "input_values", 1, 1)
    return (max(input_splits.size - 1, 0),)


@tf_op("UnicodeEncode", TEXT, _encoded_shape)
def unicode_encode(
    input_values: Int32,
    input_splits: Index,
    *,
    output_encoding: Literal["UTF-8"],
    errors: Errors = "replace",
    replacement_char: int = ord(REPLACEMENT),
) -> Array:
    """A string for each row of code points."""
    require_splits(input_splits, input_values.size, "input_splits")
    is_bad = ~_is_character(input_values)
    if errors == "ignore":  # TensorFlow then drops only what UTF-16 cannot hold
        is_bad = (input_values < 0) | (input_values > sys.maxunicode)
    require(errors != "strict" or not is_bad.any(), "input_values holds what is no character")
    splits, points = _mended(input_splits, input_values, is_bad, errors, replacement_char)
    text = points.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")
    rows = (text[start:end] for start, end in pairwise(splits.tolist()))
    return np.array([_with_surrogates_paired(row).encode() for row in rows], object)


def _with_surrogates_paired(text: str) -> str:
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
