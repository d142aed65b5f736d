"""The recipe for quantised arithmetic on two operands."""

from __future__ import annotations

from tflite_ext.backends.cpu.common import Rescale
from tflite_ext.backends.cpu.elementwise import RESCALE_COST, Elementwise, Stream
from tflite_ext.backends.cpu.params import Params
from tflite_ext.backends.cpu.recipe import Recipe, Target
from tflite_ext.ops.builtins.binary import BinaryPlan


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


def binary_recipe(plan: BinaryPlan, target: Target) -> Recipe:
    arithmetic, dtype = plan.arithmetic, plan.arithmetic.dtype
    kind, (first, second) = arithmetic.kind, arithmetic.operands
    is_first_finer = first.ratio < second.ratio
    coarse, fine = (second, first) if is_first_finer else (first, second)
    subtracts = kind in ("difference", "squared_difference")
    cost = dtype.itemsize if kind in ("maximum", "minimum") else RESCALE_COST
    second_input = Stream(data=None, item_size=dtype.itemsize)
    params = Binary(
        loops=Elementwise.of(target, plan.loops, dtype, cost, [second_input]),
        is_first_finer=is_first_finer,
        coarse_zero_point=coarse.zero_point,
        # The coarse operand's ratio is exactly one half.
        coarse_factor=(-1 if subtracts and is_first_finer else 1) << arithmetic.headroom >> 1,
        fine=Rescale.of(fine.zero_point, fine.multiplier),
        fine_shift=arithmetic.headroom,
        is_fine_subtracted=subtracts and not is_first_finer,
        result=Rescale.of(0, arithmetic.result.multiplier, arithmetic.result.zero_point),
        low=arithmetic.low,
        high=arithmetic.high,
    )
    kernel = f"{'sum' if kind == 'difference' else kind}_{dtype.name}"
    return target.recipe("vector/binary.h", kernel, params, params.loops.threads)
