"""When we and stock disagree, asking stock's other kernels who is the odd one out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from tflite_ext.bridge.record import NodeRecord
from tflite_ext.bridge.session import Setup
from tflite_ext.comparing.stock import StockFailure, StockProcess
from tflite_ext.model.entry import Entry
from tflite_ext.ops.base import ShippedOp
from tflite_ext.ops.registry import is_shipped
from tflite_ext.tensor import Array

Agree = Callable[[Sequence[Array], Sequence[Array]], bool]


def known_fault(records: Iterable[NodeRecord]) -> str | None:
    """A fault that stock is known to have on one of these nodes."""
    for record in records:
        op, node = record.op, record.node
        is_shipped_builtin = not record.is_custom and is_shipped(record.source)
        if (
            is_shipped_builtin
            and isinstance(op, ShippedOp)
            and node
            and (fault := op.stock_fault(node))
        ):
            return f"on {record.label}, {fault}"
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
