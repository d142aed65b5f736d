"""Checking a built library: in a stock interpreter, against the same ops under Python."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.bridge.stock.runtime import KERNEL_SETS
from tflite_ext.comparing.difference import Difference, difference, worst_of
from tflite_ext.comparing.findings import Status
from tflite_ext.comparing.references.stock import Judge
from tflite_ext.comparing.running.sides import Sides
from tflite_ext.comparing.running.stock import StockProcess
from tflite_ext.comparing.tolerance import Tolerance, Tolerances
from tflite_ext.core.errors import RunError, printable
from tflite_ext.core.tensor import Array
from tflite_ext.core.text import for_stock
from tflite_ext.exporting import stock_host
from tflite_ext.exporting.project import LIBRARY, MODEL
from tflite_ext.rewriting.portable import Case
from tflite_ext.system.worker import Worker, WorkerDied

Outputs = Sequence[Sequence[Array]]
"""Those of each case."""


def run_cases(session: Session, cases: Sequence[Case]) -> Outputs:
    model = session.entry.model
    return [session.at(case.entry.within(model)).run(case.inputs) for case in cases]


def fault_of_the_ops(setup: Setup, cases: Sequence[Case]) -> str | None:
    """What `compare` finds. The library would repeat a wrong twin or C kernel faithfully."""
    with StockProcess() as stock:
        for case in cases:
            judge = Judge(Sides(case.entry, setup, stock), Tolerances(), by_node=True)
            if (report := judge.verdict(case.inputs)).status == "mismatch":
                wrong = (c for c in report.node_checks if c.isolated and not c.isolated.matches)
                return "; ".join([report.reason, *(f"{check} differs" for check in wrong)])
    return None


def check_library(
    folder: Path, session: Session, cases: Sequence[Case], expected: Outputs
) -> tuple[Status, str]:
    """`expected` is what the `session` gave when it was new."""
    differences = _differences(cases, _outputs_in_stock(folder, session, cases), expected)
    if not differences:
        return "skipped", "the library runs, but the model has no output to compare"
    worst, host = worst_of(differences), f"in stock {session.runtime.name}"
    if worst.matches:
        how = "within rounding" if any(d.unequal for d in differences) else "bit for bit"
        return "match", f"{host}, the library gives the outputs of Python's run, {how}"
    again = run_cases(Session(session.entry, session.setup), cases)
    if not worst_of(_differences(cases, again, expected)).matches:
        return "skipped", "the library runs, but the model's outputs change from run to run"
    size = worst.problem or f"at {worst.mismatches} of {worst.count} values"
    return "mismatch", f"{host}, output '{printable(worst.name)}' differs from Python's run: {size}"


def _differences(cases: Sequence[Case], found: Outputs, expected: Outputs) -> list[Difference]:
    """Floats get the default tolerance, since Python may have run a node on NumPy."""
    return [
        difference(port.name, ours, reference, Tolerance())
        for case, *sides in zip(cases, found, expected, strict=True)
        for port, ours, reference in zip(case.entry.outputs, *sides, strict=True)
        if reference.size and port.type_name != "resource"
    ]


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
