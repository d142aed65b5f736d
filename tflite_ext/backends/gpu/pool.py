"""How a pool's windows are shared out among work items. Each API has the same four kernels."""

from __future__ import annotations

import math

import numpy as np

from tflite_ext.backends.gpu.recipe import Program, Recipe, Setting, Step
from tflite_ext.core.tensor import Array
from tflite_ext.ops.pool.plan import PoolPlan

KINDS = ("max", "average", "l2")  # numbered in this order in pool_arithmetic.cl and .wgsl
MAX_STRIP_FILTER = 7
MAX_ONE_PASS_CELLS = 36
WINDOW = np.dtype([("first", "i4"), ("count", "i4"), ("divisor", "i4"), ("weight", "f4")])
WINDOW_TABLES = ("row_windows", "column_windows")


def recipe(plan: PoolPlan, program: Program, *, lanes: int, strip: int, total_bytes: int) -> Recipe:
    """`lanes` channels make a pack. With a `strip`, the program must have `strip_defines`."""
    rows = plan.rows
    line = plan.batches * plan.columns.output * plan.channels  # one row of every batch's output
    packs, scratch_bytes = line // lanes, 0
    if strip:
        strips = math.ceil(rows.output / strip)
        steps = [Step("pool_strips", strips * packs, ("x", "y", *WINDOW_TABLES))]
    elif _suits_two_passes(plan):
        scratch_bytes = rows.size * line * total_bytes
        steps = [
            Step("pool_across", rows.size * packs, ("x", "scratch", "column_windows")),
            Step("pool_down", rows.output * packs, ("scratch", "y", *WINDOW_TABLES)),
        ]
    else:
        steps = [Step("pool_windows", rows.output * packs, ("x", "y", *WINDOW_TABLES))]
    return Recipe(
        program,
        steps=tuple(steps),
        dtype=plan.dtype,
        largest_tensor=largest_tensor(plan),
        tables={name: _windows(plan, axis) for axis, name in enumerate(WINDOW_TABLES)},
        scratch_bytes=scratch_bytes,
    )


def largest_tensor(plan: PoolPlan) -> int:
    outputs = plan.batches * plan.rows.output * plan.columns.output * plan.channels
    return max(math.prod(plan.input_shape), outputs)


def strip_height(plan: PoolPlan) -> int:
    """How many outputs an item of pool_strips makes, or 0 where that kernel does not suit."""
    if plan.float16_sums or not all(
        axis.dilation == 1 and axis.stride <= axis.filter <= MAX_STRIP_FILTER for axis in plan.axes
    ):
        return 0
    return 4 if plan.rows.stride == 1 else 2  # strided windows have fewer rows to share


def strip_defines(plan: PoolPlan, strip: int) -> dict[str, str | int]:
    return {
        "STRIP": strip,
        "STRIP_SPAN": (strip - 1) * plan.rows.stride + plan.rows.filter,
        "ROW_FILTER": plan.rows.filter,
        "ROW_STRIDE": plan.rows.stride,
        "ROWS_BEFORE": plan.rows.before,
        "COLUMN_FILTER": plan.columns.filter,
        "COLUMN_STRIDE": plan.columns.stride,
        "COLUMNS_BEFORE": plan.columns.before,
    }


def settings(plan: PoolPlan, lanes: int) -> dict[str, Setting]:
    # Settings are ints, so float bounds travel as their bits.
    stored_as = np.float32 if plan.dtype.kind == "f" else np.int32
    low, high = np.array([plan.low, plan.high], stored_as).view(np.int32).tolist()
    return {
        "KIND": KINDS.index(plan.kind),
        "HEIGHT": plan.rows.size,
        "WIDTH": plan.columns.size,
        "PACKS": plan.channels // lanes,
        "OUTPUT_HEIGHT": plan.rows.output,
        "OUTPUT_WIDTH": plan.columns.output,
        "ROW_DILATION": plan.rows.dilation,
        "COLUMN_DILATION": plan.columns.dilation,
        "FLOAT16_SUMS": plan.float16_sums,
        "LOW": low,
        "HIGH": high,
    }


def _suits_two_passes(plan: PoolPlan) -> bool:
    height, width = plan.rows.most_cells, plan.columns.most_cells
    # The first pass totals every row of the input, so the windows had better need most of them.
    needs_most_rows = 2 * int(plan.rows.count.sum()) >= plan.rows.size
    is_large = min(height, width) > 1 and height * width > MAX_ONE_PASS_CELLS
    return is_large and needs_most_rows and not plan.float16_sums


def _windows(plan: PoolPlan, axis: int) -> Array:
    """A `Window` for each output position along the rows (0) or the columns (1)."""
    windows = np.zeros(plan.axes[axis].output, WINDOW)
    windows["first"] = plan.axes[axis].first
    windows["count"] = plan.axes[axis].count
    windows["divisor"] = plan.divisors[axis]
    if plan.rescale is not None:
        windows["weight"] = plan.weights[axis]
    return windows
