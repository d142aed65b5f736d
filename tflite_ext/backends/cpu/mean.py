"""The recipe for MEAN."""

from __future__ import annotations

from tflite_ext.backends.cpu.common import Rescale
from tflite_ext.backends.cpu.params import CACHE_LINE, Params, Scratch
from tflite_ext.backends.cpu.recipe import NOTHING, Recipe, Target, round_up
from tflite_ext.core.tensor import name_of_dtype
from tflite_ext.ops.builtins.mean import MeanPlan

MIN_WIDTH = 64
SUM_BYTES = 4


class Mean(Params):
    threads: int
    outer: int
    reduced: int
    inner: int
    width: int
    rescale: Rescale
    pitch: int
    sums: Scratch


def mean_recipe(plan: MeanPlan, target: Target) -> Recipe:
    outer, reduced, inner = plan.shape
    if not outer * inner:
        return NOTHING
    threads = min(outer, target.threads_for(outer * reduced * inner * plan.dtype.itemsize))
    width = inner * min(reduced, -(-MIN_WIDTH // inner)) if inner > 1 else MIN_WIDTH
    pitch = round_up(width, CACHE_LINE) + CACHE_LINE
    params = Mean(
        threads=threads,
        outer=outer,
        reduced=reduced,
        inner=inner,
        width=width,
        rescale=Rescale.of(plan.sum_zero_point, plan.multiplier, plan.bias),
        pitch=pitch,
        sums=Scratch(threads * pitch * SUM_BYTES),
    )
    return target.recipe("vector/mean.h", f"mean_{name_of_dtype(plan.dtype)}", params, threads)
