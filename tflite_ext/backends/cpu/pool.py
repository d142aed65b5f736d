"""Recipes for MaxPool, AveragePool and L2Pool."""

from __future__ import annotations

import math

import numpy as np

from tflite_ext.backends.cpu.common import Axis, Rescale
from tflite_ext.backends.cpu.instruction_sets import AVX2, AVX512
from tflite_ext.backends.cpu.params import CACHE_LINE, Params, Scratch, table
from tflite_ext.backends.cpu.recipe import NOTHING, Recipe, Target, round_up
from tflite_ext.core.tensor import Array, name_of_dtype
from tflite_ext.ops import window
from tflite_ext.ops.pool.plan import PoolPlan

SOURCE = "vector/pool_kernels.h"
MAX_DIRECT_CELLS = 9
MIN_DIRECT_PIXEL_BYTES = 12
FIXED_SCRATCH_ROWS = 4


class Pool(Params):
    threads: int
    batches: int
    channels: int
    rows: Axis
    columns: Axis
    row_divisors: Array
    column_divisors: Array
    largest_divisor: int
    low: float
    high: float
    is_rescaled: int
    rescale: Rescale
    row_weights: Array | None
    column_weights: Array | None


class WideSums(Params):
    pool: Pool
    squares: int
    item_size: int
    is_signed: int


class Separable(Params):
    pool: Pool
    factors: Array | None
    queues_rows: int
    padded_width: int
    pitch: int
    scratch_rows: int
    scratch: Scratch


def pool_recipe(plan: PoolPlan, target: Target) -> Recipe:
    outputs = plan.batches * plan.rows.output * plan.columns.output * plan.channels
    if outputs == 0:
        return NOTHING
    threads = target.threads_for((math.prod(plan.input_shape) + outputs) * _total_size(plan))
    pool, dtype = _pool(plan, threads), plan.dtype
    name = f"{plan.kind}_{name_of_dtype(dtype)}"
    if plan.float16_sums:
        return target.recipe(SOURCE, f"direct_{name}_sums", pool, threads)
    if _has_wide_sums(plan, pool.largest_divisor):
        sums = WideSums(
            pool=pool,
            squares=plan.kind == "l2",
            item_size=dtype.itemsize,
            is_signed=dtype.kind == "i",
        )
        return target.recipe("pool_wide_sums.c", "pool_wide_sums", sums, threads)
    if pool.largest_divisor <= MAX_DIRECT_CELLS and _suits_direct(plan):
        if target.isa == AVX512 and _fills_half_a_vector(plan):
            target = target._replace(isa=AVX2)
        return target.recipe(SOURCE, f"direct_{name}", pool, threads)
    return target.recipe(SOURCE, f"separable_{name}", _separable(plan, pool, target), threads)


def _total_size(plan: PoolPlan) -> int:
    """The bytes in which a separable kernel gathers one value."""
    return plan.dtype.itemsize if plan.kind == "max" and plan.dtype.kind != "f" else 4


def _has_wide_sums(plan: PoolPlan, largest_divisor: int) -> bool:
    if plan.kind == "max" or plan.dtype.kind == "f":
        return False
    cell_bits = 8 * plan.dtype.itemsize * (2 if plan.kind == "l2" else 1)
    return largest_divisor << cell_bits >= 2**31


def _suits_direct(plan: PoolPlan) -> bool:
    if plan.rescale is not None or (plan.kind == "average" and plan.dtype == np.int16):
        return False
    is_flat = plan.columns.stride == 1 or (plan.columns.stride, plan.channels) == (2, 1)
    return is_flat or plan.channels * plan.dtype.itemsize >= MIN_DIRECT_PIXEL_BYTES


def _fills_half_a_vector(plan: PoolPlan) -> bool:
    """Strided windows go pixel by pixel, where the rest of a 64-byte vector would be waste."""
    lane = 2 if plan.kind == "average" and plan.dtype.kind != "f" else _total_size(plan)
    return plan.columns.stride > 1 and lane < plan.channels * lane <= AVX2.vector_bytes


def _pool(plan: PoolPlan, threads: int) -> Pool:
    rescale, (row_divisors, column_divisors) = plan.rescale, plan.divisors
    weights = plan.weights if rescale and plan.kind != "max" else (None, None)
    by, output_zero = (rescale.multiplier, rescale.output_zero_point) if rescale else (None, 0)
    return Pool(
        threads=threads,
        batches=plan.batches,
        channels=plan.channels,
        rows=Axis.of(plan.rows),
        columns=Axis.of(plan.columns),
        row_divisors=table(row_divisors),
        column_divisors=table(column_divisors),
        largest_divisor=plan.largest_divisor,
        low=float(plan.low),
        high=float(plan.high),
        is_rescaled=rescale is not None,
        rescale=Rescale.of(plan.zero_point, by, output_zero),
        row_weights=weights[0],
        column_weights=weights[1],
    )


def _separable(plan: PoolPlan, pool: Pool, target: Target) -> Separable:
    rows, columns = plan.axes
    pixel = plan.channels * _total_size(plan)
    tallest = rows.most_cells
    queues_rows = rows.dilation == 1 and rows.output > 1 and tallest > 4 * rows.stride + 1
    padded_width = _padded_width(columns, pixel / target.isa.vector_bytes)
    widest = max(padded_width, columns.size, columns.output)
    pitch = round_up(widest * pixel, CACHE_LINE) + 2 * CACHE_LINE
    scratch_rows = FIXED_SCRATCH_ROWS + (tallest if queues_rows else 0)
    factors = None
    if plan.kind != "max":
        by_column = plan.weights[1] if plan.rescale else plan.divisors[1]
        # The last factor goes on for a cache line, which a whole vector may read.
        factors = np.full(
            by_column.size * plan.channels + CACHE_LINE // 4, by_column[-1], np.float32
        )
        factors[: -CACHE_LINE // 4] = by_column.repeat(plan.channels)
    return Separable(
        pool=pool,
        factors=factors,
        queues_rows=queues_rows,
        padded_width=padded_width,
        pitch=pitch,
        scratch_rows=scratch_rows,
        scratch=Scratch(pool.threads * scratch_rows * pitch),
    )


def _padded_width(columns: window.Axis, vectors_per_pixel: float) -> int:
    """The line's width with its padding, or 0 if folding each window by itself costs less."""
    reach = (columns.output - 1) * columns.stride + columns.span
    width = max(reach, columns.before + columns.size)
    loads = min(columns.filter, 2 * math.sqrt(columns.filter) + 3)
    everywhere = (width - columns.span / 2) * vectors_per_pixel * (loads + 2)
    one_by_one = int(columns.count.sum()) * math.ceil(vectors_per_pixel) + 20 * columns.output
    is_compact = width <= 4 * max(columns.size, columns.output)
    return width if is_compact and everywhere < one_by_one else 0
