"""Abs and Neg, as a recipe for abs_neg.cl."""

from __future__ import annotations

import numpy as np

from tflite_ext.backends.gpu.recipe import (
    MAX_PACK_BYTES,
    SPECIALIZE_FROM,
    Program,
    Recipe,
    Step,
)
from tflite_ext.backends.opencl.source import (
    element_defines,
    rescale_settings,
)
from tflite_ext.ops.abs_neg import AbsNegPlan


def abs_neg_recipe(plan: AbsNegPlan) -> Recipe:
    is_float = plan.dtype.kind == "f"
    bits = np.dtype(f"i{plan.dtype.itemsize}") if is_float else plan.dtype
    specialized = plan.count >= SPECIALIZE_FROM
    lanes = MAX_PACK_BYTES // bits.itemsize if specialized else 1
    defines = element_defines(bits, lanes) | {"ONLY_SIGN_BIT": int(is_float)}
    settings = {
        "NEGATES": plan.kind == "neg",
        "LOW": np.iinfo(bits).min if plan.rescale else 0,
        "HIGH": np.iinfo(bits).max if plan.rescale else 0,
        **rescale_settings(plan.rescale),
    }
    packs, left_over = divmod(plan.count, lanes)
    return Recipe(
        Program(("abs_neg.cl",), defines, settings, specialized),
        steps=(
            Step("abs_neg_packs", packs, ("x", "y")),
            Step("abs_neg_tail", left_over, ("x", "y", "tail")),
        ),
        dtype=plan.dtype,
        largest_tensor=plan.count,
        tables={"tail": np.arange(packs * lanes, plan.count).astype(np.int32)},
    )
