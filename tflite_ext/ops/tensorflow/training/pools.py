"""The gradients of MaxPool and AvgPool."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.tensorflow.base import tf_op
from tflite_ext.ops.tensorflow.checks import require_room, vector
from tflite_ext.ops.tensorflow.images.geometry import (
    Layout,
    Scheme,
    SchemeOrExplicit,
    in_layout,
    nhwc,
    nhwc_shape,
    paddings,
    require_gradient_shape,
    spatial,
)
from tflite_ext.ops.tensorflow.types import FLOATS, REALS, Int32, widened
from tflite_ext.ops.window import Axis, axes_of, taps_of, window_argmax


def _axes(
    input: Sequence[int],
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: SchemeOrExplicit,
    explicit_paddings: Sequence[int] = (),
    data_format: Layout = "NHWC",
) -> tuple[Axis, ...]:
    return axes_of(
        nhwc_shape(input, data_format, "the pool's input")[1:3],
        spatial("ksize", ksize, data_format),
        spatial("strides", strides, data_format),
        paddings(padding, explicit_paddings, data_format),
    )


def _checked(input: Shape, pooled: dict[str, Tensor], **attributes: Any) -> Shape:
    """The pool's input shape, once the tensors in `pooled` are shaped like its output."""
    rows, columns = _axes(input, **attributes)
    layout = attributes["data_format"]
    batches, _, _, channels = nhwc_shape(input, layout, "the pool's input")
    forward = (batches, rows.output, columns.output, channels)
    for role, tensor in pooled.items():
        require_gradient_shape(role, tensor, forward, layout)
    return input


def _max_shape(orig_input: Tensor, orig_output: Tensor, grad: Tensor, **attributes: Any) -> Shape:
    return _checked(orig_input.shape, {"orig_output": orig_output, "grad": grad}, **attributes)


@tf_op("MaxPoolGrad", REALS, _max_shape, attributes=_axes)
def max_pool_grad(orig_input: Array, orig_output: Array, grad: Array, **attributes: Any) -> Array:
    """Each window's gradient, added to the place of its first maximum."""
    axes, data_format = _axes(orig_input.shape, **attributes), attributes["data_format"]
    x = nhwc(orig_input, data_format)
    _, row, column = window_argmax(x, *axes)
    batch, channel = np.arange(len(x)).reshape(-1, 1, 1, 1), np.arange(x.shape[3])
    gradient = np.zeros(x.shape, x.dtype)
    np.add.at(gradient, (batch, row, column, channel), nhwc(grad, data_format))
    return in_layout(gradient, data_format)


def _average_shape(orig_input_shape: Tensor, grad: Tensor, **attributes: Any) -> Shape:
    shape = tuple(vector(orig_input_shape, "orig_input_shape", 4))
    require_room(shape, grad.dtype.itemsize, "the gradient")  # before the windows are laid out
    return _checked(shape, {"grad": grad}, **attributes)


@tf_op("AvgPoolGrad", FLOATS, _average_shape)
def avg_pool_grad(
    orig_input_shape: Int32,
    grad: Array,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: Scheme,
    data_format: Layout = "NHWC",
) -> Array:
    """Each window's gradient, shared evenly among its real cells."""
    shape = orig_input_shape.tolist()
    rows, columns = _axes(
        shape, ksize=ksize, strides=strides, padding=padding, data_format=data_format
    )
    dy = widened(nhwc(grad, data_format))
    shares = dy / np.outer(rows.count, columns.count)[..., None].astype(dy.dtype)
    gradient = np.zeros(nhwc_shape(shape, data_format, "orig_input_shape"), dy.dtype)
    for _, windows, cells in taps_of(rows, columns):
        gradient[cells] += shares[windows]
    return in_layout(gradient, data_format)
