"""The builtin nodes that `builtins="auto"` takes for speed. docs/performance.md has the figures.

Taking a node from XNNPACK cuts its graph in two, so a small gain on the node is a loss on the
model. The measurements lead to the same table on both runtimes.
"""

from __future__ import annotations

from tflite_ext.contract import Node
from tflite_ext.ops.pool_plan import PoolPlan

INTEGERS = ("int8", "uint8", "int16")
FASTER = {
    "Abs": INTEGERS,
    "PRelu": INTEGERS,
    "MaxPool": INTEGERS,
    "AveragePool": INTEGERS,
    "L2Pool": ("float32",),
}
MIN_OVERLAP = 25
"""A pool of any type is taken once each cell lies in this many windows: 5x5 at stride 1."""


def is_faster(node: Node) -> bool:
    """Whether a model gains when our native kernel takes this prepared node from stock."""
    if node.inputs[0].dtype.name in FASTER.get(node.name, ()):
        return True
    return isinstance(node.plan, PoolPlan) and _overlap(node.plan) >= MIN_OVERLAP


def _overlap(plan: PoolPlan) -> float:
    rows, columns = (min(axis.filter / axis.stride, axis.output) for axis in plan.axes)
    return rows * columns
