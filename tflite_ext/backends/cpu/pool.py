"""Recipes for MaxPool, AveragePool and L2Pool."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from tflite_ext.backends.cpu.instruction_sets import AVX2, AVX512
from tflite_ext.backends.cpu.recipe import (
    CACHE_LINE,
    NOTHING,
    Field,
    Recipe,
    Target,
    axis_fields,
    rescale_fields,
    round_up,
    scratch,
    table,
)
from tflite_ext.ops.pool.plan import PoolPlan
from tflite_ext.ops.window import Axis

MAX_DIRECT_CELLS = 9
MIN_DIRECT_PIXEL_BYTES = 12
FIXED_SCRATCH_ROWS = 4


def pool_recipe(plan: PoolPlan, target: Target) -> Recipe:
    outputs = plan.batches * plan.rows.output * plan.columns.output * plan.channels
    if outputs == 0:
        return NOTHING
    threads = target.threads_for((math.prod(plan.input_shape) + outputs) * _total_size(plan))
    fields = _pool_fields(plan, threads)
    name = f"{plan.kind}_{plan.dtype}"
    if plan.float16_sums:
        return Recipe(target.symbol(f"direct_{name}_sums"), fields, threads)
    if _has_wide_sums(plan):
        fields += (plan.kind == "l2", plan.dtype.itemsize, plan.dtype.kind == "i")
        return Recipe("tfx_pool_wide_sums", fields, threads)
    if _suits_direct(plan):
        if target.isa == AVX512 and _fills_half_a_vector(plan):
            target = replace(target, isa=AVX2)
        return Recipe(target.symbol(f"direct_{name}"), fields, threads)
    fields += _separable_fields(plan, target, threads)
    return Recipe(target.symbol(f"separable_{name}"), fields, threads)


def _total_size(plan: PoolPlan) -> int:
    """The bytes in which a separable kernel gathers one value."""
    return plan.dtype.itemsize if plan.kind == "max" and plan.dtype.kind != "f" else 4


def _largest_divisor(plan: PoolPlan) -> int:
    return math.prod(int(divisors.max()) for divisors in plan.divisors)


def _has_wide_sums(plan: PoolPlan) -> bool:
    if plan.kind == "max" or plan.dtype.kind == "f":
        return False
    cell_bits = 8 * plan.dtype.itemsize * (2 if plan.kind == "l2" else 1)
    return _largest_divisor(plan) << cell_bits >= 2**31


def _suits_direct(plan: PoolPlan) -> bool:
    if plan.rescale is not None or (plan.kind == "average" and plan.dtype == np.int16):
        return False
    if _largest_divisor(plan) > MAX_DIRECT_CELLS:
        return False
    is_flat = plan.columns.stride == 1 or (plan.columns.stride, plan.channels) == (2, 1)
    return is_flat or plan.channels * plan.dtype.itemsize >= MIN_DIRECT_PIXEL_BYTES


def _fills_half_a_vector(plan: PoolPlan) -> bool:
    """Strided windows go pixel by pixel, where the rest of a 64-byte vector would be waste."""
    lane = 2 if plan.kind == "average" and plan.dtype.kind != "f" else _total_size(plan)
    return plan.columns.stride > 1 and lane < plan.channels * lane <= AVX2.vector_bytes


def _pool_fields(plan: PoolPlan, threads: int) -> tuple[Field, ...]:
    """`Pool` in pool.h."""
    rescale = plan.rescale
    is_weighted = rescale is not None and plan.kind != "max"
    return (
        *(threads, plan.batches, plan.channels),
        *axis_fields(plan.axes),
        *map(table, plan.divisors),
        _largest_divisor(plan),
        *(float(plan.low), float(plan.high), rescale is not None),
        *(
            rescale_fields(plan.zero_point, rescale.output_zero_point, rescale.multiplier)
            if rescale
            else (plan.zero_point, 0, 0, 0)
        ),
        *(plan.weights if is_weighted else (None, None)),
    )


def _separable_fields(plan: PoolPlan, target: Target, threads: int) -> tuple[Field, ...]:
    """The rest of `Separable` in pool_separable.h."""
    rows, columns = plan.axes
    pixel = plan.channels * _total_size(plan)
    tallest = int(rows.count.max())
    queues_rows = rows.dilation == 1 and rows.output > 1 and tallest > 4 * rows.stride + 1
    padded_width = _padded_width(columns, pixel / target.isa.vector_bytes)
    widest = max(padded_width, columns.size, columns.output)
    pitch = round_up(widest * pixel, CACHE_LINE) + 2 * CACHE_LINE
    scratch_rows = FIXED_SCRATCH_ROWS + (tallest if queues_rows else 0)
    factors = None
    if plan.kind != "max":
        by_column = plan.weights[1] if plan.rescale else plan.divisors[1]
        by_value = np.repeat(by_column, plan.channels)
        factors = table(np.pad(by_value, (0, CACHE_LINE // 4), mode="edge"), np.float32)
    memory = scratch(threads * scratch_rows * pitch, np.uint8)
    return factors, queues_rows, padded_width, pitch, scratch_rows, memory


def _padded_width(columns: Axis, vectors_per_pixel: float) -> int:
    """The line's width with its padding, or 0 if folding each window by itself costs less."""
    reach = (columns.output - 1) * columns.stride + columns.span
    width = max(reach, columns.before + columns.size)
    loads = min(columns.filter, 2 * math.sqrt(columns.filter) + 3)
    everywhere = (width - columns.span / 2) * vectors_per_pixel * (loads + 2)
    one_by_one = int(columns.count.sum()) * math.ceil(vectors_per_pixel) + 20 * columns.output
    is_compact = width <= 4 * max(columns.size, columns.output)
    return width if is_compact and everywhere < one_by_one else 0
