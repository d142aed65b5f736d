"""Convolutions and dense layers with integer weights."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.base import require_shape
from tflite_ext.ops.builtins.base import constant, constant_integers
from tflite_ext.ops.builtins.dynamic_range import FloatArithmetic, Order
from tflite_ext.ops.builtins.product import ProductOp
from tflite_ext.ops.builtins.rescaling import Arithmetic
from tflite_ext.ops.window import VALID, Axis, taps_of

SAMPLE_ROWS, SAMPLE_DEPTH, SAMPLE_COLUMNS = 17, 11, 31
"""None of them fills stock's last vector, and nor does the number of results."""
IN_VECTORS = (
    Arithmetic("twice upward", remainder_rounds_twice=True),
    Arithmetic("once", remainder_rounds_twice=True),
)
MOST_DEPTHWISE_TAPS = 500
"""The 32-bit sum of so many 16-bit products cannot overflow."""


class Convolution(NamedTuple):
    """Windows over [images, height, width, channels]. A dense layer is one of 1 by 1."""

    images: int
    down: Axis
    across: Axis
    channels: int
    groups: int
    columns: int
    spans: int
    is_depthwise: bool = False
    """Whether the columns are the last axis of the weights, and not the first."""

    @property
    def depth(self) -> int:
        return self.down.filter * self.across.filter * self.channels // self.groups

    def sums(self, x: Array, weights: Array) -> Array:
        down, across, groups = self.down, self.across, self.groups
        x = x.reshape(self.images, down.size, across.size, groups, -1)
        weights = weights.transpose(3, 1, 2, 0) if self.is_depthwise else weights
        weights = weights.reshape(groups, self.columns // groups, down.filter, across.filter, -1)
        sums = np.zeros((self.images, down.output, across.output, *weights.shape[:2]))
        for (u, v), windows, cells in taps_of(down, across):
            if groups == 1:
                sums[windows][..., 0, :] += x[cells][..., 0, :] @ weights[0, :, u, v].T
            else:
                sums[windows] += np.einsum("...gc,goc->...go", x[cells], weights[:, :, u, v])
        return sums.reshape(*sums.shape[:3], self.columns)


class TransposedConvolution(NamedTuple):
    """The axes are those of the convolution that goes from the output to the input."""

    images: int
    down: Axis
    across: Axis
    channels: int
    columns: int
    spans: int = 0

    @property
    def depth(self) -> int:
        return self.down.filter * self.across.filter * self.channels

    def sums(self, x: Array, weights: Array) -> Array:
        sums = np.zeros((self.images, self.down.size, self.across.size, self.columns))
        for (u, v), windows, cells in taps_of(self.down, self.across):
            sums[cells] += x[windows] @ weights[:, u, v].T
        return sums


def _axes(node: Node, image: Shape, weights: Shape) -> tuple[Axis, Axis]:
    options = node.options
    if options["padding"] not in ("SAME", "VALID"):
        raise OpError(f"its padding is {options['padding']}")
    down, across = (
        Axis.of(
            name,
            image[axis],
            weights[axis],
            options[f"stride_{name[0]}"],
            "SAME" if options["padding"] == "SAME" else VALID,
            dilation=options.get(f"dilation_{name[0]}_factor", 1),
            allow_empty=True,
        )
        for axis, name in ((1, "height"), (2, "width"))
    )
    return down, across


def _sample_sizes(shape: Convolution) -> tuple[int, int]:
    """The rows and columns. Stock has a kernel of its own for one row that is not too short."""
    rows = shape.images * shape.down.output * shape.across.output
    is_vector = rows == 1 and shape.columns >= 4 and shape.depth >= 8
    return (1, 8 * SAMPLE_COLUMNS + 7) if is_vector else (SAMPLE_ROWS, SAMPLE_COLUMNS)


def _has_several_scales(weights: Tensor) -> bool:
    assert weights.quantization
    return min(weights.quantization.scales) < max(weights.quantization.scales)


class Conv2D(ProductOp):
    """A convolution, which may be strided, dilated and grouped."""

    name = "CONV_2D"

    def geometry(self, node: Node) -> Convolution:
        x, weights = node.inputs[:2]
        require_shape(x, "input", "batch", "height", "width", "channels")
        (images, *_, channels), (columns, *_, group_channels) = x.shape, weights.shape
        groups, spare = divmod(channels, group_channels)
        if spare or columns % groups:
            raise OpError(f"{channels} channels do not fit weights of {list(weights.shape)}")
        if groups > 1 and x.type_name == "float32" and not self.is_asymmetric(node):
            raise OpError("stock needs a scale for each channel here")
        down, across = _axes(node, x.shape, weights.shape)
        node.outputs[0].resize((images, down.output, across.output, columns))
        return Convolution(images, down, across, channels, groups, columns, images)

    def sample_shapes(self, node: Node, geometry: Convolution) -> tuple[Shape, Shape]:
        (rows, columns), groups = _sample_sizes(geometry), min(geometry.groups, 2)
        return (rows, 1, 1, groups * SAMPLE_DEPTH), (groups * columns, 1, 1, SAMPLE_DEPTH)

    def is_asymmetric(self, node: Node) -> bool:
        return _has_several_scales(node.inputs[1])

    def has_only_plain_loops(self, node: Node) -> bool:
        x, weights = node.inputs[:2]
        is_grouped = bool(x) and x.shape[-1:] != weights.shape[-1:]
        return is_grouped or super().has_only_plain_loops(node)


class DepthwiseConv2D(ProductOp):
    """A convolution of each channel by itself."""

    name = "DEPTHWISE_CONV_2D"
    column_axis = 3
    own_ways = (*IN_VECTORS, FloatArithmetic(True, Order.WEIGHTS_FIRST, Order.INPUT_FIRST))

    def geometry(self, node: Node) -> Convolution:
        x, weights = node.inputs[:2]
        require_shape(x, "input", "batch", "height", "width", "channels")
        require_shape(weights, "the weights", 1, "height", "width", "channels")
        (images, *_, channels), columns = x.shape, weights.shape[3]
        multiplier, spare = divmod(columns, channels)
        reads_option = x.dtype.itemsize > 1  # stock's 8-bit kernels go by the shapes alone
        if spare or (reads_option and multiplier != node.options["depth_multiplier"]):
            raise OpError(f"{channels} channels do not fit weights of {list(weights.shape)}")
        if weights.size > columns * MOST_DEPTHWISE_TAPS:
            raise OpError(f"a window has over {MOST_DEPTHWISE_TAPS} cells")
        if x.type_name == "float32" and len(weights.quantization.scales) != columns:
            raise OpError("stock needs a scale for each channel here")
        down, across = _axes(node, x.shape, weights.shape)
        node.outputs[0].resize((images, down.output, across.output, columns))
        return Convolution(images, down, across, channels, channels, columns, images, True)

    def sample_shapes(self, node: Node, geometry: Convolution) -> tuple[Shape, Shape]:
        columns = SAMPLE_COLUMNS * geometry.columns // geometry.channels
        return (SAMPLE_ROWS, 1, 1, SAMPLE_COLUMNS), (1, 1, 1, columns)

    def is_asymmetric(self, node: Node) -> bool:
        return True

    def is_faster(self, node: Node) -> bool:
        """Several columns for each of several channels go through the general product."""
        x, y = node.inputs[0], node.outputs[0]
        channels, columns = (t.shape[-1] if t and t.shape else 1 for t in (x, y))
        return not channels < columns < 4 * channels and super().is_faster(node)


class FullyConnected(ProductOp):
    """A dense layer."""

    name = "FULLY_CONNECTED"
    weights_rank = 2
    own_ways = (Arithmetic("float64"),)

    def geometry(self, node: Node) -> Convolution:
        x, (columns, depth) = node.inputs[0], node.inputs[1].shape
        if node.options.get("weights_format", "DEFAULT") != "DEFAULT":
            raise OpError("its weights are shuffled")
        keeps = node.options.get("keep_num_dims")
        rows, spare = divmod(x.size, depth)
        if spare or (keeps and x.shape[-1:] != (depth,)):
            raise OpError(f"an input of {list(x.shape)} has no rows of {depth} values")
        node.outputs[0].resize((*x.shape[:-1], columns) if keeps else (rows, columns))
        down, across = Axis.of("rows", rows, 1, 1, VALID), Axis.of("columns", 1, 1, 1, VALID)
        return Convolution(1, down, across, depth, 1, columns, rows)

    def sample_shapes(self, node: Node, geometry: Convolution) -> tuple[Shape, Shape]:
        rows, columns = _sample_sizes(geometry)
        return (rows, SAMPLE_DEPTH), (columns, SAMPLE_DEPTH)


class TransposeConv(ProductOp):
    """The gradient of a convolution."""

    name = "TRANSPOSE_CONV"
    types = ()
    own_ways = IN_VECTORS
    input_place, bias_place = 2, 3

    def geometry(self, node: Node) -> TransposedConvolution:
        sizes, weights, x = node.inputs[:3]
        require_shape(sizes, "the output's shape", 4)
        shape = tuple(constant_integers(sizes, "the output's shape").tolist())
        node.outputs[0].resize(shape)
        down, across = _axes(node, shape, weights.shape)
        require_shape(x, "input", shape[0], down.output, across.output, weights.shape[3])
        require_shape(weights, "the weights", shape[3], "height", "width", "channels")
        return TransposedConvolution(shape[0], down, across, x.shape[3], shape[3])

    def sample_shapes(self, node: Node, geometry: Any) -> tuple[Shape, Shape]:
        return (SAMPLE_ROWS, 1, 1, SAMPLE_DEPTH), (SAMPLE_COLUMNS, 1, 1, SAMPLE_DEPTH)

    def sample_node(self, node: Node, x: Tensor, weights: Tensor, bias: Any, y: Tensor) -> Node:
        sizes = constant(np.array([*x.shape[:3], weights.shape[0]], np.int32))
        inputs = [sizes, weights, x, bias][: len(node.inputs)]
        return Node(node.name, inputs, [y], node.options, host=node.host)
