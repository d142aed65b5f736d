"""Where stock's builtin kernels refuse, abort or are wrong.

Each function takes a prepared node and returns the fault, or None where every stock kernel set
of the node's runtime is right. `builtins="auto"` takes a node with a fault, and twins avoid one.
"""

from __future__ import annotations

import numpy as np

from tflite_ext.contract import Node
from tflite_ext.ops.activation import FLOAT_MAX, REAL_BOUNDS
from tflite_ext.ops.base import is_quantized
from tflite_ext.ops.fixed_point import Multiplier
from tflite_ext.tensor import Tensor

INT32_MAX = 2**31 - 1
MAX_BROADCAST_RANK = {"tflite-runtime": 4, "litert": 6}
OVERFLOW = "stock's int32 arithmetic overflows at these scales"


def abs_fault(node: Node) -> str | None:
    x, rescale = node.inputs[0], node.plan.rescale
    if rescale is None:
        if x.dtype == np.int32 and node.runtime == "tflite-runtime":
            return "stock dies on the smallest int32"
        return None if x.dtype in (np.float32, np.int16, np.int32) else _refuses(x)
    if x.dtype == np.uint8:
        return _refuses(x)
    if x.dtype == np.int16 and (rescale.input_zero_point or rescale.output_zero_point):
        return "stock refuses int16 zero points"
    return OVERFLOW if _overflows(rescale.multiplier, _range(x)) else None


def neg_fault(node: Node) -> str | None:
    x = node.inputs[0]
    if is_quantized(x):
        return "stock refuses quantised values, or negates the stored integer"
    accepted = ["float32", "int32", "int64"]
    if node.runtime == "litert":
        accepted += ["float16", "int8", "int16"]
    return None if x.dtype.name in accepted else _refuses(x)


def prelu_fault(node: Node, *, types: bool = True, shapes: bool = True) -> str | None:
    return (_prelu_type_fault(node) if types else None) or (
        _prelu_shape_fault(node) if shapes else None
    )


def pool_fault(node: Node) -> str | None:
    x, plan = node.inputs[0], node.plan
    if x.dtype == np.float32:
        return None
    if x.dtype == np.float16 or plan.kind == "l2":
        return _refuses(x)
    if plan.rescale is not None:
        return "stock ignores that the output's quantisation differs"
    cells = int(plan.rows.count.max(initial=0)) * int(plan.columns.count.max(initial=0))
    if (
        plan.kind == "average"
        and cells * (_range(x) // 2 + 2) * (1 + (x.dtype == np.uint8)) > INT32_MAX
    ):
        return "stock's int32 sum overflows on a window this large"
    return _activation_fault(node)


def _prelu_type_fault(node: Node) -> str | None:
    (x, alpha), rescale = node.inputs, node.plan.rescale
    if rescale is None:
        return None if x.dtype == np.float32 else _refuses(x)
    if alpha.quantization.is_per_axis:
        return "stock gives zeros when alpha has a scale for each channel"
    if x.dtype == np.int16 and node.runtime == "tflite-runtime":
        return _refuses(x)
    if alpha.dtype == np.int16:
        return "stock reads int16 alpha as int8"
    if _overflows(rescale.positive.multiplier, _range(x)) or _overflows(
        rescale.negative, _range(x) * _range(alpha)
    ):
        return OVERFLOW
    return None


def _prelu_shape_fault(node: Node) -> str | None:
    (x, alpha), (y,) = node.inputs, node.outputs
    if x.shape != y.shape:
        return "stock refuses an alpha that enlarges the input"
    if x.ndim > MAX_BROADCAST_RANK[node.runtime] and x.shape != alpha.shape:
        return f"stock can abort when it broadcasts at rank {x.ndim}"
    shared = alpha.size == 1 and x.size > 1 and x.shape[-1] > 1
    if shared and x.dtype.kind == "f" and node.runtime == "tflite-runtime":
        return "stock's XNNPACK applies a shared alpha to the first channel only"
    return None


def _activation_fault(node: Node) -> str | None:
    y = node.outputs[0]
    activation = str(node.options.get("activation", "NONE")).upper()
    bounds = [bound for bound in REAL_BOUNDS[activation] if abs(bound) != FLOAT_MAX]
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


def _refuses(x: Tensor) -> str:
    return f"stock's kernel refuses {x.dtype}"


def _range(x: Tensor) -> int:
    return int(2 ** (8 * x.dtype.itemsize) - 1)


def _overflows(multiplier: Multiplier, largest: int) -> bool:
    # The zero point is added in int32 too, hence the margin.
    return largest << max(int(multiplier.exponent.max()), 0) > INT32_MAX - 2**16


FAULTS = {
    "Abs": abs_fault,
    "Neg": neg_fault,
    "PRelu": prelu_fault,
    "MaxPool": pool_fault,
    "AveragePool": pool_fault,
    "L2Pool": pool_fault,
}
