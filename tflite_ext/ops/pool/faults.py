"""Where stock's builtin pools refuse or are wrong."""

from __future__ import annotations

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.ops.activation import REAL_BOUNDS
from tflite_ext.ops.base import QUANTIZABLE
from tflite_ext.ops.faults import INT32_MAX, OVERFLOW, refusal_of, value_range


def pool_fault(node: Node) -> str | None:
    x, plan = node.inputs[0], node.plan
    if x.dtype == np.float32:
        # Outside XNNPACK it makes infinities finite, which is not worth taking every pool for.
        return None
    if x.type_name not in QUANTIZABLE or plan.kind == "l2":
        return refusal_of(x)
    if plan.rescale is not None:
        return "stock ignores that the output's quantisation differs"
    cells = plan.rows.most_cells * plan.columns.most_cells
    if (
        plan.kind == "average"
        and cells * (value_range(x) // 2 + 2) * (1 + (x.dtype == np.uint8)) > INT32_MAX
    ):
        return "stock's int32 sum overflows on a window this large"
    return _activation_fault(node)


def _activation_fault(node: Node) -> str | None:
    y = node.outputs[0]
    activation = str(node.options.get("activation", "NONE")).upper()
    bounds = [bound for bound in REAL_BOUNDS[activation] if np.isfinite(bound)]
    if not bounds:
        return None
    if y.quantization is None:
        return "stock cannot clamp plain integers"
    steps = np.abs(bounds) / y.quantization.scale
    if steps.max() > INT32_MAX / 2:
        return OVERFLOW
    if node.plan.kind == "max" and y.dtype.itemsize == 1 and (abs(steps % 1 - 0.5) < 1e-3).any():
        return "stock's XNNPACK rounds this activation bound the other way"
    return None
