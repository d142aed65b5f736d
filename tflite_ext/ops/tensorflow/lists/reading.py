"""Ops that take items out of a list, as tensors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.tensorflow.base import KnownOnlyInEval, from_result, tf_op
from tflite_ext.ops.tensorflow.checks import require, require_room
from tflite_ext.ops.tensorflow.lists.operands import (
    ListIn,
    ListOut,
    common_shape,
    list_in,
    number_in,
    require_fit,
    shape_in,
    unset_items,
)
from tflite_ext.ops.tensorflow.lists.tensor_list import PartialShape, TensorList, is_known, merged
from tflite_ext.ops.tensorflow.types import EVERYTHING, Index, Int32, Int64


def _item_shape(*inputs: Tensor) -> Shape:
    """A loop runs much faster when its shapes are fixed, so a constant element_shape is trusted."""
    shape = shape_in(inputs[-1].data) if inputs[-1].is_constant else None
    if shape is None or not is_known(shape):
        raise KnownOnlyInEval
    return shape


def _list_and_item_shapes(*inputs: Tensor) -> tuple[Shape, Shape]:
    return (), _item_shape(*inputs)


@tf_op("TensorListGetItem", EVERYTHING, _item_shape)
def get_item(input_handle: ListIn, index: Int32, element_shape: Int32, *, node: Node) -> Array:
    """One item of a list."""
    items = list_in(input_handle, node.outputs[0])
    item = items.item(number_in(index, "index"))
    others = (other.shape for _, other in items.set_items()) if item is None else ()
    return _item_or_zeros(item, items, element_shape, others, node.outputs[0])


@tf_op("TensorListPopBack", EVERYTHING, _list_and_item_shapes)
def pop_back(input_handle: ListIn, element_shape: Int32, *, node: Node) -> tuple[ListOut, Array]:
    """A list without its last item, and that item."""
    items = list_in(input_handle, node.outputs[1])
    require(items.length, "the list is empty")
    last = _item_or_zeros(items.item(items.length - 1), items, element_shape, (), node.outputs[1])
    return items.with_length(items.length - 1), last


@tf_op("TensorListStack", EVERYTHING, from_result)
def stack(
    input_handle: ListIn, element_shape: Int32, *, num_elements: int = -1, node: Node
) -> Array:
    """All items of a list, along a new first axis."""
    items = list_in(input_handle, node.outputs[0])
    require(
        num_elements in (-1, items.length),
        f"the list has {items.length} item(s), but num_elements is {num_elements}",
    )
    shape = _described(items, element_shape)
    return _stacked(dict(items.set_items()), items.length, shape, node.outputs[0])


@tf_op("TensorListGather", EVERYTHING, from_result)
def gather(input_handle: ListIn, indices: Int32, element_shape: Int32, *, node: Node) -> Array:
    """The items of a list at `indices`, along a new first axis."""
    items = list_in(input_handle, node.outputs[0])
    chosen = enumerate(map(items.item, indices.ravel().tolist()))
    rows = {row: item for row, item in chosen if item is not None}
    return _stacked(rows, indices.size, _described(items, element_shape), node.outputs[0])


@tf_op("TensorListConcatV2", EVERYTHING, from_result, ignore=("shape_type",))
def concat(
    input_handle: ListIn, element_shape: Index, leading_dims: Int64, *, node: Node
) -> tuple[Array, Int64]:
    """All items of a list, joined along their first axis, and the length of each."""
    items = list_in(input_handle, node.outputs[0])
    declared, pieces = _described(items, element_shape), list(items.set_items())
    shapes = {piece.shape for _, piece in pieces}
    require(() not in (declared, *shapes), "the items are scalars; they need an axis to join along")
    for shape in shapes:
        require_fit(shape, declared)
    row_shape = common_shape(declared and declared[1:], (shape[1:] for shape in shapes))
    usual = {shape[0] for shape in shapes} or {declared[0] if declared else -1}

    require_room([items.length], 8, "lengths")
    lengths = np.full(items.length, usual.pop() if len(usual) == 1 else -1, np.int64)
    given = leading_dims.ravel()[: items.length]
    lengths[: len(given)] = given
    for index, piece in pieces:
        lengths[index] = len(piece)
    if (lengths < 0).any():
        raise OpError(
            f"item {np.argmax(lengths < 0)} is not set, and leading_dims lacks its length"
        )

    joined = unset_items((sum(lengths.tolist()), *row_shape), node.outputs[0])
    ends = np.cumsum(lengths)
    for index, piece in pieces:
        joined[ends[index] - len(piece) : ends[index]] = piece
    return joined, lengths


def _described(items: TensorList, element_shape: Array) -> PartialShape:
    return merged(shape_in(element_shape), items.kind.item_shape)


def _item_or_zeros(
    item: Array | None, items: TensorList, element_shape: Array, others: Iterable[Shape], y: Tensor
) -> Array:
    """The `others` tell the shape of an item that is not set, where nothing else does."""
    if item is None:
        shape = _described(items, element_shape)
        return unset_items(common_shape(shape, () if is_known(shape) else others), y)
    if not y.is_dynamic and item.shape != y.shape:
        raise OpError(f"the item has shape {list(item.shape)}, not element_shape {list(y.shape)}")
    return item


def _stacked(rows: Mapping[int, Array], count: int, shape: PartialShape, y: Tensor) -> Array:
    result = unset_items((count, *common_shape(shape, {item.shape for item in rows.values()})), y)
    for row, item in rows.items():
        result[row, ...] = item
    return result
