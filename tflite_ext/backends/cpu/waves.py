"""The recipe for SIN and COS in float32."""

from __future__ import annotations

import numpy as np

from tflite_ext.backends.cpu.elementwise import Elementwise
from tflite_ext.backends.cpu.recipe import Recipe, Target
from tflite_ext.ops.broadcast import Broadcast
from tflite_ext.ops.waves import WavePlan

WAVE_COST = 16  # the work of one element, in bytes copied


def wave_recipe(plan: WavePlan, target: Target) -> Recipe:
    loops = Elementwise.of(target, Broadcast.flat(plan.count), np.dtype(np.float32), WAVE_COST)
    return target.recipe("vector/waves.h", plan.function, loops, loops.threads)
