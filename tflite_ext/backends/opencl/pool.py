"""A pool, as a job for pool.cl."""

from __future__ import annotations

import math

import numpy as np

from tflite_ext.backends.opencl.job import (
    MAX_PACK_BYTES,
    SPECIALIZE_FROM,
    Job,
    Program,
    Setting,
    Step,
    element_defines,
    rescale_settings,
    widest_lanes,
)
from tflite_ext.ops.pool.average import MAX_DIVISOR
from tflite_ext.ops.pool.plan import PoolPlan
from tflite_ext.tensor import Array

KINDS = ("max", "average", "l2")  # in the order of the enum in pool_arithmetic.cl
MAX_LANES = 4  # each lane has its own totals, and more of them crowd the registers
MAX_STRIP_FILTER = 7
MAX_ONE_PASS_CELLS = 36
MAX_INT_CELLS = 2**14  # so many terms of 16 bits, with the zero point's share, fit an int
WINDOW = np.dtype([("first", "i4"), ("count", "i4"), ("divisor", "i4"), ("weight", "f4")])
WINDOW_TABLES = ("row_windows", "column_windows")


def pool_job(plan: PoolPlan) -> Job:
    rows, columns = plan.axes
    line = plan.batches * columns.output * plan.channels  # one row of every batch's output
    largest = max(math.prod(plan.input_shape), rows.output * line)
    specialized = largest >= SPECIALIZE_FROM
    lanes = min(widest_lanes(plan.dtype, plan.channels), MAX_LANES) if specialized else 1
    total, total_bytes = _total_type(plan, specialized)
    defines = {
        **element_defines(plan.dtype, lanes),
        "MAX_DIVISOR": MAX_DIVISOR,
        "TOTAL": total,
        "TOTALS_ALIGNMENT": min(lanes * total_bytes, MAX_PACK_BYTES),
    }
    packs, scratch_bytes = line // lanes, 0
    if specialized and _suits_strips(plan):
        strip = 4 if rows.stride == 1 else 2  # strided windows have fewer rows to share
        defines |= {"STRIP": strip, **_geometry_defines(plan)}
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
    return Job(
        Program(("pool_arithmetic.cl", "pool.cl"), defines, _settings(plan, lanes), specialized),
        steps=tuple(steps),
        dtype=plan.dtype,
        largest_tensor=largest,
        tables={name: _windows(plan, axis) for axis, name in enumerate(WINDOW_TABLES)},
        scratch_bytes=scratch_bytes,
    )


def _suits_strips(plan: PoolPlan) -> bool:
    return not plan.float16_sums and all(
        axis.dilation == 1 and axis.stride <= axis.filter <= MAX_STRIP_FILTER for axis in plan.axes
    )


def _suits_two_passes(plan: PoolPlan) -> bool:
    height, width = (int(axis.count.max(initial=0)) for axis in plan.axes)
    # The first pass totals every row of the input, so the windows had better need most of them.
    needs_most_rows = 2 * int(plan.rows.count.sum()) >= plan.rows.size
    is_large = min(height, width) > 1 and height * width > MAX_ONE_PASS_CELLS
    return is_large and needs_most_rows and not plan.float16_sums


def _total_type(plan: PoolPlan, specialized: bool) -> tuple[str, int]:
    """The C type of a window's total, and its size. A shared program must suit every window."""
    if plan.dtype.kind == "f":
        return "float", 4
    cells = plan.rows.filter * plan.columns.filter
    fits_int = plan.kind == "max" or cells <= MAX_INT_CELLS
    return ("int", 4) if specialized and fits_int else ("long", 8)


def _geometry_defines(plan: PoolPlan) -> dict[str, int]:
    return {
        "ROW_FILTER": plan.rows.filter,
        "ROW_STRIDE": plan.rows.stride,
        "ROWS_BEFORE": plan.rows.before,
        "COLUMN_FILTER": plan.columns.filter,
        "COLUMN_STRIDE": plan.columns.stride,
        "COLUMNS_BEFORE": plan.columns.before,
    }


def _settings(plan: PoolPlan, lanes: int) -> dict[str, Setting]:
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
        **rescale_settings(plan.rescale),
        "ZERO_POINT": plan.zero_point,
    }


def _windows(plan: PoolPlan, axis: int) -> Array:
    """A `Window` for each output position along the rows (0) or the columns (1)."""
    windows = np.zeros(plan.axes[axis].output, WINDOW)
    windows["first"] = plan.axes[axis].first
    windows["count"] = plan.axes[axis].count
    windows["divisor"] = plan.divisors[axis]
    if plan.rescale is not None:
        windows["weight"] = plan.weights[axis]
    return windows
