"""The recipe for QUANTIZE and DEQUANTIZE, to and from float32."""

from __future__ import annotations

import numpy as np

from tflite_ext.backends.cpu.elementwise import Elementwise
from tflite_ext.backends.cpu.params import Params
from tflite_ext.backends.cpu.recipe import Recipe, Target
from tflite_ext.core.tensor import name_of_dtype
from tflite_ext.ops.broadcast import Broadcast
from tflite_ext.ops.builtins.quantize import AffinePlan

FLOAT = np.dtype(np.float32)
AFFINE_COST = 6  # the work of one element, in bytes copied


class Affine(Params):
    loops: Elementwise
    scale: float
    zero_point: int
    vector: int
    divides_in_float32: int


def affine_recipe(plan: AffinePlan, target: Target) -> Recipe:
    source, result = (FLOAT, plan.dtype) if plan.kind == "quantize" else (plan.dtype, FLOAT)
    params = Affine(
        loops=Elementwise.of(target, Broadcast.flat(plan.count), source, AFFINE_COST, (), result),
        scale=plan.quantization.scale,
        zero_point=plan.quantization.zero_point,
        vector=plan.rounding.vector,
        divides_in_float32=plan.rounding.divides_in_float32,
    )
    kernel = f"{plan.kind}_{name_of_dtype(plan.dtype)}"
    return target.recipe("vector/quantize.h", kernel, params, params.loops.threads)
