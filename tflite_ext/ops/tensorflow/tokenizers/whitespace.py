"""Splitting text at white space."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array
from tflite_ext.ops.tensorflow.base import from_result, tf_op
from tflite_ext.ops.tensorflow.checks import require, require_rank, require_room
from tflite_ext.ops.tensorflow.text.ragged import splits_of
from tflite_ext.ops.tensorflow.text.support import TEXT
from tflite_ext.ops.tensorflow.tokenizers.vocabulary import characters, fields_of, is_space
from tflite_ext.ops.tensorflow.types import Anything, Int32, Int64


def _words(text: bytes, is_gap: Callable[[str], bool]) -> list[tuple[bytes, int, int]]:
    runs = itertools.groupby(characters(text), lambda each: is_gap(each[0]))
    spans = ((word[0][1], word[-1][2]) for gap, run in runs if not gap and (word := [*run]))
    return [(text[start:end], start, end) for start, end in spans]


@tf_op("TFText>WhitespaceTokenizeWithOffsetsV2", TEXT, from_result)
def whitespace_tokenize(
    input_values: Array, input_config: Array
) -> tuple[Array, Int64, Int32, Int32]:
    """Each string's words and their offsets. The configuration has a bit for each character."""
    require_rank(input_values, "input_values", 1, 1)
    require_rank(input_config, "input_config", 0, 0)
    bits = int.from_bytes(input_config.item(), "little")
    rows = [_words(text, lambda c: bool(bits >> ord(c) & 1)) for text in input_values.tolist()]
    words, starts, ends = fields_of(rows, object, np.int32, np.int32)
    return words, splits_of(rows), starts, ends


@tf_op("tftext:WhitespaceTokenizer", TEXT, from_result)
def whitespace_tokenizer(input: Array, *, node: Node) -> list[Anything]:
    """Each string's words: padded along a new axis, or with more outputs as a ragged tensor."""
    # tflite-support stops at the first byte that is not UTF-8.
    texts = (text.decode(errors="replace").partition("\ufffd")[0].encode() for text in input.flat)
    rows = [_words(text, _is_space_or_mark) for text in texts]
    (words,), splits = fields_of(rows, object), splits_of(rows)
    if len(node.outputs) > 1:
        require(
            len(node.outputs) == input.ndim + 1, "it needs row splits for each axis of its input"
        )
        counts = (math.prod(input.shape[:axis]) for axis in range(1, input.ndim))
        outer = (np.arange(n + 1) * size for n, size in zip(counts, input.shape[1:], strict=True))
        return [words, *outer, splits]
    longest = max(map(len, rows), default=0)
    require_room((input.size, longest), 8, "its output")
    padded = np.full((input.size, longest), b"", object)
    padded[np.arange(longest) < np.diff(splits)[:, None]] = words
    return [padded.reshape(*input.shape, longest)]


def _is_space_or_mark(character: str) -> bool:
    return is_space(character) or character == "\N{ZERO WIDTH NO-BREAK SPACE}"
