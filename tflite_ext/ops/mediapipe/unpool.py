"""The reverse of a max pool, in MediaPipe's form and in TensorFlow's."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array
from tflite_ext.ops.base import ShippedOp, require_dtype, require_shape
from tflite_ext.ops.mediapipe.options import POOL_FIELDS, WindowOptions, struct_help
from tflite_ext.ops.window import Axis, Padding


@dataclass(frozen=True)
class UnpoolPlan:
    """What a backend needs to know about a MaxUnpooling2D node.

    The axes are those of the pool that this undoes: `size` is our output's.
    """

    kernels: ClassVar = {"cpu": "mediapipe.unpool_recipe"}

    batches: int
    rows: Axis
    columns: Axis
    channels: int


class FlatUnpoolPlan(UnpoolPlan):
    """TensorFlow's form, whose int32 indices count through one whole image of the output."""


class MaxUnpooling2D(ShippedOp):
    """Zeros, with each value back where MaxPoolingWithArgmax2D or MaxPoolWithArgmax found it."""

    name = "MaxUnpooling2D"
    versions = (1,)
    types = ("float32",)
    option_help = struct_help(POOL_FIELDS)
    is_exact = True
    plan_type = UnpoolPlan

    def reshape(self, node: Node) -> UnpoolPlan:
        x, indices, y = self.operands(node, inputs=2)
        options = WindowOptions.parse(node.raw_options, POOL_FIELDS)
        require_dtype(indices, "indices", "float32", "int32")
        require_shape(x, "input", "N", "H", "W", "C")
        require_shape(indices, "indices", *x.shape)
        is_flat = indices.dtype == np.int32
        undo = partial(_undone_flat_axis, padding=options.padding) if is_flat else _undone_axis
        rows, columns = map(undo, x.shape[1:3], options.filter, options.strides)
        y.resize((x.shape[0], rows.size, columns.size, x.shape[3]))
        return (FlatUnpoolPlan if is_flat else UnpoolPlan)(x.shape[0], rows, columns, x.shape[3])

    def eval(self, node: Node) -> None:
        values, indices = (tensor.data for tensor in node.inputs)
        y, rows, columns = node.outputs[0].data, node.plan.rows, node.plan.columns
        y[...] = 0
        if isinstance(node.plan, FlatUnpoolPlan):
            images = y.reshape(len(y), rows.size * columns.size * y.shape[3])
            outside = (indices < 0) | (indices >= images.shape[1])
            _refuse(indices, outside, f"an image of the output, {list(y.shape[1:])}")
            images[np.arange(len(y)).reshape(-1, 1, 1, 1), indices] = values
            return
        cells = rows.filter * columns.filter
        _refuse(indices, ~((indices > -1) & (indices < cells)), f"its window of {cells} cells")
        row, column = np.divmod(indices.astype(np.int64), columns.filter)
        row += rows.starts[:, None, None]
        column += columns.starts[:, None]
        outside = (row < 0) | (row >= rows.size) | (column < 0) | (column >= columns.size)
        _refuse(indices, outside, f"the output, {list(y.shape)}")
        batch, _, _, channel = np.indices(values.shape, sparse=True)
        y[batch, row, column, channel] = values


def _undone_axis(size: int, filter: int, stride: int) -> Axis:
    total = max(0, (size - 1) * stride + filter - size * filter)
    return Axis(size * filter, filter, stride, 1, total // 2, total - total // 2, output=size)


def _undone_flat_axis(size: int, filter: int, stride: int, padding: Padding) -> Axis:
    full = size * stride if padding == "SAME" else (size - 1) * stride + filter
    return Axis(full, filter, stride, 1, 0, 0, output=size)


def _refuse(indices: Array, bad: Array, place: str) -> None:
    if bad.any():
        position = np.argwhere(bad)[0].tolist()
        raise OpError(f"index {indices[*position]:g} at {position} points outside {place}")
