"""Ops that return a changed list, and leave the one that they were given as it was."""

from __future__ import annotations

from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array
from tflite_ext.ops.tensorflow.base import scalar_shape, tf_op
from tflite_ext.ops.tensorflow.checks import require, require_rank
from tflite_ext.ops.tensorflow.lists.operands import (
    ListIn,
    ListOut,
    list_in,
    number_in,
    require_fit,
    rows_of,
    shape_in,
)
from tflite_ext.ops.tensorflow.lists.tensor_list import ListKind, TensorList
from tflite_ext.ops.tensorflow.types import EVERYTHING, Index, Int32


@tf_op("TensorListPushBack", EVERYTHING, scalar_shape)
def push_back(input_handle: ListIn, tensor: Array, *, node: Node) -> ListOut:
    """A list with one more item at its end."""
    items = list_in(input_handle, node.inputs[1])
    require_fit(tensor.shape, items.kind.item_shape)
    most = items.kind.most_items
    require(most == -1 or items.length < most, f"the list is full: max_num_elements is {most}")
    return items.with_items({items.length: tensor.copy()})


@tf_op("TensorListResize", EVERYTHING, scalar_shape)
def resize(input_handle: ListIn, size: Int32) -> ListOut:
    """A list cut short, or made longer with items that are not set."""
    return list_in(input_handle).with_length(number_in(size, "size", least=0))


@tf_op("TensorListScatterIntoExistingList", EVERYTHING, scalar_shape)
def scatter_into(input_handle: ListIn, tensor: Array, indices: Int32, *, node: Node) -> ListOut:
    """A list with the items at `indices` replaced by the slices of a tensor. It grows to fit."""
    return _scattered(list_in(input_handle, node.inputs[1]), tensor, indices)


@tf_op("TensorListScatterV2", EVERYTHING, scalar_shape, ignore=("shape_type",))
def scatter_v2(
    tensor: Array, indices: Int32, element_shape: Index, num_elements: Int32, *, node: Node
) -> ListOut:
    """A list of `num_elements` items, with the slices of a tensor at `indices`."""
    length = number_in(num_elements, "num_elements", least=-1)
    kind = ListKind(node.inputs[0].type_name, shape_in(element_shape))
    items = _scattered(TensorList(kind, max(length, 0)), tensor, indices)
    require(length in (-1, items.length), f"indices reach beyond num_elements, which is {length}")
    return items


@tf_op("TensorListScatter", EVERYTHING, scalar_shape, ignore=("shape_type",))
def scatter(tensor: Array, indices: Int32, element_shape: Index, *, node: Node) -> ListOut:
    """A list with the slices of a tensor at `indices`."""
    kind = ListKind(node.inputs[0].type_name, shape_in(element_shape))
    return _scattered(TensorList(kind), tensor, indices)


def _scattered(items: TensorList, tensor: Array, indices: Array) -> TensorList:
    rows = rows_of(tensor)
    require_rank(indices, "indices", 1, 1)
    require(len(indices) == len(rows), f"has {len(indices)} indices for {len(rows)} slice(s)")
    require(indices.min(initial=0) >= 0, "indices must not be negative")
    return items.with_items(dict(zip(indices.tolist(), rows, strict=True)))
