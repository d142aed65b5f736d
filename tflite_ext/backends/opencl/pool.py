"""A pool, as a recipe for pool.cl."""

from __future__ import annotations

from tflite_ext.backends.gpu import pool
from tflite_ext.backends.gpu.recipe import (
    MAX_PACK_BYTES,
    SPECIALIZE_FROM,
    Program,
    Recipe,
)
from tflite_ext.backends.opencl.source import (
    element_defines,
    rescale_settings,
    widest_lanes,
)
from tflite_ext.ops.pool.average import MAX_DIVISOR
from tflite_ext.ops.pool.plan import PoolPlan

MAX_LANES = 4  # each lane has its own totals, and more of them crowd the registers
MAX_INT_CELLS = 2**14  # so many terms of 16 bits, with the zero point's share, fit an int


def pool_recipe(plan: PoolPlan) -> Recipe:
    specialized = pool.largest_tensor(plan) >= SPECIALIZE_FROM
    lanes = min(widest_lanes(plan.dtype, plan.channels), MAX_LANES) if specialized else 1
    total, total_bytes = _total_type(plan, specialized)
    defines = {
        **element_defines(plan.dtype, lanes),
        "MAX_DIVISOR": MAX_DIVISOR,
        "TOTAL": total,
        "TOTALS_ALIGNMENT": min(lanes * total_bytes, MAX_PACK_BYTES),
    }
    strip = pool.strip_height(plan) if specialized else 0
    if strip:
        defines |= pool.strip_defines(plan, strip)
    settings = pool.settings(plan, lanes) | rescale_settings(plan.rescale)
    settings["ZERO_POINT"] = plan.zero_point
    program = Program(("pool_arithmetic.cl", "pool.cl"), defines, settings, specialized)
    return pool.recipe(plan, program, lanes=lanes, strip=strip, total_bytes=total_bytes)


def _total_type(plan: PoolPlan, specialized: bool) -> tuple[str, int]:
    """The C type of a window's total, and its size. A shared program must suit every window."""
    if plan.dtype.kind == "f":
        return "float", 4
    cells = plan.rows.filter * plan.columns.filter
    fits_int = plan.kind == "max" or cells <= MAX_INT_CELLS
    return ("int", 4) if specialized and fits_int else ("long", 8)
