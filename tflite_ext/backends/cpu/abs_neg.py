"""Recipes for Abs and Neg."""

from __future__ import annotations

import functools

import numpy as np

from tflite_ext.backends.cpu import lines
from tflite_ext.backends.cpu.common import Rescale
from tflite_ext.backends.cpu.elementwise import RESCALE_COST, Elementwise
from tflite_ext.backends.cpu.params import Params
from tflite_ext.backends.cpu.recipe import Recipe, Target
from tflite_ext.backends.cpu.table import table_recipe
from tflite_ext.core.tensor import DType, name_of_dtype
from tflite_ext.ops import fixed_point
from tflite_ext.ops.abs_neg import AbsNegPlan
from tflite_ext.ops.broadcast import Broadcast
from tflite_ext.ops.table import Table, TablePlan, every_value

SOURCE = "vector/abs_neg.h"


class RescaledAbsNeg(Params):
    loops: Elementwise
    rescale: Rescale
    negates: int


class Mirror(Params):
    loops: Elementwise
    zero_point_sum: int


def abs_neg_recipe(plan: AbsNegPlan, target: Target) -> Recipe | None:
    dtype, rescale, flat = plan.dtype, plan.rescale, Broadcast.flat(plan.count)
    if dtype == np.float64:
        return None
    is_rescaled_int16 = rescale is not None and dtype == np.int16
    loops = Elementwise.of(
        target, flat, dtype, RESCALE_COST if is_rescaled_int16 else dtype.itemsize
    )
    if rescale is None:
        is_copy = dtype.kind == "u" and plan.kind == "abs"
        kernel = "copy" if is_copy else f"{plan.kind}_{dtype.name.removeprefix('u')}"
        return target.recipe(SOURCE, kernel, loops, loops.threads)
    source, zero, negates = rescale.input_zero_point, rescale.output_zero_point, plan.kind == "neg"
    if is_rescaled_int16:
        step = Rescale.of(source, rescale.multiplier, zero)
        params = RescaledAbsNeg(loops=loops, rescale=step, negates=negates)
        return target.recipe(SOURCE, "rescaled_abs_neg_int16", params, loops.threads)
    if negates and rescale.ratio == 1:
        mirror = Mirror(loops=loops, zero_point_sum=source + zero)
        return target.recipe(SOURCE, f"mirror_{name_of_dtype(dtype)}", mirror, loops.threads)
    if not target.isa.has_byte_lookup and (fit := _fit(negates, dtype, rescale)):
        return fit.recipe(target, flat)
    return table_recipe(
        TablePlan(_table(AbsNegPlan(plan.kind, dtype, 0, rescale)), plan.count), target
    )


@functools.lru_cache(fixed_point.KEPT)
def _fit(negates: bool, dtype: DType, rescale: fixed_point.Rescale) -> lines.Fit | None:
    if negates:
        return lines.two_lines(dtype, rescale, -1, np.array(-1), rescale.multiplier)
    return lines.one_line(dtype, rescale)


@functools.lru_cache(fixed_point.KEPT)
def _table(plan: AbsNegPlan) -> Table:
    return Table(plan.dtype, plan.apply(every_value(plan.dtype)))
