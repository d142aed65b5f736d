"""The recipe for RSQRT in float32."""

from __future__ import annotations

import numpy as np

from tflite_ext.backends.cpu.elementwise import Elementwise
from tflite_ext.backends.cpu.recipe import Recipe, Target
from tflite_ext.ops.broadcast import Broadcast
from tflite_ext.ops.builtins.rsqrt import RsqrtPlan

RSQRT_COST = 12  # the work of one element, in bytes copied


def rsqrt_recipe(plan: RsqrtPlan, target: Target) -> Recipe:
    loops = Elementwise.of(target, Broadcast.flat(plan.count), np.dtype(np.float32), RSQRT_COST)
    return target.recipe("vector/rsqrt.h", "rsqrt", loops, loops.threads)
