"""The recipe for Erf and Erfc."""

from __future__ import annotations

import numpy as np

from tflite_ext.backends.cpu.elementwise import Elementwise
from tflite_ext.backends.cpu.recipe import Recipe, Target
from tflite_ext.ops.broadcast import Broadcast
from tflite_ext.ops.tensorflow.maths.erf import ErfPlan

ERF_COST = 200


def erf_recipe(plan: ErfPlan, target: Target) -> Recipe | None:
    if plan.dtype != np.float32:
        return None
    loops = Elementwise.of(target, Broadcast.flat(plan.count), plan.dtype, ERF_COST)
    return target.recipe("erf.c", plan.function, loops, loops.threads)
