"""Cutting a box out of a tensor."""

from __future__ import annotations

from typing import Any

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.tensorflow.base import tf_op
from tflite_ext.ops.tensorflow.checks import broadcast_shape, require, vector
from tflite_ext.ops.tensorflow.types import NUMERIC, VALUES, Index, Integer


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
    box: list[Any] = []
    for whole, start, part in zip(input.shape, begin.tolist(), node.outputs[0].shape, strict=True):
        require(0 <= start <= whole - part, f"{part} from {start} do not fit a size of {whole}")
        box.append(slice(start, start + part))
    return input[tuple(box) or ...]


def _strided(
    x: Array,
    begin: Array,
    end: Array,
    strides: Array,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Array:
    """The view that NumPy's own notation gives for TensorFlow's masks."""
    problem = "begin, end and strides must be vectors of one length"
    require(begin.ndim == 1 and begin.shape == end.shape == strides.shape, problem)
    entries: list[Any] = []
    bounds = zip(begin.tolist(), end.tolist(), strides.tolist(), strict=True)
    for position, (start, stop, step) in enumerate(bounds):
        bit = 1 << position
        if (ellipsis_mask | new_axis_mask) & bit:
            entries.append(... if ellipsis_mask & bit else None)
        elif shrink_axis_mask & bit:
            require(step > 0, f"strides holds {step} for a single index; it must be positive")
            entries.append(start)
        else:
            require(step, "strides holds 0")
            start, stop = (None if begin_mask & bit else start), (None if end_mask & bit else stop)
            entries.append(slice(start, stop, step))
    try:
        return x[tuple(entries) if ... in entries else (*entries, ...)]
    except IndexError as error:
        raise OpError(f"the slice does not fit shape {list(x.shape)}: {error}") from None


def _strided_shape(input: Tensor, *bounds: Tensor, **masks: int) -> Shape:
    begin, end, strides = (x.data for x in bounds)
    return _strided(np.broadcast_to(False, input.shape), begin, end, strides, **masks).shape


@tf_op("StridedSlice", VALUES, _strided_shape, attributes=_strided)
def strided_slice(
    input: Array, begin: Integer, end: Integer, strides: Integer, **masks: int
) -> Array:
    """What Python writes as input[begin:end:stride, index, None, ...]."""
    return _strided(input, begin, end, strides, **masks)


@tf_op("TensorStridedSliceUpdate", VALUES, attributes=_strided)
def strided_slice_update(
    input: Array, begin: Integer, end: Integer, strides: Integer, value: Array, **masks: int
) -> Array:
    """The input, with `value` broadcast over what StridedSlice would pick."""
    result = input.copy()
    part = _strided(result, begin, end, strides, **masks)
    if part.size:
        problem = f"value has shape {list(value.shape)}, but the slice has {list(part.shape)}"
        require(broadcast_shape(value.shape, part.shape) == part.shape, problem)
        part[...] = value
    return result


@tf_op("StridedSliceGrad", NUMERIC, lambda shape, *_: vector(shape, "shape"), attributes=_strided)
def strided_slice_grad(
    shape: Index, begin: Index, end: Index, strides: Index, dy: Array, **masks: int
) -> Array:
    """Zeros of `shape`, with `dy` in the places that StridedSlice would pick."""
    result = np.zeros(shape.tolist(), dy.dtype)
    part = _strided(result, begin, end, strides, **masks)
    require(dy.shape == part.shape, f"dy has shape {list(dy.shape)}, not {list(part.shape)}")
    part[...] = dy
    return result
