"""The two ops with which the gradient of a loop treats a whole list as one value."""

from __future__ import annotations

import functools

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.tensorflow.base import tf_op
from tflite_ext.ops.tensorflow.checks import require
from tflite_ext.ops.tensorflow.lists.operands import list_in, unset_items
from tflite_ext.ops.tensorflow.lists.tensor_list import TensorList, merged
from tflite_ext.ops.tensorflow.types import NUMBERS, VALUES


def _one_shape(inputs: list[Tensor]) -> Shape:
    shapes = [list(x.shape) for x in inputs]
    require(len({x.shape for x in inputs}) == 1, f"the shapes are {shapes}; they must be the same")
    return inputs[0].shape


@tf_op("AddN", (*NUMBERS, "variant"), _one_shape)
def add_n(inputs: list[Array]) -> Array:
    """The sum of any number of tensors, or of lists item by item."""
    return functools.reduce(_sum, inputs)


@tf_op("ZerosLike", (*VALUES, "variant"))
def zeros_like(x: Array, *, node: Node) -> Array:
    """Zeros in the shape of a tensor, or of each item of a list."""
    return _zeros(x, node.inputs[0].type_name)


def _sum(first: Array, second: Array) -> Array:
    if not first.dtype.hasobject:
        require(first.shape == second.shape, "two items of the lists differ in shape")
        return np.asarray(first + second)
    total, other = list_in(first), list_in(second)
    require(
        (total.length, total.kind.item_type) == (other.length, other.kind.item_type),
        f"cannot add {total} and {other}",
    )
    shape = merged(total.kind.item_shape, other.kind.item_shape)
    sums = {
        index: item if (own := total.item(index)) is None else _sum(own, item)
        for index, item in other.set_items()
    }
    return np.array(total.with_kind(total.kind._replace(item_shape=shape)).with_items(sums), object)


def _zeros(x: Array, type_name: str) -> Array:
    if type_name != "variant":
        return unset_items(x.shape, Tensor((), type_name))
    items = list_in(x)
    zeros = {index: _zeros(item, items.kind.item_type) for index, item in items.set_items()}
    return np.array(TensorList(items.kind, items.length).with_items(zeros), object)
