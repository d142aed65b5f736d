"""Checking a built library: in a stock interpreter, against the same ops under Python."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.bridge.stock.runtime import KERNEL_SETS, Runtime
from tflite_ext.comparing.comparer import verdict_on
from tflite_ext.comparing.criteria import Criteria
from tflite_ext.comparing.findings import Findings, Status
from tflite_ext.comparing.references.stock import Stock
from tflite_ext.comparing.tolerance import Tolerance
from tflite_ext.core.errors import RunError
from tflite_ext.core.tensor import Array
from tflite_ext.core.text import for_stock
from tflite_ext.exporting import stock_host
from tflite_ext.exporting.portable import Case
from tflite_ext.exporting.project import LIBRARY, MODEL
from tflite_ext.system.worker import Worker, WorkerDied

Outputs = Sequence[Sequence[Array]]
"""Those of each case."""


def run_cases(session: Session, cases: Sequence[Case]) -> Outputs:
    model = session.entry.model
    return [session.at(case.entry.within(model)).run(case.inputs) for case in cases]


def fault_of_the_ops(setup: Setup, cases: Sequence[Case]) -> str | None:
    """What `compare` finds. The library would repeat a wrong twin or C kernel faithfully."""
    for case in cases:
        report = verdict_on(case.entry, setup, case.inputs, Stock(case.entry))
        if report.status == "mismatch":
            wrong = (c for c in report.node_checks if c.isolated and not c.isolated.matches)
            return "; ".join([report.reason, *(f"{check} differs" for check in wrong)])
    return None


def check_library(
    folder: Path, session: Session, cases: Sequence[Case], expected: Outputs
) -> tuple[Status, str]:
    """`expected` is what the `session` gave when it was new."""
    runtime, found = session.runtime, _outputs_in_stock(folder, session, cases)
    report = _judged(runtime, cases, found, expected)
    if report.status == "match":
        how = "within rounding" if any(d.unequal for d in report.differences) else "bit for bit"
        report.reason = f"the library gives the outputs of Python's run, {how}"
    elif report.status == "mismatch":
        again = run_cases(Session(session.entry, session.setup), cases)
        if _judged(runtime, cases, again, expected).status == "mismatch":
            return "skipped", "the library runs, but the model's outputs change from run to run"
    return report.status, f"in stock {runtime.name}, {report.reason}"


def _judged(runtime: Runtime, cases: Sequence[Case], found: Outputs, expected: Outputs) -> Findings:
    """The worst case. Floats get the default tolerance, since Python may have run NumPy."""
    reports = []
    for case, ours, theirs in zip(cases, found, expected, strict=True):
        ports = case.entry.outputs
        ours = [
            b if y.type_name == "resource" or not b.size else a
            for y, a, b in zip(ports, ours, theirs, strict=True)
        ]
        reports.append(Findings("skipped", "", runtime.name, runtime.version, [], {}))
        Criteria(case.entry, Tolerance()).judge(reports[-1], ours, theirs, "Python's run")
    order = ("skipped", "match", "mismatch")
    return max(
        reports, key=lambda r: (order.index(r.status), any(d.unequal for d in r.differences))
    )


def _outputs_in_stock(folder: Path, session: Session, cases: Sequence[Case]) -> Outputs:
    stock = session.runtime.module.__name__, KERNEL_SETS[session.setup.kernels]
    runs = [(c.entry.subgraph, _fed(c), [port.index for port in c.entry.outputs]) for c in cases]
    try:
        with Worker(fresh=True) as worker:  # in which none of our kernels is loaded
            return worker.call(stock_host.run, *stock, folder / LIBRARY, folder / MODEL, runs)
    except (OSError, RuntimeError, ValueError) as error:
        cause = f"it {error}" if isinstance(error, WorkerDied) else " ".join(str(error).split())
        name = session.runtime.name
        raise RunError(f"stock {name} cannot run the exported library: {cause}") from None


def _fed(case: Case) -> list[tuple[int, Array]]:
    return [
        (port.index, for_stock(array) if port.type_name == "string" else array)
        for port, array in zip(case.entry.inputs, case.inputs, strict=True)
        if array.size
    ]
