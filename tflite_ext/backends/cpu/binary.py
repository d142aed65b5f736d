"""The recipe for quantised arithmetic on two operands."""

from __future__ import annotations

import math

from tflite_ext.backends.cpu.common import Rescale
from tflite_ext.backends.cpu.elementwise import RESCALE_COST, Elementwise, Stream
from tflite_ext.backends.cpu.params import CACHE_LINE, Params, Scratch
from tflite_ext.backends.cpu.recipe import Recipe, Target
from tflite_ext.core.tensor import name_of_dtype
from tflite_ext.ops.builtins.binary import BinaryPlan, Scaling

SOURCE = "vector/binary.h"
ONE = 2**16  # a step of the result, in the units of an estimate
FLOAT_ERROR = 5 * 2**-24  # of an estimate, relative to the sum of its terms' magnitudes
SATURATING = 640  # steps beyond which no small error matters
MIN_REPEATS = 8  # of a second operand, from which it pays to rescale that beforehand
RESCALED_BYTES = 4


class Estimate(Params):
    weight: float
    fine_weight: float
    offset: float
    negative_offset: int
    window: int


NO_ESTIMATE = Estimate(weight=0.0, fine_weight=0.0, offset=0.0, negative_offset=0, window=1)
"""Leaves every result in doubt."""


class Binary(Params):
    loops: Elementwise
    is_first_finer: int
    coarse_zero_point: int
    coarse_factor: int
    fine: Rescale
    fine_shift: int
    is_fine_subtracted: int
    result: Rescale
    low: int
    high: int
    estimate: Estimate


class SquaredDeviation(Params):
    binary: Binary
    count: int
    rescaled: Scratch


def binary_recipe(plan: BinaryPlan, target: Target) -> Recipe:
    arithmetic, dtype = plan.arithmetic, plan.arithmetic.dtype
    kind, (first, second) = arithmetic.kind, arithmetic.operands
    is_first_finer = first.ratio < second.ratio
    coarse, fine = (second, first) if is_first_finer else (first, second)
    subtracts = kind in ("difference", "squared_difference")
    # The coarse operand's ratio is exactly one half.
    coarse_factor = (-1 if subtracts and is_first_finer else 1) << arithmetic.headroom >> 1
    is_fine_subtracted = subtracts and not is_first_finer
    if kind in ("sum", "difference"):
        fine_factor = (-1 if is_fine_subtracted else 1) * _factor(fine) * 2**arithmetic.headroom
        terms = (coarse_factor, coarse.zero_point), (fine_factor, fine.zero_point)
        estimate = _estimate_of_sum(arithmetic.result, *terms)
    else:
        estimate = _estimate_of_rescaling(arithmetic.result)
    cost = dtype.itemsize if kind in ("maximum", "minimum") else RESCALE_COST
    count = plan.loops.second_count
    is_deviation = (
        kind == "squared_difference"
        and not is_first_finer
        and count * MIN_REPEATS <= math.prod(plan.loops.extents)
    )
    fine_shift, fine_multiplier = arithmetic.term(fine)
    second_input = Stream(data=None, item_size=RESCALED_BYTES if is_deviation else dtype.itemsize)
    params = Binary(
        loops=Elementwise.of(target, plan.loops, dtype, cost, [second_input]),
        is_first_finer=is_first_finer,
        coarse_zero_point=coarse.zero_point,
        coarse_factor=coarse_factor,
        fine=Rescale.of(fine.zero_point, fine_multiplier),
        fine_shift=fine_shift,
        is_fine_subtracted=is_fine_subtracted,
        result=Rescale.of(0, arithmetic.result.multiplier, arithmetic.result.zero_point),
        low=arithmetic.low,
        high=arithmetic.high,
        estimate=estimate,
    )
    threads = params.loops.threads
    if is_deviation:
        rescaled = Scratch(count * RESCALED_BYTES + CACHE_LINE)
        deviation = SquaredDeviation(binary=params, count=count, rescaled=rescaled)
        return target.recipe(SOURCE, "squared_deviation_int8", deviation, threads)
    kernel = f"{'sum' if kind == 'difference' else kind}_{name_of_dtype(dtype)}"
    return target.recipe(SOURCE, kernel, params, threads)


def _factor(scaling: Scaling) -> float:
    return math.ldexp(scaling.multiplier.mantissa.item(), scaling.multiplier.exponent.item() - 31)


def _drift(result: Scaling) -> float:
    """How far the first of the two roundings moves each tie toward zero, in steps."""
    exponent: int = result.multiplier.exponent.item()
    return 2.0 ** (exponent - 1) if exponent < 0 else 0.0


def _estimate_of_rescaling(result: Scaling) -> Estimate:
    margin = math.ceil(ONE * FLOAT_ERROR * SATURATING) + 3
    return Estimate(
        weight=ONE * _factor(result),
        fine_weight=0.0,
        offset=ONE * (result.zero_point + 0.5 + _drift(result)) + margin,
        negative_offset=-round(2 * ONE * _drift(result)),
        window=2 * margin,
    )


def _estimate_of_sum(
    result: Scaling, coarse: tuple[float, int], fine: tuple[float, int]
) -> Estimate:
    """Each operand comes as its factor in the sum, and its zero point."""
    factor = _factor(result)
    weight, fine_weight = factor * coarse[0], factor * fine[0]
    offset = result.zero_point + 0.5 - weight * coarse[1] - fine_weight * fine[1]
    largest = 255 * (abs(weight) + abs(fine_weight)) + abs(offset) + 1
    if largest >= 2**14:
        return NO_ESTIMATE
    # Stock's rounding of the finer operand moves the sum by less than one.
    margin = math.ceil(ONE * (FLOAT_ERROR * largest + factor + _drift(result))) + 3
    return Estimate(
        weight=ONE * weight,
        fine_weight=ONE * fine_weight,
        offset=ONE * offset + margin,
        negative_offset=0,
        window=2 * margin,
    )
