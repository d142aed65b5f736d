"""Cutting a box out of a tensor."""

from __future__ import annotations

from typing import Any

import numpy as np

from tflite_ext.contract import Node
from tflite_ext.errors import OpError
from tflite_ext.ops.tensorflow.base import tf_op
from tflite_ext.ops.tensorflow.checks import require, vector
from tflite_ext.ops.tensorflow.types import VALUES, Index, Integer
from tflite_ext.tensor import Array, Shape, Tensor


def _slice_shape(input: Tensor, begin: Tensor, size: Tensor) -> Shape:
    sizes = vector(size, "size", input.ndim)
    if -1 not in sizes and begin.shape == size.shape:
        return tuple(sizes)  # so a start that is computed leaves the shape static
    starts = vector(begin, "begin", input.ndim)
    spans = zip(input.shape, starts, sizes, strict=True)
    return tuple(whole - start if part == -1 else part for whole, start, part in spans)


@tf_op("Slice", VALUES, _slice_shape)
def slice_(input: Array, begin: Index, size: Index, *, node: Node) -> Array:
    """The box of `size` that starts at `begin`. A size of -1 reaches to the end."""
    box = []
    for whole, start, part in zip(input.shape, begin.tolist(), node.outputs[0].shape, strict=True):
        require(0 <= start <= whole - part, f"{part} from {start} do not fit a size of {whole}")
        box.append(slice(start, start + part))
    return input[(*box, ...)]


def _strided(x: Array, begin: Array, end: Array, strides: Array, masks: dict[str, int]) -> Array:
    """The view that NumPy's own notation gives for TensorFlow's masks."""
    problem = "begin, end and strides must be vectors of one length"
    require(begin.ndim == 1 and begin.shape == end.shape == strides.shape, problem)
    entries: list[Any] = []
    bounds = zip(begin.tolist(), end.tolist(), strides.tolist(), strict=True)
    for position, (start, stop, step) in enumerate(bounds):
        is_set = {name: mask >> position & 1 for name, mask in masks.items()}
        if is_set["ellipsis"] or is_set["new_axis"]:
            entries.append(... if is_set["ellipsis"] else None)
        elif is_set["shrink_axis"]:
            require(step > 0, f"strides holds {step} for a single index; it must be positive")
            entries.append(start)
        else:
            require(step, "strides holds 0")
            start, stop = (None if is_set["begin"] else start), (None if is_set["end"] else stop)
            entries.append(slice(start, stop, step))
    try:
        return x[tuple(entries) if ... in entries else (*entries, ...)]
    except IndexError as error:
        raise OpError(f"the slice does not fit shape {list(x.shape)}: {error}") from None


def _masks(node: Node) -> dict[str, int]:
    names = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    return {name: node.options.get(f"{name}_mask", 0) for name in names}


def _strided_shape(
    input: Tensor, begin: Tensor, end: Tensor, strides: Tensor, *, node: Node
) -> Shape:
    outline = np.broadcast_to(False, input.shape)
    return _strided(outline, begin.data, end.data, strides.data, _masks(node)).shape


@tf_op("StridedSlice", VALUES, _strided_shape)
def strided_slice(
    input: Array,
    begin: Integer,
    end: Integer,
    strides: Integer,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    node: Node,
) -> Array:
    """What Python writes as input[begin:end:stride, index, None, ...]."""
    return _strided(input, begin, end, strides, _masks(node))
