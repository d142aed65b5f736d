"""Abs, Neg, PRelu and the pools, as recipes for the shaders. Only float16 and float32 have one."""

from __future__ import annotations

import math

from tflite_ext.backends.gpu import pool
from tflite_ext.backends.gpu.prelu import loop_settings
from tflite_ext.backends.gpu.recipe import (
    MAX_PACK_BYTES,
    SPECIALIZE_FROM,
    UNIVERSAL_TYPES,
    Program,
    Recipe,
    Step,
)
from tflite_ext.backends.wgpu.source import PACK
from tflite_ext.ops.abs_neg import AbsNegPlan
from tflite_ext.ops.pool.plan import PoolPlan
from tflite_ext.ops.prelu import PReluPlan

SIGN_BITS = {"float16": 0x8000_8000, "float32": 0x8000_0000}  # of the values in one word
MAX_TURNS = 15_000
"""Of loops, for one item. Mesa's llvmpipe silently ends an invocation's loops at 65,535 turns."""


def abs_neg_recipe(plan: AbsNegPlan) -> Recipe | None:
    """One shader serves both ops and both types, since it sees only words."""
    if plan.dtype.name not in UNIVERSAL_TYPES:
        return None
    signs = SIGN_BITS[plan.dtype.name]
    settings = {"CLEARED": signs * (plan.kind == "abs"), "FLIPPED": signs * (plan.kind == "neg")}
    program = Program(("float32",), {"LANES": PACK}, settings, specialized=False)
    items = math.ceil(plan.count * plan.dtype.itemsize / MAX_PACK_BYTES)
    return Recipe(program, (Step("abs_neg", items, ("x", "y")),), plan.dtype, plan.count)


def prelu_recipe(plan: PReluPlan) -> Recipe | None:
    if plan.dtype.name not in UNIVERSAL_TYPES:
        return None
    count = math.prod(plan.loops.extents)
    specialized = count >= SPECIALIZE_FROM
    lanes = _lanes(plan.loops.extents[-1], specialized)
    files = (plan.dtype.name, "gather", "multiply")
    run = 2 if plan.dtype == "float16" and lanes == PACK and count % (2 * PACK) == 0 else 1
    known_loops = len(plan.loops.extents) - 1 if specialized else 0
    defines = {"LANES": lanes, "RUN": run, "KNOWN_LOOPS": known_loops}
    program = Program(files, defines, loop_settings(plan.loops), specialized)
    step = Step("prelu", count // (lanes * run), ("x", "alpha", "y"))
    return Recipe(program, (step,), plan.dtype, count)


def pool_recipe(plan: PoolPlan) -> Recipe | None:
    if plan.dtype.name not in UNIVERSAL_TYPES:
        return None
    specialized = pool.largest_tensor(plan) >= SPECIALIZE_FROM
    lanes = _lanes(plan.channels, specialized)
    strip = pool.strip_height(plan) if lanes == PACK else 0
    if strip and plan.kind == "max" and plan.rows.stride > 1 and plan.dtype == "float32":
        strip = 1  # a taller one takes a third longer on NVIDIA's OpenGL ES
    files: tuple[str, ...] = (plan.dtype.name, "pool_arithmetic", "pool")
    defines: dict[str, str | int] = {"LANES": lanes}
    if strip:
        defines |= pool.strip_defines(plan, strip)
    else:
        files += ("gather",)
    program = Program(files, defines, pool.settings(plan, lanes), specialized)
    recipe = pool.recipe(plan, program, lanes=lanes, strip=strip, total_bytes=4)
    height, width = plan.rows.most_cells, plan.columns.most_cells
    turns = max(height, width) if recipe.scratch_bytes else height * (width + 2)
    return recipe if turns <= MAX_TURNS else None


def _lanes(run: int, specialized: bool) -> int:
    """An item is a whole pack where packs tile a run of this length, and else one element."""
    return PACK if specialized and run % PACK == 0 else 1
