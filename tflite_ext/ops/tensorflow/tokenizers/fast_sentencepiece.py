"""SentencePiece in its custom form, whose unigram model is a flatbuffer that no library reads."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from tflite_ext.core import flatbuffer as fb
from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array
from tflite_ext.ops.tensorflow.base import from_result, tf_op
from tflite_ext.ops.tensorflow.checks import require
from tflite_ext.ops.tensorflow.text.ragged import splits_of
from tflite_ext.ops.tensorflow.text.support import TEXT, require_room_for_text
from tflite_ext.ops.tensorflow.tokenizers.vocabulary import (
    Bytes,
    config_of,
    flags,
    longest_prefix,
    prefixes,
    rows_of,
)
from tflite_ext.ops.tensorflow.types import Bool, Float32, Index, Int32

SPACES = rb"[ \t\r\n]"
SPACE_SYMBOL = "\N{LOWER ONE EIGHTH BLOCK}".encode()
UP_TO_NUL = re.compile(rb"[^\0]*")


@dataclass(eq=False, repr=False)
class Trie(fb.Table):
    units: Array | None = fb.array("<u4")


@dataclass(eq=False, repr=False)
class Encoder(fb.Table):
    version: int = fb.scalar("b")
    start_id: int = fb.scalar("i")
    end_id: int = fb.scalar("i")
    unknown_id: int = fb.scalar("i", -1)
    unknown_penalty: float = fb.scalar("f")
    id_offset: int = fb.scalar("i")
    pieces: Trie | None = fb.table(Trie)
    scores: Array | None = fb.array("<f4")
    squeezes_spaces: int = fb.scalar("B")
    adds_first_space: int = fb.scalar("B")
    escapes_spaces: int = fb.scalar("B")
    replaced: Trie | None = fb.table(Trie)
    replacements: Array | None = fb.array("u1")


@dataclass(eq=False, repr=False)
class Decoder(fb.Table):
    version: int = fb.scalar("b")
    id_offset: int = fb.scalar("i")
    pieces: tuple[bytes, ...] = fb.strings()
    replaced: Trie | None = fb.table(Trie)
    replacements: Array | None = fb.array("u1")
    drops_first_space: int = fb.scalar("B")


def _tokenize(
    sp_model: Bytes,
    input: Array,
    nbest_size: Int32,
    alpha: Float32,
    add_bos: Bool,
    add_eos: Bool,
    reverse: Bool,
    *,
    node: Node,
) -> tuple[Int32, Index]:
    """The ids of each string's likeliest pieces, and the rows' splits."""
    model = config_of(node, 0, Encoder)
    starts, ends, is_reversed = flags(add_bos, add_eos, reverse)
    require(model.version == 0, f"its model has the unknown version {model.version}")
    first, last = [model.start_id] * starts, [model.end_id] * ends
    rows = [[*first, *_likeliest(_normalized(text, model), model), *last] for text in input.flat]
    ids = [number for row in rows for number in row[:: -1 if is_reversed else 1]]
    return np.array(ids, np.int64), splits_of(rows)


def _normalized(text: bytes, model: Encoder) -> bytes:
    text = b" " + text if text and model.adds_first_space else text
    if model.replaced and model.replacements is not None:
        result, start = bytearray(), 0
        while start < len(text):
            end, at = longest_prefix(model.replaced.units, text, start) or (start + 1, None)
            found = None if at is None else UP_TO_NUL.match(model.replacements.data, at)
            result += found[0] if found else text[start:end]
            require_room_for_text(len(result))
            start = end
        text = bytes(result)
    if model.squeezes_spaces:
        text = re.sub(SPACES + b"{2,}", b" ", text).rstrip(b" \t\r\n")
    return re.sub(SPACES, SPACE_SYMBOL, text) if model.escapes_spaces else text


def _likeliest(text: bytes, model: Encoder) -> list[int]:
    """Viterbi's search, in float32. Bytes in a row that no piece covers become one unknown id."""
    if not model.pieces or model.scores is None:
        raise OpError("its vocabulary has no pieces")
    # For each end, the best score so far, the id of its last piece, and where that starts.
    best = {0: (np.float32(0), -1, 0)}
    for start in range(len(text)):
        if start not in best:
            continue
        score, last, last_start = best[start]
        steps = [
            (end, score + model.scores[number], number, start)
            for end, number in prefixes(model.pieces.units, text, start)
            if number < len(model.scores)
        ]
        if (unknown := model.unknown_id) >= 0:
            begins = last_start if last == unknown else start
            steps.insert(0, (start + 1, score + np.float32(model.unknown_penalty), unknown, begins))
        for end, total, number, begins in steps:
            if end not in best or best[end][0] < total:
                best[end] = total, number, begins
    ids, end = [], len(text) if len(text) in best else 0
    while end:
        _, number, end = best[end]
        ids.append(number if number == model.unknown_id else number + model.id_offset)
    return ids[::-1]


def _detokenize(sp_model: Bytes, input_values: Int32, input_splits: Index, *, node: Node) -> Array:
    """The text of each row of ids."""
    model = config_of(node, 0, Decoder)
    require(model.version == 0, f"its model has the unknown version {model.version}")
    texts = []
    for row in rows_of(input_values - model.id_offset, input_splits, len(model.pieces)):
        pieces = [model.pieces[number] for number in row]
        if pieces and model.drops_first_space:
            pieces[0] = pieces[0].removeprefix(b" ")
        texts.append(b"".join(pieces))
    return np.array(texts, object)


# TensorFlow Text's names, and then tflite-support's.
tokenize = tf_op("TFText>FastSentencepieceTokenize", TEXT, from_result)(_tokenize)
detokenize = tf_op("TFText>FastSentencepieceDetokenize", TEXT, from_result)(_detokenize)
support_tokenize = tf_op("TFSentencepieceTokenizeOp", TEXT, from_result)(_tokenize)
support_detokenize = tf_op("TFSentencepieceDetokenizeOp", TEXT, from_result)(_detokenize)
