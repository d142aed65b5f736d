"""The pools that only TensorFlow has: on one more axis, or with the place of each maximum."""

from __future__ import annotations

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array
from tflite_ext.ops.activation import REAL_BOUNDS, clamp
from tflite_ext.ops.base import ShippedOp, flag_option, require_dtype
from tflite_ext.ops.pool.options import PoolOptions
from tflite_ext.ops.tensorflow.types import FLOATS, REALS
from tflite_ext.ops.window import Axis, greater_of, reduce_windows, window_argmax, window_means

WINDOW_HELP = {
    "ksize, strides": "one entry for each axis",
    "padding": '"VALID" or "SAME"',
}


class Pool3D(ShippedOp):
    """A 3-D pool. A subclass says how each window becomes one value."""

    types = FLOATS
    option_help = WINDOW_HELP | {"data_format": '"NDHWC" (default) or "NCDHW"'}

    def reshape(self, node: Node) -> tuple[PoolOptions, tuple[Axis, ...]]:
        x, y = self.operands(node, inputs=1)
        options = PoolOptions.parse(node.options, rank=3)
        axes = options.axes(x.shape)
        y.resize(options.output_shape(x.shape, axes))
        return options, axes

    def eval(self, node: Node) -> None:
        options, axes = node.plan
        x, y = node.inputs[0].data, node.outputs[0].data
        if options.channels_first:
            x, y = np.moveaxis(x, 1, -1), np.moveaxis(y, 1, -1)
        with np.errstate(all="ignore"):
            y[...] = clamp(self.pool(x, axes, options), *REAL_BOUNDS[options.activation])

    def pool(self, x: Array, axes: tuple[Axis, ...], options: PoolOptions) -> Array:
        raise NotImplementedError


class MaxPool3D(Pool3D):
    """The largest value of each three-dimensional window."""

    name = "MaxPool3D"

    def pool(self, x: Array, axes: tuple[Axis, ...], options: PoolOptions) -> Array:
        return reduce_windows(x, axes, greater_of, -np.inf)


class AvgPool3D(Pool3D):
    """The mean of each three-dimensional window."""

    name = "AvgPool3D"

    def pool(self, x: Array, axes: tuple[Axis, ...], options: PoolOptions) -> Array:
        in_float16 = x.dtype == np.float16 and not options.mixed_precision
        x = x.astype(np.promote_types(x.dtype, np.float32))
        return window_means(
            x, axes, count_padding=not options.exclude_padding, in_float16=in_float16
        )


class MaxPoolWithArgmax(ShippedOp):
    """Each window's first maximum, and its flattened index (row * W + column) * C + channel."""

    name = "MaxPoolWithArgmax"
    types = REALS
    option_help = WINDOW_HELP | {"include_batch_in_index": "true adds batch * H * W * C"}

    def reshape(self, node: Node) -> tuple[tuple[Axis, ...], bool]:
        x, values, indices = self.operands(node, inputs=1, outputs=2)
        require_dtype(indices, "the indices output", "int32", "int64")
        batch_key = "include_batch_in_index"
        options = PoolOptions.parse(node.options, ignore=("Targmax", batch_key))
        if options.channels_first or options.activation != "NONE":
            raise OpError("it is NHWC only, and has no activation")
        axes = options.axes(x.shape)
        for output in (values, indices):
            output.resize(options.output_shape(x.shape, axes))
        return axes, flag_option(batch_key, node.options.get(batch_key, False))

    def eval(self, node: Node) -> None:
        (rows, columns), include_batch = node.plan
        x = node.inputs[0].data
        _, row, column = window_argmax(x, rows, columns)
        batch, channel = np.arange(x.shape[0]).reshape(-1, 1, 1, 1), np.arange(x.shape[3])
        node.outputs[0].data[...] = x[batch, row, column, channel]
        row += batch * rows.size * include_batch
        node.outputs[1].data[...] = (row * columns.size + column) * x.shape[3] + channel
