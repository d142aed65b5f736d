"""MediaPipe's max pool that also says where each maximum was."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.ops.activation import REAL_BOUNDS, clamp
from tflite_ext.ops.base import ShippedOp, require_dtype, require_shape
from tflite_ext.ops.mediapipe.options import POOL_FIELDS, WindowOptions, struct_help
from tflite_ext.ops.window import Axis, axes_of, window_argmax

INDEX_OFFSET = np.float32(0.1)  # MediaPipe adds it, so that truncation never falls short


@dataclass(frozen=True)
class ArgmaxPoolPlan:
    """What a backend needs to know about a MaxPoolingWithArgmax2D node."""

    kernels: ClassVar = {"cpu": "mediapipe.argmax_pool_recipe"}

    batches: int
    rows: Axis
    columns: Axis
    channels: int
    low: float
    high: float


class MaxPoolingWithArgmax2D(ShippedOp):
    """Each window's first maximum, and its index within the window as a float."""

    name = "MaxPoolingWithArgmax2D"
    versions = (1,)
    types = ("float32",)
    option_help = struct_help(POOL_FIELDS)
    is_exact = True
    plan_type = ArgmaxPoolPlan

    def reshape(self, node: Node) -> ArgmaxPoolPlan:
        x, values, indices = self.operands(node, inputs=1, outputs=2)
        options = WindowOptions.parse(node.raw_options, POOL_FIELDS)
        require_dtype(indices, "the indices output", "float32")
        require_shape(x, "input", "N", "H", "W", "C")
        rows, columns = axes_of(
            x.shape[1:3], options.filter, options.strides, [options.padding] * 2
        )
        for output in (values, indices):
            output.resize((x.shape[0], rows.output, columns.output, x.shape[3]))
        low, high = REAL_BOUNDS[options.activation]
        return ArgmaxPoolPlan(x.shape[0], rows, columns, x.shape[3], low, high)

    def eval(self, node: Node) -> None:
        plan = node.plan
        best, row, column = window_argmax(node.inputs[0].data, plan.rows, plan.columns)
        row -= plan.rows.starts[:, None, None]
        column -= plan.columns.starts[:, None]
        # Where nothing beats minus infinity, MediaPipe reports index 0, even in the padding.
        index = np.where(best > -np.inf, row * plan.columns.filter + column, 0)
        node.outputs[0].data[...] = clamp(best, plan.low, plan.high)
        node.outputs[1].data[...] = index.astype(np.float32) + INDEX_OFFSET
