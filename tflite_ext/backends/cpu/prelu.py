"""Recipes for PRelu."""

from __future__ import annotations

import functools
import math

import numpy as np

from tflite_ext.backends.cpu import lines
from tflite_ext.backends.cpu.common import Rescale
from tflite_ext.backends.cpu.elementwise import RESCALE_COST, Elementwise, Stream
from tflite_ext.backends.cpu.params import Params
from tflite_ext.backends.cpu.recipe import Recipe, Target
from tflite_ext.core.tensor import DType, Shape, name_of_dtype
from tflite_ext.ops.fixed_point import KEPT
from tflite_ext.ops.prelu import PReluPlan, PReluRescale

SOURCE = "vector/prelu.h"
# A fit must be cheap, and must save more than a microsecond or so.
MAX_FITTED_ALPHAS, MIN_FITTED_COUNT = 2**16, 2**11


class QuantizedPRelu(Params):
    loops: Elementwise
    positive: Rescale
    negative: Rescale


def prelu_recipe(plan: PReluPlan, target: Target) -> Recipe | None:
    dtype, rescale, alpha = plan.dtype, plan.rescale, plan.constant_alpha
    if dtype == np.float64:
        return None
    streams = [Stream(data=None, item_size=plan.alpha_dtype.itemsize)]
    if rescale is None:
        loops = Elementwise.of(target, plan.loops, dtype, dtype.itemsize, streams)
        return target.recipe(SOURCE, f"prelu_{name_of_dtype(dtype)}", loops, loops.threads)
    if (
        alpha is not None
        and dtype.itemsize == 1
        and alpha.size <= MAX_FITTED_ALPHAS
        and math.prod(plan.loops.extents) >= MIN_FITTED_COUNT
        and (fit := _fit(rescale, dtype, alpha.shape, alpha.tobytes()))
    ):
        return fit.recipe(target, plan.loops)
    if rescale.negative.mantissa.size == 1:
        negative = Rescale.of(rescale.alpha_zero_point.item(), rescale.negative)
    else:
        negative = Rescale.of(0, None)
        streams += _channel_streams(rescale, plan.alpha_shape)
    above = rescale.positive
    params = QuantizedPRelu(
        loops=Elementwise.of(target, plan.loops, dtype, RESCALE_COST, streams),
        positive=Rescale.of(above.input_zero_point, above.multiplier, above.output_zero_point),
        negative=negative,
    )
    return target.recipe(SOURCE, f"prelu_{name_of_dtype(dtype)}", params, params.loops.threads)


@functools.lru_cache(KEPT)
def _fit(rescale: PReluRescale, dtype: DType, shape: Shape, alpha: bytes) -> lines.Fit | None:
    factors = np.frombuffer(alpha, dtype).reshape(shape).astype(np.int64) - rescale.alpha_zero_point
    return lines.two_lines(dtype, rescale.positive, 1, factors, rescale.negative)


def _channel_streams(rescale: PReluRescale, shape: Shape) -> list[Stream]:
    parts = rescale.alpha_zero_point, rescale.negative.mantissa, rescale.negative.exponent
    return [Stream.of(np.full(shape, part, np.int32)) for part in parts]
