"""Abs and Neg, as a job for sign.cl."""

from __future__ import annotations

import numpy as np

from tflite_ext.backends.opencl.job import (
    MAX_PACK_BYTES,
    SPECIALIZE_FROM,
    Job,
    Program,
    Step,
    element_defines,
    rescale_settings,
)
from tflite_ext.ops.sign import SignPlan


def sign_job(plan: SignPlan) -> Job:
    is_float = plan.dtype.kind == "f"
    bits = np.dtype(f"i{plan.dtype.itemsize}") if is_float else plan.dtype
    specialized = plan.count >= SPECIALIZE_FROM
    lanes = MAX_PACK_BYTES // bits.itemsize if specialized else 1
    settings = {
        "NEGATES": plan.kind == "neg",
        "IS_FLOAT": is_float,
        "LOW": np.iinfo(bits).min if plan.rescale else 0,
        "HIGH": np.iinfo(bits).max if plan.rescale else 0,
        **rescale_settings(plan.rescale),
    }
    packs, left_over = divmod(plan.count, lanes)
    return Job(
        Program(("sign.cl",), element_defines(bits, lanes), settings, specialized),
        steps=(
            Step("sign_packs", packs, ("x", "y")),
            Step("sign_tail", left_over, ("x", "y", "tail")),
        ),
        dtype=plan.dtype,
        largest_tensor=plan.count,
        tables={"tail": np.arange(packs * lanes, plan.count).astype(np.int32)},
    )
