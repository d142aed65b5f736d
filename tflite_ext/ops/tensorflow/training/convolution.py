"""The gradients of Conv2D."""

from __future__ import annotations

from typing import Any

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.tensorflow.base import tf_op
from tflite_ext.ops.tensorflow.checks import require_rank, vector
from tflite_ext.ops.tensorflow.images.convolution import GPU_HINTS, Convolution
from tflite_ext.ops.tensorflow.images.geometry import (
    in_layout,
    nhwc,
    require_gradient_shape,
    shape_in_layout,
)
from tflite_ext.ops.tensorflow.types import FLOATS, Int32, widened
from tflite_ext.ops.window import taps_of


def _check(input: Shape, filter: Shape, out_backprop: Tensor, **attributes: Any) -> None:
    forward = Convolution.of(input, filter, **attributes).output_shape
    require_gradient_shape("out_backprop", out_backprop, forward, attributes["data_format"])


def _filter_shape(
    input: Tensor, filter_sizes: Tensor, out_backprop: Tensor, **attributes: Any
) -> Shape:
    shape = tuple(vector(filter_sizes, "filter_sizes", 4))
    _check(input.shape, shape, out_backprop, **attributes)
    return shape


@tf_op("Conv2DBackpropFilter", FLOATS, _filter_shape, attributes=Convolution.of, ignore=GPU_HINTS)
def conv_2d_backprop_filter(
    input: Array, filter_sizes: Int32, out_backprop: Array, **attributes: Any
) -> Array:
    """The gradient of Conv2D with respect to its filter."""
    shape, data_format = filter_sizes.tolist(), attributes["data_format"]
    forward = Convolution.of(input.shape, shape, **attributes)
    x, dy = (widened(nhwc(array, data_format)) for array in (input, out_backprop))
    gradient = np.zeros(shape, x.dtype)
    for tap, windows, cells in taps_of(forward.rows, forward.columns):
        sums = forward.by_group(x[cells]).swapaxes(1, 2) @ forward.by_group(dy[windows])
        gradient[tap] = sums.swapaxes(0, 1).reshape(shape[2:])
    return gradient


def _input_shape(
    input_sizes: Tensor, filter: Tensor, out_backprop: Tensor, **attributes: Any
) -> Shape:
    require_rank(filter, "filter", 4, 4)
    require_rank(out_backprop, "out_backprop", 4, 4)
    shape = tuple(vector(input_sizes, "input_sizes"))
    if len(shape) == 2:  # just the height and the width
        image = (out_backprop.shape[0], *shape, filter.shape[2])
        shape = shape_in_layout(image, attributes["data_format"])
    _check(shape, filter.shape, out_backprop, **attributes)
    return shape


@tf_op(
    "Conv2DBackpropInput",
    (*FLOATS, "int32"),
    _input_shape,
    attributes=Convolution.of,
    ignore=GPU_HINTS,
)
def conv_2d_backprop_input(
    input_sizes: Int32, filter: Array, out_backprop: Array, *, node: Node, **attributes: Any
) -> Array:
    """The gradient of Conv2D with respect to its input, which is a transposed convolution."""
    data_format = attributes["data_format"]
    forward = Convolution.of(node.outputs[0].shape, filter.shape, **attributes)
    filter, dy = widened(filter), widened(nhwc(out_backprop, data_format))
    gradient = np.zeros(forward.input_shape, dy.dtype)
    for tap, windows, cells in taps_of(forward.rows, forward.columns):
        transposed = forward.by_group(filter[tap]).swapaxes(1, 2)
        gradient[cells] += forward.products(dy[windows], transposed)
    return in_layout(gradient, data_format)
