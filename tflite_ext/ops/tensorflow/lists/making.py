"""Ops that make a list, and ops that describe one."""

from __future__ import annotations

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array
from tflite_ext.ops.tensorflow.base import from_result, scalar_shape, tf_op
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
from tflite_ext.ops.tensorflow.types import EVERYTHING, Index, Int32, Int64

ITEM_TYPES = (
    *("float32", "float16", "int32", "uint8", "int64", "string", "bool", "int16", "complex64"),
    *("int8", "float64", "complex128", "uint64", "resource", "variant", "uint32", "uint16"),
)
"""In the order of the numbers that stand for them in a node's options."""


def _type_name(element_dtype: int) -> str:
    require(
        0 <= element_dtype < len(ITEM_TYPES),
        f"element_dtype is type number {element_dtype}; the types are {', '.join(EVERYTHING)}",
    )
    return ITEM_TYPES[element_dtype]


@tf_op("EmptyTensorList", EVERYTHING, scalar_shape, ignore=("shape_type",))
def empty(element_shape: Index, max_num_elements: Int32, *, element_dtype: int) -> ListOut:
    """A list with no items."""
    most = number_in(max_num_elements, "max_num_elements")
    return TensorList(ListKind(_type_name(element_dtype), shape_in(element_shape), most))


@tf_op("TensorListReserve", EVERYTHING, scalar_shape, ignore=("shape_type",))
def reserve(element_shape: Index, num_elements: Int32, *, element_dtype: int) -> ListOut:
    """A list of items that are not set yet, which read as zeros."""
    kind = ListKind(_type_name(element_dtype), shape_in(element_shape))
    return TensorList(kind, number_in(num_elements, "num_elements", least=0))


@tf_op("TensorListFromTensor", EVERYTHING, scalar_shape, ignore=("shape_type",))
def from_tensor(tensor: Array, element_shape: Index, *, node: Node) -> ListOut:
    """The slices of a tensor along its first axis, as a list."""
    kind, rows = ListKind(node.inputs[0].type_name, shape_in(element_shape)), rows_of(tensor)
    require_fit(tensor.shape[1:], kind.item_shape)
    return TensorList.of(kind, rows)


@tf_op("TensorListSplit", EVERYTHING, scalar_shape, ignore=("shape_type",))
def split(tensor: Array, element_shape: Index, lengths: Int64, *, node: Node) -> ListOut:
    """A tensor cut along its first axis into a list of pieces."""
    kind = ListKind(node.inputs[0].type_name, shape_in(element_shape))
    require_rank(tensor, "tensor", 1)
    require_rank(lengths, "lengths", 1, 1)
    require_fit((-1, *tensor.shape[1:]), kind.item_shape)
    sizes = lengths.tolist()
    require(
        min(sizes, default=0) >= 0 and sum(sizes) == len(tensor),
        f"lengths must not be negative, and must add up to the {len(tensor)} rows of tensor",
    )
    return TensorList.of(kind, np.split(tensor.copy(), np.cumsum(lengths))[:-1])


@tf_op("TensorListLength", EVERYTHING, scalar_shape)
def length(input_handle: ListIn) -> Int32:
    """The number of items in a list."""
    return np.array(list_in(input_handle).length)


@tf_op("TensorListElementShape", EVERYTHING, from_result, ignore=("shape_type",))
def item_shape(input_handle: ListIn) -> Index:
    """The shape that a list declares for its items, or -1 where not even the rank is known."""
    shape = list_in(input_handle).kind.item_shape
    return np.array(-1 if shape is None else shape, np.int64)
