"""When one of our nodes and stock disagree, saying who is the odd one out."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tflite_ext.bridge.placement.record import NodeRecord
from tflite_ext.comparing.difference import difference
from tflite_ext.comparing.running.remedied import needs_a_twin, remedied_fault
from tflite_ext.comparing.tolerance import Tolerance
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.ops.base import is_quantized

BUILTIN_KERNELS = {"optimized": "optimised kernel", "reference": "reference"}
"""Stock's kernel sets that have no XNNPACK, with their names in a sentence."""
STOCK_STEPS = 2  # of an 8-bit type, and the same share of a wider one's range

Agree = Callable[[Sequence[Array], str], bool]
"""Whether these results agree with those of one of stock's kernel sets."""


def kernel_name(kernels: str) -> str:
    return BUILTIN_KERNELS.get(kernels, "XNNPACK")


def is_stocks_rounding(port: Tensor, first: Array, second: Array) -> bool:
    """Whether two of stock's kernel sets are close enough for both to be right."""
    steps = STOCK_STEPS * 256 ** (port.dtype.itemsize - 1) if is_quantized(port) else 0
    first, second = unclamped(first, second), unclamped(second, first)
    return difference(port.name, first, second, Tolerance(), rounding=steps).matches


def unclamped(stocks: Array, other: Array) -> Array:
    """Stock's results, with the other side's infinities where it gives the largest float for them.

    Its builtin kernels clamp to that even where the node has no activation.
    """
    if stocks.dtype != np.float32 or other.shape != stocks.shape or not np.isinf(other).any():
        return stocks
    largest = np.copysign(np.finfo(np.float32).max, other)
    return np.where(np.isinf(other) & (stocks == largest), other, stocks)


def blame(
    record: NodeRecord,
    ours: Sequence[Array],
    answers: Mapping[str, Sequence[Array]],
    kernels: str,
    agree: Agree,
) -> str:
    """Who is wrong, in words, where our results differ from those of stock's `kernels`.

    `answers` has the results of each kernel set that ran.
    """
    theirs, known = answers[kernels], None
    if needs_a_twin(record) and (fault := remedied_fault(record)):  # the reference may share it
        known = f"this is a known fault of stock's: on {record.label}, {fault.effect}"
    if "reference" not in answers:
        return known or "stock's other kernels cannot settle it: its reference does not run"
    if agree(ours, "reference"):
        is_xnnpack = kernels not in BUILTIN_KERNELS and not (
            "optimized" in answers and agree(theirs, "optimized")
        )
        culprit = kernel_name("default" if is_xnnpack else "optimized")
        return f"stock's {culprit} is wrong; we agree with stock's reference"
    if known:
        return f"stock's reference differs from us too, but {known}"
    if kernels == "reference":
        return "we are the odd one out: we differ from stock's reference"
    if agree(theirs, "reference"):
        return f"we are the odd one out: stock's {kernels} and reference kernels agree"
    return f"all three differ: we, stock's {kernels} kernels and its reference"
