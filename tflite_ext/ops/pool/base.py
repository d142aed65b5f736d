"""What MaxPool, AveragePool and L2Pool share."""

from __future__ import annotations

import functools
from typing import ClassVar

import numpy as np

from tflite_ext.core.contract import Graph, Node
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.ops.activation import clamp, clamp_bounds
from tflite_ext.ops.base import QUANTIZABLE, ShippedOp, is_quantized
from tflite_ext.ops.fixed_point import Rescale
from tflite_ext.ops.pool.options import OPTION_HELP, PoolOptions
from tflite_ext.ops.pool.plan import KERNEL_TYPES, PoolKind, PoolPlan, WidePoolPlan, per_window
from tflite_ext.ops.pool.twin import lower_pool
from tflite_ext.ops.window import reduce_windows, window_means

MIN_OVERLAP = 25
"""A pool of any type is worth taking once each cell lies in this many windows: 5x5 at stride 1."""


class Pool(ShippedOp):
    """A 2-D pool. A subclass says how a window of floats, or of integers, becomes one value."""

    kind: ClassVar[PoolKind]
    option_help = OPTION_HELP
    plan_type = PoolPlan
    eval_steps = ("eval", "pool_floats", "pool_integers")
    faster_types: ClassVar[tuple[str, ...]] = QUANTIZABLE

    def create(self, node: Node) -> None:
        x, y = self.operands(node, inputs=1)
        self._options = options = PoolOptions.parse(node.options, over_channels=True)
        rescale = Rescale.between(x, y, node.host) if is_quantized(x) else None
        low, high = clamp_bounds(options.activation, y)
        summed = self.kind != "max"
        self._plan_for = functools.partial(
            PoolPlan if x.type_name in KERNEL_TYPES else WidePoolPlan,
            kind=self.kind,
            dtype=x.dtype,
            count_padding=summed and not options.exclude_padding,
            float16_sums=summed and x.dtype == np.float16 and not options.mixed_precision,
            zero_point=rescale.input_zero_point if rescale else 0,
            rescale=rescale if self.kind == "l2" or x.quantization != y.quantization else None,
            low=low,
            high=high,
        )

    def reshape(self, node: Node) -> PoolPlan:
        batches, (rows, columns), channels, shape = self._options.planes(node.inputs[0].shape)
        node.outputs[0].resize(shape)
        return self._plan_for(batches=batches, rows=rows, columns=columns, channels=channels)

    def eval(self, node: Node) -> None:
        plan, y = node.plan, node.outputs[0]
        x = node.inputs[0].data.reshape(plan.input_shape)
        with np.errstate(all="ignore"):
            if x.dtype.kind == "f":
                pooled = self.pool_floats(x.astype(np.promote_types(x.dtype, np.float32)), plan)
            else:
                pooled = self.pool_integers(x if x.itemsize == 8 else x.astype(np.int64), plan)
            y.data[...] = clamp(pooled, plan.low, plan.high).reshape(y.shape)

    def pool_floats(self, x: Array, plan: PoolPlan) -> Array:
        raise NotImplementedError

    def pool_integers(self, x: Array, plan: PoolPlan) -> Array:
        raise NotImplementedError

    def lower(self, node: Node, graph: Graph) -> Tensor:
        return lower_pool(node, graph)

    def is_faster(self, node: Node) -> bool:
        rows, columns = (min(axis.filter / axis.stride, axis.output) for axis in node.plan.axes)
        return node.inputs[0].type_name in self.faster_types or rows * columns >= MIN_OVERLAP


def float_mean(x: Array, plan: PoolPlan) -> Array:
    """Each window's mean, in the type of `x`."""
    return window_means(
        x, plan.axes, count_padding=plan.count_padding, in_float16=plan.float16_sums
    )


def weighted_sums(centred: Array, plan: PoolPlan) -> Array:
    """Each window's exact integer sum, times its float32 weight."""
    sums = reduce_windows(centred, plan.axes, np.add, 0)
    return np.asarray(sums.astype(np.float32) * per_window(plan.weights))
