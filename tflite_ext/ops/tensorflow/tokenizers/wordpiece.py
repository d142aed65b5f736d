"""WordPiece, as BERT uses it: each word is cut into the longest pieces that a vocabulary has."""

from __future__ import annotations

import string
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from tflite_ext.core import flatbuffer as fb
from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array
from tflite_ext.ops.tensorflow.base import from_result, tf_op
from tflite_ext.ops.tensorflow.checks import require, require_rank
from tflite_ext.ops.tensorflow.resources import Handle
from tflite_ext.ops.tensorflow.tables.lookup import table_of
from tflite_ext.ops.tensorflow.text.ragged import splits_of
from tflite_ext.ops.tensorflow.text.support import TEXT
from tflite_ext.ops.tensorflow.tokenizers.vocabulary import (
    Bytes,
    characters,
    config_of,
    fields_of,
    is_space,
    longest_prefix,
    rows_of,
)
from tflite_ext.ops.tensorflow.types import Int32, Int64

Piece: TypeAlias = tuple[bytes, int, int, int]
"""Its text, its id, its first byte and its end."""

CJK_BLOCKS = (
    *((0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF)),
    *((0x20000, 0x2A6DF), (0x2A700, 0x2CEAF), (0x2F800, 0x2FA1F)),
)
IS_REPLACED = 1 << 30


@dataclass(eq=False, repr=False)
class Config(fb.Table):
    """TensorFlow Text's vocabulary. Its failure links only save time, and are not needed here."""

    trie: Array | None = fb.array("<u4")
    failure_links: Array | None = fb.array("<u8")
    failure_pops: Array | None = fb.array("<i4")
    suffix_root: int = fb.scalar("I")
    max_bytes_per_word: int = fb.scalar("i")
    suffix_indicator: str = fb.string()
    unknown_token: str = fb.string()
    unknown_id: int = fb.scalar("i")
    suffix_indicator_pieces: Array | None = fb.array("<i4")
    punctuation_link: int = fb.scalar("I")
    splits_words: int = fb.scalar("B")
    can_detokenize: int = fb.scalar("B")
    pieces: tuple[bytes, ...] = fb.strings()
    is_suffix: Array | None = fb.array("u1")


@dataclass(eq=False, repr=False)
class Normalizer(fb.Table):
    """What each character is replaced by."""

    lowers_case: int = fb.scalar("B")
    trie: Array | None = fb.array("<u4")
    for_nul: int = fb.scalar("i")
    replacements: Array | None = fb.array("u1")


@tf_op("FastWordpieceTokenizeWithOffsets", TEXT, from_result)
def fast_wordpiece_tokenize(
    input_values: Array, wp_model: Bytes, *, node: Node
) -> tuple[Array, Int64, Int64, Int64, Int64]:
    """Each string's pieces, their ids, the rows' splits, and the pieces' offsets."""
    require_rank(input_values, "input_values", 1, 1)
    config, rows = config_of(node, 1, Config), []
    for text in input_values.tolist():
        spans = _word_spans(text) if config.splits_words else [(0, len(text))]
        rows.append([piece for a, b in spans for piece in _pieces(text[a:b], a, config)])
    pieces, ids, starts, ends = fields_of(rows, object, np.int64, np.int64, np.int64)
    return pieces, ids, splits_of(rows), starts, ends


def _word_spans(text: bytes) -> Iterator[tuple[int, int]]:
    """Punctuation marks and Chinese characters are words of their own."""
    first = 0
    for character, start, end in characters(text):
        if (is_gap := is_space(character)) or _stands_alone(character):
            yield first, start
            yield start, start if is_gap else end
            first = end
    yield first, len(text)


def _stands_alone(character: str) -> bool:
    if character.isascii():
        return character in string.punctuation
    is_chinese = any(first <= ord(character) <= last for first, last in CJK_BLOCKS)
    return is_chinese or unicodedata.category(character).startswith("P")


def _pieces(word: bytes, offset: int, config: Config) -> list[Piece]:
    unknown, indicator = config.unknown_token.encode(), config.suffix_indicator.encode()
    pieces, start = [], 0
    while start < len(word):
        is_short = len(word) <= config.max_bytes_per_word
        match = is_short and longest_prefix(config.trie, word, start, start and config.suffix_root)
        if not match:
            return [(unknown, config.unknown_id, offset, offset + len(word))]
        end, number = match[0], match[1] >> 8 & (2**22 - 1)
        text = unknown if number == config.unknown_id else word[start:end]
        pieces.append((indicator * bool(start) + text, number, offset + start, offset + end))
        start = end
    return pieces


