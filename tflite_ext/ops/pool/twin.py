"""Pools as builtins.

Stock's pools know only SAME and VALID. Any other geometry becomes a VALID pool over an input
that is padded, or rearranged so that each window's cells lie side by side.
"""

from __future__ import annotations

import numpy as np

from tflite_ext.core.contract import Graph, Node
from tflite_ext.core.errors import NoTwinError
from tflite_ext.core.tensor import Tensor
from tflite_ext.ops import twins
from tflite_ext.ops.pool.options import PoolOptions
from tflite_ext.ops.pool.plan import PoolPlan, WidePoolPlan, per_window
from tflite_ext.ops.window import VALID, Axis, lowest_of

BUILTINS = {"max": "MAX_POOL_2D", "average": "AVERAGE_POOL_2D", "l2": "L2_POOL_2D"}
MAX_SPREAD_ELEMENTS = 2**28


def lower_pool(node: Node, graph: Graph) -> Tensor:
    plan: PoolPlan = node.plan
    options = PoolOptions.parse(node.options, over_channels=True)
    (x,), (y,) = node.inputs, node.outputs
    if plan.float16_sums:
        raise NoTwinError("no builtin keeps its sums in float16")
    if isinstance(plan, WidePoolPlan):
        raise NoTwinError(f"no builtin pools {x.type_name}")
    over_channels = options.channel_group > 1
    scheme = _stock_padding(plan, options)
    # Where padding stays out of a divisor, the result needs a factor, which integers lack.
    reweighted = scheme is None and plan.kind != "max" and _has_partial_divisors(plan)
    is_faulty = bool(twins.stock_faults(BUILTINS[plan.kind], node))
    through_float = reweighted or x.dtype.kind == "f" or is_faulty
    if through_float:
        x = twins.to_float(graph, x)
    if over_channels:
        x = twins.reshape(graph, x, plan.input_shape)
    elif options.channels_first:
        x = twins.transpose(graph, x, (0, 2, 3, 1))
    if scheme is None or options.filter is None or options.ceil or over_channels:
        graph.fix_shapes()

    strides = [axis.stride for axis in plan.axes]
    if scheme is None:
        x = _padded(graph, x, plan)
        for position, axis in enumerate(plan.axes, start=1):
            if axis.dilation > 1:
                x = _spread(graph, x, position, axis)
                strides[position - 1] = axis.filter
    pooled = graph.builtin(
        BUILTINS[plan.kind],
        [x],
        twins.like(graph, x, (x.shape[0], plan.rows.output, plan.columns.output, x.shape[3])),
        options={
            "padding": scheme or "VALID",
            "filter_height": plan.rows.filter,
            "filter_width": plan.columns.filter,
            "stride_h": strides[0],
            "stride_w": strides[1],
            "fused_activation_function": "NONE" if reweighted else options.activation,
        },
    )
    if reweighted:
        share = plan.rows.filter * plan.columns.filter / per_window(plan.divisors)
        factors = (np.sqrt(share) if plan.kind == "l2" else share).astype(np.float32)
        activation = {"fused_activation_function": options.activation}
        pooled = graph.builtin("MUL", [pooled, graph.constant(factors)], options=activation)
    if plan.kind == "l2" and plan.high == np.inf:
        pooled = _with_infinities(graph, pooled)
    if over_channels:
        pooled = twins.reshape(graph, pooled, y.shape)
    elif options.channels_first:
        pooled = twins.transpose(graph, pooled, (0, 3, 1, 2))
    if through_float and y.dtype.kind != "f" and y.quantization is None and plan.kind != "max":
        graph.approximate()
        # tflite-runtime's reference kernels lack ROUND.
        pooled = graph.builtin("FLOOR", [graph.builtin("ADD", [pooled, graph.constant(0.5)])])
    return twins.from_float(graph, pooled, y) if through_float else pooled


def _with_infinities(graph: Graph, roots: Tensor) -> Tensor:
    """L2_POOL_2D clamps to the largest float on every kernel set. No finite root is that large."""
    largest = graph.constant(np.finfo(np.float32).max)
    was_clamped = graph.builtin("GREATER_EQUAL", [roots, largest], graph.tensor(roots.shape, bool))
    inputs = [was_clamped, graph.constant(np.float32(np.inf)), roots]
    return graph.builtin("SELECT_V2", inputs, twins.like(graph, roots))


def _stock_padding(plan: PoolPlan, options: PoolOptions) -> str | None:
    """The stock padding scheme that gives the same windows and divisors, if there is one."""
    if any(axis.dilation > 1 for axis in plan.axes):
        return None
    if plan.count_padding and any(axis.before or axis.after for axis in plan.axes):
        return None
    if options.padding[0] != "SAME" and all(_padding_used(axis) == VALID for axis in plan.axes):
        return "VALID"
    for axis in plan.axes:
        same = Axis.of("size", axis.size, axis.filter, axis.stride, "SAME")
        if (same.before, same.output) != (axis.before, axis.output):
            return None
    return "SAME"


def _has_partial_divisors(plan: PoolPlan) -> bool:
    return any(
        (divisors != axis.filter).any()
        for divisors, axis in zip(plan.divisors, plan.axes, strict=True)
    )


def _padding_used(axis: Axis) -> tuple[int, int]:
    reach = (axis.output - 1) * axis.stride + axis.span - axis.before
    return axis.before, max(0, reach - axis.size)


def _padded(graph: Graph, x: Tensor, plan: PoolPlan) -> Tensor:
    pads = np.array([VALID, _padding_used(plan.rows), _padding_used(plan.columns), VALID])
    if not pads.any():
        return x
    if plan.kind != "max":
        neutral: float = 0 if x.dtype.kind == "f" else plan.zero_point
    else:
        neutral = lowest_of(x.dtype)
    value = graph.constant(np.array(neutral, x.dtype), x.quantization)
    padded = _bounded(graph, x, (np.array(x.shape) + pads.sum(axis=1)).tolist())
    return graph.builtin("PADV2", [x, twins.integers(graph, pads), value], padded)


def _spread(graph: Graph, x: Tensor, position: int, axis: Axis) -> Tensor:
    shape = (*x.shape[:position], axis.output * axis.filter, *x.shape[position + 1 :])
    spread = _bounded(graph, x, list(shape))
    cells = (axis.starts + axis.before)[:, None] + np.arange(axis.filter) * axis.dilation
    indices = twins.integers(graph, cells.ravel())
    return graph.builtin("GATHER", [x, indices], spread, options={"axis": position})


def _bounded(graph: Graph, x: Tensor, shape: list[int]) -> Tensor:
    if np.prod(np.maximum(shape, 1), dtype=float) > MAX_SPREAD_ELEMENTS:
        raise NoTwinError(f"stock would need a padded copy of shape {shape}")
    return twins.like(graph, x, shape)
