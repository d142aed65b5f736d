"""Recipes for SOFTMAX."""

from __future__ import annotations

from tflite_ext.backends.cpu.common import Rescale
from tflite_ext.backends.cpu.params import CACHE_LINE, Params, Scratch
from tflite_ext.backends.cpu.recipe import NOTHING, Recipe, Target, round_up
from tflite_ext.core.tensor import Array, name_of_dtype
from tflite_ext.ops.builtins.softmax import SoftmaxPlan
from tflite_ext.ops.builtins.softmax_int16 import (
    Int16SoftmaxPlan,
    exponential_curve,
    reciprocal_curve,
)

BLOCK_VALUES = 1024  # their two floats each stay in the first cache
ROWS_TOGETHER = 4
SOFTMAX_COST = 20  # the work of one element, in bytes copied
FLOAT_BYTES = 4


class Softmax(Params):
    threads: int
    rows: int
    depth: int
    exponentials: Array
    output_scale: float
    nudge: float
    output_zero_point: int
    block: int
    pitch: int
    scratch: Scratch


def softmax_recipe(plan: SoftmaxPlan, target: Target) -> Recipe:
    rows, depth, weights = plan.rows, plan.depth, plan.weights
    if not rows * depth:
        return NOTHING
    threads = min(rows, target.threads_for(rows * depth * SOFTMAX_COST))
    block = min(rows, round_up(max(1, BLOCK_VALUES // depth), ROWS_TOGETHER))
    pitch = round_up(block * depth, CACHE_LINE) + CACHE_LINE
    params = Softmax(
        threads=threads,
        rows=rows,
        depth=depth,
        exponentials=weights.exponentials,
        output_scale=weights.output_scale,
        nudge=weights.nudge,
        output_zero_point=weights.output_zero_point,
        block=block,
        pitch=pitch,
        scratch=Scratch(threads * 2 * pitch * FLOAT_BYTES),
    )
    kernel = f"softmax_{name_of_dtype(weights.dtype)}_to_{name_of_dtype(weights.output_dtype)}"
    return target.recipe("vector/softmax.h", kernel, params, threads)


class Int16Softmax(Params):
    threads: int
    rows: int
    depth: int
    rescale: Rescale
    exponential_curve: Array
    reciprocal_curve: Array
    pitch: int
    terms: Scratch


def int16_softmax_recipe(plan: Int16SoftmaxPlan, target: Target) -> Recipe:
    rows, depth = plan.rows, plan.depth
    if not rows * depth:
        return NOTHING
    threads = min(rows, target.threads_for(rows * depth * 2 * SOFTMAX_COST))
    pitch = round_up(depth, CACHE_LINE)
    params = Int16Softmax(
        threads=threads,
        rows=rows,
        depth=depth,
        rescale=Rescale.of(0, plan.multiplier),
        exponential_curve=exponential_curve(),
        reciprocal_curve=reciprocal_curve(),
        pitch=pitch,
        terms=Scratch(threads * pitch * FLOAT_BYTES),
    )
    return target.recipe("vector/softmax_int16.h", "softmax_int16", params, threads)
