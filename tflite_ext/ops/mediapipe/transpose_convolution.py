"""MediaPipe's transposed convolution."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tflite_ext.core.contract import Graph, Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Tensor
from tflite_ext.ops import twins
from tflite_ext.ops.base import ShippedOp, require_dtype, require_shape
from tflite_ext.ops.mediapipe.options import CONVOLUTION_FIELDS, WindowOptions, struct_help
from tflite_ext.ops.window import Axis, Padding, taps_of


@dataclass(frozen=True)
class TransposeConvolutionPlan:
    """What a backend needs to know about a Convolution2DTransposeBias node.

    The axes are those of the convolution that this undoes: `size` is our output's.
    """

    kernels: ClassVar = {"cpu": "mediapipe.transpose_convolution_recipe"}

    batches: int
    rows: Axis
    columns: Axis
    input_channels: int
    output_channels: int


class Convolution2DTransposeBias(ShippedOp):
    """A transposed convolution of data [N,H,W,Ci] by weights [Co,kh,kw,Ci], plus a bias [Co]."""

    name = "Convolution2DTransposeBias"
    versions = (1,)
    types = ("float32",)
    option_help = struct_help(CONVOLUTION_FIELDS)
    plan_type = TransposeConvolutionPlan

    def reshape(self, node: Node) -> TransposeConvolutionPlan:
        x, weights, bias, y = self.operands(node, inputs=3)
        options = WindowOptions.parse(node.raw_options, CONVOLUTION_FIELDS)
        require_dtype(weights, "weights", "float32")
        require_dtype(bias, "bias", "float32")
        require_shape(x, "input", "N", "H", "W", "C")
        require_shape(weights, "weights", "Co", "kh", "kw", x.shape[3])
        require_shape(bias, "bias", weights.shape[0])
        if 0 in x.shape[1:3] + weights.shape[1:3]:
            raise OpError(f"input is {x!r} and weights are {weights!r}; no side may be empty")
        rows, columns = (
            _undone_axis(x.shape[i], weights.shape[i], options.strides[i - 1], options.padding)
            for i in (1, 2)
        )
        y.resize((x.shape[0], rows.size, columns.size, weights.shape[0]))
        return TransposeConvolutionPlan(x.shape[0], rows, columns, x.shape[3], weights.shape[0])

    def eval(self, node: Node) -> None:
        x, weights, bias = (tensor.data for tensor in node.inputs)
        y = node.outputs[0].data
        y[...] = bias
        with np.errstate(all="ignore"):
            for (u, v), sources, targets in taps_of(node.plan.rows, node.plan.columns):
                y[targets] += x[sources] @ weights[:, u, v].T

    def lower(self, node: Node, graph: Graph) -> Tensor:
        (x, weights, bias), (y,) = node.inputs, node.outputs
        graph.fix_shapes()
        padding = WindowOptions.parse(node.raw_options, CONVOLUTION_FIELDS).padding
        rows, columns = node.plan.rows, node.plan.columns
        options = {"padding": "VALID", "stride_h": rows.stride, "stride_w": columns.stride}

        def convolve(shape: tuple[int, ...]) -> Tensor:
            inputs = [twins.integers(graph, shape), weights, x, bias]
            output = graph.tensor(shape)
            return graph.builtin("TRANSPOSE_CONV", inputs, output, options=options, version=3)

        if padding == "SAME" and all(_is_stock_same(axis) for axis in (rows, columns)):
            options["padding"] = "SAME"
            return convolve(y.shape)
        untrimmed = (axis.size + axis.before + axis.after for axis in (rows, columns))
        full = convolve((y.shape[0], *untrimmed, y.shape[3]))
        if full.shape == y.shape:
            return full
        corner = twins.integers(graph, (0, rows.before, columns.before, 0))
        extent = twins.integers(graph, y.shape)
        return graph.builtin("SLICE", [full, corner, extent], graph.tensor(y.shape))


def _undone_axis(size: int, filter: int, stride: int, padding: Padding) -> Axis:
    # MediaPipe's SAME is not always size * stride: 5 cells, filter 3 and stride 2 give 9.
    trim = max(0, filter - 1 - (size - 1) % stride) if padding == "SAME" else 0
    full = stride * (size - 1) + filter
    return Axis(full - trim, filter, stride, 1, trim // 2, trim - trim // 2, output=size)


def _is_stock_same(axis: Axis) -> bool:
    return axis.size == axis.output * axis.stride and axis.filter >= axis.stride
