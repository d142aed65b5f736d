"""Single nodes of the builtins that stock leaves slow, against stock and against a copy."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from cases import BUILTIN_CASES, BuiltinCase
from ceiling import KEPT, with_copies
from timing import (
    medians,
    microseconds,
    number,
    ours,
    outputs_of,
    print_table,
    runtimes,
    stock,
)

from tflite_ext.bridge.interpreters.guard import Guard
from tflite_ext.bridge.stock.runtime import Runtime


def row(runtime: Runtime, case: BuiltinCase, dtype: str) -> list[str] | None:
    node = case.node(dtype)
    model, inputs = node.model(), node.fed
    if (builtin := stock(runtime, model, inputs, "optimized")) is None:
        return None
    mine = ours(runtime, model, inputs, builtins="all")
    is_ours = bool(Guard.of(mine).extension.running())
    if is_ours:
        np.testing.assert_array_equal(outputs_of(mine), outputs_of(builtin))
    interpreters = {
        "ours": mine,
        "builtin": builtin,
        "default": stock(runtime, model, inputs, "default"),
        "copy": with_copies(runtime, model, inputs, kernels="optimized"),
    }
    if case.name in KEPT:  # no copy takes its place
        del interpreters["copy"]
    seconds = medians({key: one.invoke for key, one in interpreters.items() if one}, rounds=15)
    times = [microseconds(seconds.get(key)) for key in ("default", "builtin", "copy")]
    if not is_ours:
        return [case.name, dtype, *times, "stock's", "-", "-"]
    copies = seconds["ours"] / seconds["copy"] if "copy" in seconds else None
    ratios = seconds["builtin"] / seconds["ours"], copies
    return [
        case.name,
        dtype,
        *times,
        microseconds(seconds["ours"]),
        *(number(r, "x") for r in ratios),
    ]


def rows(runtime: Runtime, only: str) -> Iterator[list[str]]:
    for case in BUILTIN_CASES:
        if only in case.name:
            yield from filter(None, (row(runtime, case, dtype) for dtype in case.types))


def report(only: str) -> None:
    header = ("Builtin", "Type", "Default", "Builtin", "Copy", "Ours", "Over the builtin", "Copies")
    for runtime in runtimes():
        print_table(f"Single builtins on {runtime.name}, microseconds", header, rows(runtime, only))
