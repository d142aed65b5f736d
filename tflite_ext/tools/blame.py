"""When we and stock disagree, asking stock's other kernels who is the odd one out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from tflite_ext.bridge.driver import Driver
from tflite_ext.bridge.session import Setup
from tflite_ext.model.entry import Entry
from tflite_ext.ops import SHIPPED
from tflite_ext.ops.stock_faults import FAULTS
from tflite_ext.tensor import Array
from tflite_ext.tools.stock import StockFailure, StockProcess

Agree = Callable[[Sequence[Array], Sequence[Array]], bool]


def known_fault(drivers: Iterable[Driver]) -> str | None:
    """A fault that stock is known to have on one of these nodes."""
    for driver in drivers:
        is_shipped_builtin = not driver.live.is_custom and driver.source in SHIPPED
        if is_shipped_builtin and driver.node and (fault := FAULTS[driver.name](driver.node)):
            return f"on {driver.label}, {fault}"
    return None


def blame(
    stock: StockProcess,
    twin: Entry,
    setup: Setup,
    inputs: Sequence[Array],
    results: tuple[Sequence[Array], Sequence[Array]],
    agree: Agree,
    fault: str | None,
) -> str:
    """`results` are ours and stock's, which do not `agree`."""
    ours, theirs = results

    def answer(kernels: str) -> Sequence[Array]:
        return theirs if kernels == setup.kernels else stock.run(twin, setup.stock(kernels), inputs)

    known = f"this is a known fault of stock's: {fault}" if fault else None
    try:
        reference = answer("reference")
        if agree(ours, reference):
            is_xnnpack = setup.kernels == "default" and not agree(answer("optimized"), theirs)
            culprit = "XNNPACK" if is_xnnpack else "optimised kernel"
            return f"stock's {culprit} is wrong; we agree with stock's reference"
    except StockFailure as failure:
        return known or f"stock's other kernels cannot settle it: {failure}"
    if known:
        return f"stock's reference differs from us too, but {known}"
    if setup.kernels == "reference":
        return "we are the odd one out: we differ from stock's reference"
    if agree(theirs, reference):
        return f"we are the odd one out: stock's {setup.kernels} and reference kernels agree"
    return f"all three differ: we, stock's {setup.kernels} kernels and its reference"
