"""Reading and checking what list ops are given: lists, shapes, numbers and items."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Annotated, Any, TypeAlias

import numpy as np

from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.tensorflow.checks import require_room
from tflite_ext.ops.tensorflow.lists.tensor_list import (
    PartialShape,
    TensorList,
    fits,
    is_known,
    merged,
)

ListIn: TypeAlias = Annotated[Array, ("variant",)]
ListOut: TypeAlias = Annotated[TensorList, ("variant",)]


def list_in(handle: Array, items: Tensor | None = None) -> TensorList:
    """The list that an input carries. Its items must have the type of the tensor `items`."""
    found: object = handle[()]
    if type(found) is not TensorList:
        what = f"has shape {list(handle.shape)}" if handle.ndim else f"is {type(found).__name__}"
        raise OpError(f"input_handle {what}; it must be one list")
    if items is not None and items.type_name != found.kind.item_type:
        raise OpError(f"the list holds {found.kind.item_type}, not {items.type_name}")
    return found


def number_in(x: Array, role: str, least: int | None = None) -> int:
    if x.size != 1 or x.ndim > 1:
        raise OpError(f"{role} has shape {list(x.shape)}; it must be a scalar")
    value: int = x.item()
    if least is not None and value < least:
        raise OpError(f"{role} is {value}; it must be at least {least}")
    return value


def shape_in(element_shape: Array) -> PartialShape:
    sizes = element_shape.tolist()
    if sizes == -1:
        return None
    if element_shape.ndim != 1 or min(sizes, default=0) < -1:
        raise OpError(f"element_shape is {sizes}; it must be -1, or a vector of sizes and -1s")
    return tuple(sizes)


def require_fit(shape: Shape, declared: PartialShape) -> None:
    if not fits(shape, declared):
        raise OpError(f"an item has shape {list(shape)}; the list holds {list(declared or ())}")


def common_shape(shape: PartialShape, others: Iterable[Shape]) -> Shape:
    """The one shape that agrees with `shape` and the others."""
    for other in set(others):
        shape = merged(shape, other)
    if shape is None or not is_known(shape):
        known = "-1" if shape is None else list(shape)
        raise OpError(f"element_shape is {known}, and no item is set that could tell the rest")
    return shape


def unset_items(shape: Shape, like: Tensor) -> Array:
    """What items that were never set read as: zeros, or empty text."""
    require_room(shape, like.dtype.itemsize, "its result")
    blank: Any = b"" if like.type_name == "string" else None if like.dtype.hasobject else 0
    return np.full(shape, blank, like.dtype)


def rows_of(tensor: Array) -> list[Array]:
    """Copies of the slices along the first axis."""
    if not tensor.ndim:
        raise OpError("tensor is a scalar; it must have an axis along which the items lie")
    own = tensor.copy()
    return [own[index, ...] for index in range(len(own))]
