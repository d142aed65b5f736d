"""StringNGrams."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tflite_ext.core.tensor import Array
from tflite_ext.ops.tensorflow.base import from_result, tf_op
from tflite_ext.ops.tensorflow.checks import require, require_rank
from tflite_ext.ops.tensorflow.text.ragged import require_splits
from tflite_ext.ops.tensorflow.text.support import TEXT, require_room_for_text, total_length
from tflite_ext.ops.tensorflow.types import Index

BYTES_PER_WORD = 8  # its place in a list, so that empty words count too


@tf_op("StringNGrams", TEXT, from_result)
def string_ngrams(
    data: Array,
    data_splits: Index,
    *,
    separator: bytes,
    ngram_widths: Sequence[int] = (),
    left_pad: bytes,
    right_pad: bytes,
    pad_width: int,
    preserve_short_sequences: bool,
) -> tuple[Array, Index]:
    """Every run of neighbouring words in each row, joined, and the splits of the new rows."""
    require(
        min(ngram_widths, default=1) > 0, f"ngram_widths is {ngram_widths}; none may be below 1"
    )
    require_rank(data, "data", 1, 1)
    if data_splits.size:
        require_splits(data_splits, len(data), "data_splits")
    if not data.size or not data_splits.size:
        return np.full(data.shape, b"", object), np.zeros_like(data_splits)
    length = 0

    def runs(words: list[bytes], width: int, pads: int) -> list[bytes]:
        nonlocal length
        count = max(0, len(words) + 2 * pads - width + 1)
        if not count:
            return []
        # No word lies in more runs than there are, nor in more than their width.
        length += min(count, width) * (total_length(words) + pads * len(left_pad + right_pad))
        length += count * width * (len(separator) + BYTES_PER_WORD)
        require_room_for_text(length)
        padded = [left_pad] * pads + words + [right_pad] * pads
        return [separator.join(padded[start : start + width]) for start in range(count)]

    ngrams: list[bytes] = []
    splits = [0]
    for start, end in pairwise(data_splits.tolist()):
        words = data[start:end].tolist()
        for width in ngram_widths:
            ngrams += runs(words, width, width - 1 if pad_width < 0 else min(pad_width, width - 1))
        if preserve_short_sequences and words and len(ngrams) == splits[-1]:
            require(pad_width >= 0, f"pad_width is {pad_width}, but there is no width to pad for")
            ngrams += runs(words, len(words) + 2 * pad_width, pad_width)
        splits.append(len(ngrams))
    return np.array(ngrams, object), np.array(splits)
