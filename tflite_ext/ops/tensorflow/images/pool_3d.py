"""MaxPool3D and AvgPool3D: the windows of the two-dimensional pools, on one more axis."""

from __future__ import annotations

import functools

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array
from tflite_ext.ops.activation import REAL_BOUNDS, clamp
from tflite_ext.ops.base import ShippedOp
from tflite_ext.ops.pool.options import PoolOptions
from tflite_ext.ops.window import Axis, float16_sums, greater_of, reduce_windows

WINDOW_HELP = {
    "ksize, strides": "one entry for each axis",
    "padding": '"VALID" or "SAME"',
}


class Pool3D(ShippedOp):
    """A 3-D pool. A subclass says how each window becomes one value."""

    types = ("float16", "float32", "float64")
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
        counts = [axis.count if options.exclude_padding else axis.padded_count for axis in axes]
        divisors = functools.reduce(np.multiply.outer, counts)[..., None]
        wide = np.promote_types(x.dtype, np.float32)
        if x.dtype == np.float16 and not options.mixed_precision:
            sums = float16_sums(x, axes)
        else:
            sums = reduce_windows(x.astype(wide), axes, np.add, 0)
        return np.asarray(sums / divisors.astype(wide))
