"""The recipe for SignalRfft."""

from __future__ import annotations

import numpy as np

from tflite_ext.backends.cpu.params import Params, Scratch, table
from tflite_ext.backends.cpu.recipe import Recipe, Target
from tflite_ext.core.tensor import Array
from tflite_ext.ops.signal.spectrum import RfftPlan


class RealFft(Params):
    rows: int
    samples: int
    size: int
    circle: Array
    split: Array
    halves: Scratch


def real_fft_recipe(plan: RfftPlan, target: Target) -> Recipe | None:
    """Only the form that audio front ends use has a kernel."""
    fft = plan.fft
    if fft.dtype != np.int16 or fft.size.bit_count() > 1:
        return None
    params = RealFft(
        rows=plan.rows,
        samples=plan.samples,
        size=fft.size,
        circle=table(fft.circle.T, np.int16),
        split=table(fft.split.of_real.T, np.int16),
        halves=Scratch(2 * fft.size * 2 * fft.dtype.itemsize),
    )
    return target.recipe("real_fft.c", "real_fft", params)
