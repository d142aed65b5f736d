"""Conv2D and DepthwiseConv2dNative: one matrix product for each tap of the filter."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.tensorflow.base import tf_op
from tflite_ext.ops.tensorflow.checks import require, require_rank
from tflite_ext.ops.tensorflow.images.geometry import (
    ONES,
    Layout,
    SchemeOrExplicit,
    in_layout,
    nhwc,
    nhwc_shape,
    paddings,
    shape_in_layout,
    spatial,
)
from tflite_ext.ops.tensorflow.types import FLOATS, widened
from tflite_ext.ops.window import Axis, axes_of, taps_of

GPU_HINTS = ("use_cudnn_on_gpu",)


@dataclass(frozen=True)
class Convolution:
    """The checked geometry of a convolution, which its gradients share. Shapes are NHWC.

    The input's channels fall into `groups`, each with its own share of the output's channels.
    """

    input_shape: Shape
    output_shape: Shape
    rows: Axis
    columns: Axis
    groups: int

    @classmethod
    def of(
        cls,
        input: Sequence[int],
        filter: Sequence[int],
        *,
        strides: Sequence[int],
        padding: SchemeOrExplicit,
        explicit_paddings: Sequence[int] = (),
        data_format: Layout = "NHWC",
        dilations: Sequence[int] = ONES,
    ) -> Convolution:
        """`input` is a shape in `data_format`, and `filter` is [height, width, in, out]."""
        shape = nhwc_shape(input, data_format, "input")
        stated = f"filter has shape {list(filter)}"
        require(len(filter) == 4 and min(filter) > 0, f"{stated}; it must be [H, W, in, out], full")
        groups, spare = divmod(shape[3], filter[2])
        require(
            groups and not spare and not filter[3] % groups,
            f"{stated}, which does not divide the input's {shape[3]} channels into equal groups",
        )
        rows, columns = axes_of(
            shape[1:3],
            filter,
            spatial("strides", strides, data_format),
            paddings(padding, explicit_paddings, data_format),
            spatial("dilations", dilations, data_format),
            allow_empty=True,
        )
        return cls(shape, (shape[0], rows.output, columns.output, filter[3]), rows, columns, groups)

    def by_group(self, x: Array) -> Array:
        """[..., channels] as [groups, everything else, a group's channels]."""
        return x.reshape(-1, self.groups, x.shape[-1] // self.groups).swapaxes(0, 1)

    def products(self, pixels: Array, matrices: Array) -> Array:
        """Each pixel's channels times their group's matrix."""
        # Depthwise sums have one term, on which matmul is slow.
        multiply = np.multiply if matrices.shape[1] == 1 else np.matmul
        product = multiply(self.by_group(pixels), matrices).swapaxes(0, 1)
        return np.asarray(product.reshape(*pixels.shape[:3], self.groups * matrices.shape[2]))

    def apply(self, x: Array, filter: Array) -> Array:
        x, filter = widened(x), widened(filter)
        y = np.zeros(self.output_shape, x.dtype)
        for tap, windows, cells in taps_of(self.rows, self.columns):
            y[windows] += self.products(x[cells], self.by_group(filter[tap]))
        return y


def _conv_shape(input: Tensor, filter: Tensor, **attributes: Any) -> Shape:
    shape = Convolution.of(input.shape, filter.shape, **attributes).output_shape
    return shape_in_layout(shape, attributes["data_format"])


@tf_op("Conv2D", (*FLOATS, "int32"), _conv_shape, attributes=Convolution.of, ignore=GPU_HINTS)
def conv_2d(input: Array, filter: Array, **attributes: Any) -> Array:
    """A convolution by a filter [H, W, in, out], in groups if the input has more channels."""
    convolution = Convolution.of(input.shape, filter.shape, **attributes)
    layout = attributes["data_format"]
    return in_layout(convolution.apply(nhwc(input, layout), filter), layout)


def _as_grouped(filter: Shape) -> Shape:
    """A depthwise filter is that of a convolution with one group for each channel."""
    return (*filter[:2], 1, filter[2] * filter[3])


def _depthwise_shape(input: Tensor, filter: Tensor, **attributes: Any) -> Shape:
    require_rank(filter, "filter", 4, 4)
    channels = nhwc_shape(input.shape, attributes["data_format"], "input")[3]
    require(
        filter.shape[2] == channels,
        f"filter has shape {list(filter.shape)}; it must be [H, W, {channels}, multiplier]",
    )
    return _conv_shape(input, Tensor(_as_grouped(filter.shape)), **attributes)


@tf_op("DepthwiseConv2dNative", FLOATS, _depthwise_shape, attributes=Convolution.of)
def depthwise_conv_2d(input: Array, filter: Array, **attributes: Any) -> Array:
    """A convolution of each channel by its own filters, [H, W, channels, multiplier]."""
    return np.asarray(
        conv_2d.function(input, filter.reshape(_as_grouped(filter.shape)), **attributes)
    )
