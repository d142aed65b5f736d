"""PRelu, as a recipe for prelu.cl."""

from __future__ import annotations

import math

import numpy as np

from tflite_ext.backends.gpu.prelu import loop_settings
from tflite_ext.backends.gpu.recipe import (
    SPECIALIZE_FROM,
    Program,
    Recipe,
    Step,
)
from tflite_ext.backends.opencl.source import (
    C_TYPES,
    WORDS,
    element_defines,
    rescale_settings,
    widest_lanes,
)
from tflite_ext.core.tensor import Array
from tflite_ext.ops.prelu import PReluPlan, PReluRescale


def prelu_recipe(plan: PReluPlan) -> Recipe:
    loops = plan.loops
    count = math.prod(loops.extents)
    specialized = count >= SPECIALIZE_FROM
    lanes = widest_lanes(plan.dtype, loops.extents[-1]) if specialized else 1
    defines = {
        **element_defines(plan.dtype, lanes),
        "ALPHA_ELEMENT": C_TYPES[plan.alpha_dtype.name],
        "ALPHA_WORD": WORDS[lanes * plan.alpha_dtype.itemsize],
        "WIDE_STEPS": int(plan.alpha_dtype == np.int16),  # such a product can need 33 bits
    }
    settings = loop_settings(loops)
    channels = np.zeros(0, np.int32)
    if plan.rescale is not None:
        channels = _channel_table(plan.rescale)
        # Per-channel values are shaped [channels, 1, ...], to line up with alpha's last axes.
        axes_after_channels = plan.rescale.alpha_zero_point.ndim - 1
        settings |= {
            "CHANNELS": len(channels),
            "CHANNEL_STRIDE": math.prod(plan.alpha_shape[::-1][: max(axes_after_channels, 0)]),
            "LOW": np.iinfo(plan.dtype).min,
            "HIGH": np.iinfo(plan.dtype).max,
            **rescale_settings(plan.rescale.positive),
        }
    return Recipe(
        Program(("prelu.cl",), defines, settings, specialized),
        steps=(Step("prelu", count // lanes, ("x", "alpha", "y", "channels")),),
        dtype=plan.dtype,
        largest_tensor=count,
        tables={"channels": channels},
        needs_float64=plan.dtype == np.float64,
    )


def _channel_table(rescale: PReluRescale) -> Array:
    """A `Channel` for each of alpha's scales, padded to four ints."""
    fields = rescale.alpha_zero_point, rescale.negative.mantissa, rescale.negative.exponent, 0
    return np.stack(np.broadcast_arrays(*fields), axis=-1).reshape(-1, 4).astype(np.int32)
