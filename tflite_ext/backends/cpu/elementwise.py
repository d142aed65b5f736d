"""Recipes for Abs, Neg, PRelu and Erf."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tflite_ext.backends.cpu.lines import Line, fit_rescaling
from tflite_ext.backends.cpu.recipe import NOTHING, Field, Recipe, Target, rescale_fields, table
from tflite_ext.ops.abs_neg import AbsNegPlan
from tflite_ext.ops.broadcast import Broadcast
from tflite_ext.ops.fixed_point import Multiplier, Rescale
from tflite_ext.ops.prelu import PReluPlan, PReluRescale
from tflite_ext.ops.tensorflow.erf import ErfPlan
from tflite_ext.tensor import Array, DType

MAX_STREAMS = 4
MAX_FITTED_ALPHAS, MAX_FITTED_SLOPES = 2**16, 2**11  # these bound the time that Prepare takes
# The work of one element, in bytes copied.
LINE_COST, RESCALE_COST, ERF_COST = 3, 12, 200


class Stream(NamedTuple):
    """Values that follow alpha's index; None stands for alpha itself."""

    values: Array | None
    item_size: int


def abs_neg_recipe(plan: AbsNegPlan, target: Target) -> Recipe | None:
    dtype, rescale = plan.dtype, plan.rescale
    if dtype == np.float64:
        return None
    loops = _flat(plan.count)

    def recipe(kernel: str, *fields: Field, cost: int = dtype.itemsize) -> Recipe:
        return _recipe(target.symbol(kernel), target, loops, dtype, cost, fields)

    if rescale is None:
        if dtype.kind == "u" and plan.kind == "abs":
            return recipe("copy")
        return recipe(f"{plan.kind}_{dtype.name.removeprefix('u')}")
    source, zero = rescale.input_zero_point, rescale.output_zero_point
    if dtype == np.int16:
        fields = rescale_fields(source, zero, rescale.multiplier)
        return recipe("rescaled_sign_int16", *fields, plan.kind == "neg", cost=RESCALE_COST)
    if plan.kind == "neg" and rescale.ratio == 1:
        return recipe(f"mirror_{dtype}", source + zero)
    if not target.isa.has_byte_lookup:
        below, above = _sides(dtype, rescale)
        if plan.kind == "abs":
            distances = np.arange(max(below.size, above.size))
            if line := fit_rescaling(distances, 0, 1, rescale.multiplier, zero):
                return recipe(f"one_line_{dtype}", source, *line, cost=LINE_COST)
        elif lines := _two_lines(target, loops, dtype, rescale, -1, [(-1, rescale.multiplier)]):
            return lines
    return recipe("lookup", plan.apply(np.arange(256, dtype=np.uint8).view(dtype)))


def prelu_recipe(plan: PReluPlan, target: Target) -> Recipe | None:
    if plan.dtype == np.float64:
        return None
    if 0 in plan.loops.extents:
        return NOTHING
    symbol = target.symbol(f"prelu_{plan.dtype}")
    streams = [Stream(None, plan.alpha_dtype.itemsize)]
    if plan.rescale is None:
        return _recipe(symbol, target, plan.loops, plan.dtype, plan.dtype.itemsize, (), streams)
    if lines := _prelu_lines(plan, plan.rescale, target):
        return lines
    positive, negative = plan.rescale.positive, plan.rescale.negative
    fields = rescale_fields(
        positive.input_zero_point, positive.output_zero_point, positive.multiplier
    )
    if negative.mantissa.size == 1:
        fields += rescale_fields(plan.rescale.alpha_zero_point.item(), 0, negative)
    else:
        fields += (0, 0, 0, 0)
        for values in (plan.rescale.alpha_zero_point, negative.mantissa, negative.exponent):
            streams.append(Stream(table(np.broadcast_to(values, plan.alpha_shape), np.int32), 4))
    return _recipe(symbol, target, plan.loops, plan.dtype, RESCALE_COST, fields, streams)


def erf_recipe(plan: ErfPlan, target: Target) -> Recipe | None:
    if plan.dtype != np.float32:
        return None
    return _recipe("tfx_erf", target, _flat(plan.count), plan.dtype, ERF_COST, ())


def _prelu_lines(plan: PReluPlan, rescale: PReluRescale, target: Target) -> Recipe | None:
    alpha = plan.constant_alpha
    if alpha is None or plan.dtype.itemsize > 1 or alpha.size > MAX_FITTED_ALPHAS:
        return None
    factors = alpha.astype(np.int64) - rescale.alpha_zero_point
    parts = np.broadcast_arrays(factors, rescale.negative.mantissa, rescale.negative.exponent)
    distinct, which = np.unique(np.reshape(parts, (3, -1)).T, axis=0, return_inverse=True)
    if len(distinct) > MAX_FITTED_SLOPES:
        return None
    slopes = [(int(factor), Multiplier(*multiplier)) for factor, *multiplier in distinct]
    return _two_lines(target, plan.loops, plan.dtype, rescale.positive, 1, slopes, which.ravel())


def _two_lines(
    target: Target,
    loops: Broadcast,
    dtype: DType,
    rescale: Rescale,
    factor_above: int,
    slopes_below: Sequence[tuple[int, Multiplier]],
    slope_of_alpha: Array | slice = slice(None),
) -> Recipe | None:
    source, zero = rescale.input_zero_point, rescale.output_zero_point
    below, above = _sides(dtype, rescale)
    upper = fit_rescaling(above, source, factor_above, rescale.multiplier, 0)
    lower: list[Line | None] = [fit_rescaling(below, source, *by, zero) for by in slopes_below]
    if upper is None or None in lower:
        return None
    parts = (np.array(lower) + Line(0, 0, 0, upper.base))[slope_of_alpha].T
    streams = [Stream(table(part, np.uint16), 2) for part in parts]
    symbol = target.symbol(f"two_lines_{dtype}")
    return _recipe(symbol, target, loops, dtype, LINE_COST, (source, *upper), streams)


def _sides(dtype: DType, rescale: Rescale) -> tuple[Array, Array]:
    """The stored values up to the input's zero point, and those from it on."""
    bounds, zero = np.iinfo(dtype), rescale.input_zero_point
    return np.arange(bounds.min, zero + 1), np.arange(zero, bounds.max + 1)


def _flat(count: int) -> Broadcast:
    return Broadcast((count,), (1,), (0,))


def _recipe(
    symbol: str,
    target: Target,
    loops: Broadcast,
    dtype: DType,
    cost: int,
    fields: Sequence[Field],
    streams: Sequence[Stream] = (),
) -> Recipe:
    """`Elementwise` in elementwise.h, followed by the kernel's own fields."""
    count = math.prod(loops.extents)
    if count == 0:
        return NOTHING
    (span, x_moves, alpha_moves), *outer = reversed(
        list(zip(loops.extents, loops.input_strides, loops.alpha_strides, strict=True))
    )
    alpha_period = span if alpha_moves or not streams else 1
    if x_moves and alpha_moves and outer and outer[0][2] == 0:
        span *= outer.pop(0)[0]
    threads = target.threads_for(count * cost)
    slots = [*streams, *[Stream(None, 0)] * (MAX_STREAMS - len(streams))]
    header = (
        *(threads, count, dtype.itemsize),
        *(span, span if x_moves else 1, alpha_period),
        *(len(outer), table(outer), len(streams)),
        *(field for slot in slots for field in slot),
    )
    return Recipe(symbol, (*header, *fields), threads)