@tf_op("TFText>FastWordpieceDetokenize", TEXT, from_result)
def fast_wordpiece_detokenize(
    input_values: Int32, input_row_splits: Int64, wp_model: Bytes, *, node: Node
) -> Array:
    """The text of each row of ids."""
    config = config_of(node, 2, Config)
    problem = "its vocabulary was built without support_detokenization"
    require(config.can_detokenize and config.is_suffix is not None, problem)
    assert config.is_suffix is not None
    size, texts = min(len(config.pieces), len(config.is_suffix)), []
    for row in rows_of(input_values, input_row_splits, size):
        joints = [b"" if config.is_suffix[number] else b" " for number in row]
        joints[:1] = [b"" if joint else config.suffix_indicator.encode() for joint in joints[:1]]
        texts.append(b"".join(a + config.pieces[n] for a, n in zip(joints, row, strict=True)))
    return np.array(texts, object)


@tf_op("FastBertNormalize", TEXT, from_result)
def fast_bert_normalize(
    input_values: Array, model: Bytes, *, get_offsets: bool = False, node: Node
) -> tuple[Array, Int64, Int64]:
    """BERT's cleaning and case folding, and if asked where each byte came from."""
    require_rank(input_values, "input_values", 1, 1)
    normalizer, texts, rows = config_of(node, 1, Normalizer), [], []
    for text in input_values.tolist():
        parts = [_normalized(text[a:b], a, normalizer) for _, a, b in characters(text)]
        texts.append(b"".join(part for part, _ in parts))
        rows.append([(n,) for _, places in parts for n in places] + [(len(text),)])
    rows = rows if get_offsets else [[] for _ in rows]
    return np.array(texts, object), fields_of(rows, np.int64)[0], splits_of(rows)


def _normalized(character: bytes, start: int, normalizer: Normalizer) -> tuple[bytes, list[int]]:
    _, code = longest_prefix(normalizer.trie, character, 0) or (0, 0)
    code = normalizer.for_nul if character == b"\0" else code
    if not code & IS_REPLACED or normalizer.replacements is None:
        return character, [*range(start, start + len(character))]
    first, length = divmod(code & (IS_REPLACED - 1), 64)
    return normalizer.replacements[first : first + length].tobytes(), [start] * length


@tf_op("WordpieceTokenizeWithOffsets", TEXT, from_result)
def wordpiece_tokenize(
    input_values: Array,
    vocab_lookup_table: Handle,
    *,
    suffix_indicator: bytes,
    max_bytes_per_word: int,
    use_unknown_token: bool,
    unknown_token: bytes,
    max_chars_per_token: int = 0,
    split_unknown_characters: bool = False,
    output_row_partition_type: Literal["row_lengths", "row_splits"] = "row_lengths",
    node: Node,
) -> tuple[Array, Int64, Int64, Int64]:
    """Each word's pieces from a hash table, the rows' partition, and the pieces' offsets."""
    require_rank(input_values, "input_values", 1, 1)
    vocabulary = table_of(node, vocab_lookup_table).entries

    def or_unknown(text: bytes) -> bytes:
        return unknown_token if use_unknown_token else text

    def pieces(word: bytes) -> list[tuple[bytes, int, int]]:
        if len(word) > max_bytes_per_word:
            return [(or_unknown(word), 0, len(or_unknown(word)))]
        ends, found, start = [end for _, _, end in characters(word)], [], 0
        while ends:
            indicator = suffix_indicator * bool(start)
            reach = ends[:max_chars_per_token] if max_chars_per_token > 0 else ends
            known = (n for n in reach[::-1] if vocabulary.get(indicator + word[start:n], -1) != -1)
            if (end := next(known, None)) is not None:
                found.append((indicator + word[start:end], start, end))
            elif split_unknown_characters:
                found.append((indicator + or_unknown(word[start : ends[0]]), start, ends[0]))
            else:
                return [(or_unknown(word), 0, len(word))]
            start = found[-1][2]
            ends = ends[ends.index(start) + 1 :]
        return found

    rows = [*map(pieces, input_values.tolist())]
    (texts, starts, limits), splits = fields_of(rows, object, np.int64, np.int64), splits_of(rows)
    is_by_splits = output_row_partition_type == "row_splits"
    return texts, splits if is_by_splits else np.diff(splits), starts, limits
