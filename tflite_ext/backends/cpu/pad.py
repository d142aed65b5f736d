"""The recipe for PAD."""

from __future__ import annotations

import math

import numpy as np

from tflite_ext.backends.cpu.params import Params, table
from tflite_ext.backends.cpu.recipe import Recipe, Target
from tflite_ext.core.tensor import Array
from tflite_ext.ops.builtins.pad import PadPlan


class Pad(Params):
    lines: int
    line_bytes: int
    output_bytes: int
    filler: int
    places: Array


def pad_recipe(plan: PadPlan, target: Target) -> Recipe:
    """A line runs along the last axis that is padded, and through all that follow."""
    sizes, befores = (plan.pads.sum(1) + plan.shape).tolist(), plan.pads[:, 0].tolist()
    last = max((axis for axis, size in enumerate(sizes) if size != plan.shape[axis]), default=0)
    strides = [plan.dtype.itemsize * math.prod(sizes[axis + 1 :]) for axis in range(last + 1)]
    places = np.array(befores[last] * strides[last])
    for axis in range(last):
        places = np.add.outer(places, (befores[axis] + np.arange(plan.shape[axis])) * strides[axis])
    params = Pad(
        lines=places.size,
        line_bytes=plan.shape[last] * strides[last],
        output_bytes=sizes[0] * strides[0],
        filler=plan.zero_point % 256,
        places=table(places),
    )
    return target.recipe("pad.c", "pad", params)
