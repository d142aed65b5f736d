"""TensorFlow's max pool that also says where each maximum was."""

from __future__ import annotations

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.ops.base import ShippedOp, flag_option, require_dtype
from tflite_ext.ops.pool.options import PoolOptions
from tflite_ext.ops.tensorflow.images.pool_3d import WINDOW_HELP
from tflite_ext.ops.tensorflow.types import REALS
from tflite_ext.ops.window import Axis, window_argmax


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
