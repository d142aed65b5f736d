"""TensorFlow Text's SentencePiece ops, whose model the `sentencepiece` library runs."""

from __future__ import annotations

from typing import Annotated, Any, TypeAlias

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, DType
from tflite_ext.ops.tensorflow.base import from_result, scalar_shape, tf_op
from tflite_ext.ops.tensorflow.checks import require, require_indices
from tflite_ext.ops.tensorflow.resources import HANDLE_TYPES, Handle, handle_of, resource_of, shared
from tflite_ext.ops.tensorflow.text.ragged import splits_of
from tflite_ext.ops.tensorflow.text.support import TEXT, library, mapped
from tflite_ext.ops.tensorflow.tokenizers.vocabulary import flags, rows_of
from tflite_ext.ops.tensorflow.types import Bool, Float32, Index, Int32

Tokens: TypeAlias = Annotated[Array, ("int32", "string")]


class Tokenizer:
    """A loaded SentencePiece model."""

    def __init__(self, model: bytes) -> None:
        self.processor = library("sentencepiece", "sentencepiece").SentencePieceProcessor()
        try:
            self.processor.LoadFromSerializedProto(model)
        except RuntimeError as error:
            raise OpError(f"its SentencePiece model is damaged: {error}") from None


def _processor(node: Node, handle: Array) -> Any:
    return resource_of(node, handle, Tokenizer, "a SentencePiece model").processor


@tf_op(
    "SentencepieceOp",
    HANDLE_TYPES,
    scalar_shape,
    ignore=("container", "shared_name", "use_node_name_sharing"),
)
def sentencepiece_model(*, model: bytes, node: Node) -> Array:
    """Loads a model for the other SentencePiece ops."""
    return np.array(handle_of(node, shared(node, ("model", node.place), lambda: Tokenizer(model))))


@tf_op("SentencepieceTokenizeOp", TEXT, from_result)
def sentencepiece_tokenize(
    sp_handle: Handle,
    input: Array,
    nbest_size: Int32,
    alpha: Float32,
    add_bos: Bool,
    add_eos: Bool,
    reverse: Bool,
    *,
    return_nbest: bool = False,
    node: Node,
    result_type: DType,
) -> tuple[Tokens, Index]:
    """Each string's ids or pieces, and the rows' splits. An `nbest_size` above 1 samples."""
    processor = _processor(node, sp_handle)
    starts, ends, is_reversed = flags(add_bos, add_eos, reverse)
    require({nbest_size.size, alpha.size} <= {1, input.size}, "nbest_size or alpha does not fit")
    require(
        not return_nbest or (nbest_size > 0).all(),
        "with return_nbest, nbest_size must be 1 or more",
    )
    first, last = [processor.bos_id()] * starts, [processor.eos_id()] * ends
    require(-1 not in first + last, "its model has no token for the start or the end")
    kind = str if result_type.hasobject else int
    if kind is str:
        first, last = processor.IdToPiece(first), processor.IdToPiece(last)
    rows = []
    for text, size, smoothing in np.broadcast(input.ravel(), nbest_size.ravel(), alpha.ravel()):
        try:
            if return_nbest:
                rows += processor.NBestEncode(text, out_type=kind, nbest_size=int(size))
            elif size in (0, 1):
                rows.append(processor.Encode(text, out_type=kind))
            else:
                sampling = {"nbest_size": int(size), "alpha": float(smoothing)}
                rows.append(processor.Encode(text, out_type=kind, enable_sampling=True, **sampling))
        except RuntimeError as error:
            raise OpError(f"SentencePiece cannot encode: {error}") from None
    rows = [[*first, *row, *last][:: -1 if is_reversed else 1] for row in rows]
    return np.array([token for row in rows for token in row], result_type), splits_of(rows)


@tf_op("SentencepieceDetokenizeOp", TEXT, from_result)
def sentencepiece_detokenize(
    sp_handle: Handle,
    input_values: Tokens,
    input_splits: Index,
    add_bos: Bool,
    add_eos: Bool,
    reverse: Bool,
    *,
    node: Node,
) -> Array:
    """The text of each row of ids or pieces."""
    processor, (_, _, is_reversed) = _processor(node, sp_handle), flags(add_bos, add_eos, reverse)
    size = None if input_values.dtype.hasobject else processor.GetPieceSize()
    rows = (row[:: -1 if is_reversed else 1] for row in rows_of(input_values, input_splits, size))
    return np.array([processor.Decode(row) if row else b"" for row in rows], object)


@tf_op("SentencepieceVocabSizeOp", ("int32",), scalar_shape)
def sentencepiece_vocab_size(sp_handle: Handle, *, node: Node) -> Array:
    """The number of pieces."""
    return np.array(_processor(node, sp_handle).GetPieceSize())


@tf_op("SentencepieceIdToStringOp", TEXT, lambda sp_handle, input: input.shape)
def sentencepiece_id_to_string(sp_handle: Handle, input: Int32, *, node: Node) -> Array:
    """Each id's piece."""
    processor = _processor(node, sp_handle)
    require_indices(input, processor.GetPieceSize(), "input")
    return mapped(processor.IdToPiece, input)


@tf_op("SentencepieceStringToIdOp", TEXT, lambda sp_handle, input: input.shape)
def sentencepiece_string_to_id(sp_handle: Handle, input: Array, *, node: Node) -> Int32:
    """Each piece's id."""
    return mapped(_processor(node, sp_handle).PieceToId, input, np.int32)
