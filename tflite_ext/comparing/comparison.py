"""Running one model on our ops and on stock, sample after sample, and reaching a verdict."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from tflite_ext.bridge.session import Setup
from tflite_ext.comparing.blame import blame, known_fault
from tflite_ext.comparing.difference import Difference, Tolerance, Tolerances, difference
from tflite_ext.comparing.report import Report
from tflite_ext.comparing.stock import StockFailure, StockProcess
from tflite_ext.errors import UsageError
from tflite_ext.lowering.twin import Twin, twin_of
from tflite_ext.model.entry import Entry, listing
from tflite_ext.tensor import Array
from tflite_ext.tools.runner import named_outputs, open_session, ran_nodes

if TYPE_CHECKING:
    from tflite_ext.comparing.by_node import NodeComparison

SLIGHT_DRIFT = 0.05  # of an output's largest value
NOISE_FACTOR = 4  # two draws of the same rounding noise differ by about this much


class Comparison:
    """`twin` is stock's model, where it is not to be made for each new set of shapes."""

    def __init__(
        self,
        entry: Entry,
        setup: Setup,
        stock: StockProcess,
        tolerances: Tolerances,
        twin: Twin | None = None,
    ) -> None:
        self._given_twin = twin
        self._entry = entry
        self._setup = setup
        self._stock = stock
        self._tolerances = _by_output_name(entry, tolerances)
        self._session = open_session(entry, setup)
        self.stock_failure: str | None = None
        self._has_run = False
        self._shapes: object = None
        self._inexact: set[int] = set()
        self._twin = Twin(entry.model)
        self._twin_entry = entry
        self._by_node: NodeComparison | None = None

    def run(self, inputs: Sequence[Array]) -> Report:
        """Our side alone. Each sample starts from the model's own state, as it does on stock."""
        if self._has_run and self._entry.model.is_stateful:
            self._session, self._by_node = open_session(self._entry, self._setup), None
        self._has_run = True
        before = {record.key: record.runs for record in self._session.claimed}
        outputs = named_outputs(self._entry, self._session.run(inputs))
        nodes = ran_nodes(r for r in self._session.running if r.runs > before.get(r.key, 0))
        runtime = self._session.runtime
        return Report("skipped", "", runtime.name, runtime.version, nodes, outputs)

    def check(
        self,
        inputs: Sequence[Array],
        expected: Callable[[Sequence[Array]], Sequence[Array]] | None,
        *,
        by_node: bool,
        source: str = "the expected outputs",
    ) -> Report:
        """`expected(ours)` stands in for stock's outputs, and `source` names it in the verdict."""
        report = self.run(inputs)
        if expected is not None:
            self._judge(report, expected(list(report.outputs.values())), source, inexact=())
        elif report.nodes:
            self._refresh_twin()
            self._against_stock(report, inputs)
        else:
            report.reason = "none of our nodes ran, so stock would be compared with itself"
        differs_from_stock = report.status == "mismatch" and expected is None
        if (by_node and self._session.running) or differs_from_stock:
            self._refresh_twin()
            self._check_nodes(report, inputs)
        if differs_from_stock and report.first_divergence is None:
            self._explain_drift(report, inputs)
        return report

    def _refresh_twin(self) -> None:
        shapes = [[x and x.shape for x in d.node.inputs] for d in self._session.running if d.node]
        if shapes != self._shapes:
            self._stock.forget()
            self._shapes, self._by_node = shapes, None
            self._twin = self._given_twin or twin_of(self._entry.model, self._session.claimed)
            self._twin_entry = self._entry.within(self._twin.model)
            self._inexact = self._twin.inexact_tensors(self._entry.model, self._entry.subgraph)

    def _against_stock(self, report: Report, inputs: Sequence[Array]) -> None:
        if missing := self._twin.missing:
            key, why = next(iter(missing.items()))
            others = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
            report.reason = f"stock has no twin for {self._entry.model.node(key)}{others}: {why}"
            return
        try:
            theirs = self._stock.run(self._twin_entry, self._setup.stock(), inputs)
        except StockFailure as failure:
            report.reason = self.stock_failure = str(failure)
            return
        self._judge(report, theirs, "stock", self._inexact)
        if self._inexact:
            report.reason += "; the twin goes through float, so integers may be one step apart"

    def _judge(
        self, report: Report, theirs: Sequence[Array], source: str, inexact: Collection[int]
    ) -> None:
        report.references = named_outputs(self._entry, theirs)
        report.differences = self._differences(list(report.outputs.values()), theirs, inexact)
        total = len(report.differences)
        if wrong := sum(not found.matches for found in report.differences):
            report.status = "mismatch"
            report.reason = (
                f"{wrong} of {total} outputs differ" if total > 1 else "the output differs"
            )
            report.reason += f" from {source}"
        elif any(found.count for found in report.differences):
            report.status = "match"
            report.reason = f"all {total} outputs agree" if total > 1 else "the output agrees"
            report.reason += f" with {source}"
        else:
            report.reason = "the outputs hold no values to compare"

    def _differences(
        self, ours: Sequence[Array], theirs: Sequence[Array], inexact: Collection[int]
    ) -> list[Difference]:
        differences = []
        for port, a, b in zip(self._entry.outputs, ours, theirs, strict=True):
            if port.quantization and a.dtype.kind in "iu" and b.dtype.kind == "f":
                a = port.quantization.dequantize(a)  # they were saved with --dequantize
            steps = int(port.index in inexact)
            tolerance = self._tolerances.for_tensor(port.name, a.dtype.kind in "fc", steps)
            differences.append(difference(port.name, a, b, tolerance, port.quantization))
        return differences

    def _check_nodes(self, report: Report, inputs: Sequence[Array]) -> None:
        from tflite_ext.comparing.by_node import NodeComparison

        if self._by_node is None:
            twin = None if self._twin.missing else self._twin_entry
            self._by_node = NodeComparison(
                self._session, twin, self._stock, self._tolerances, self._inexact
            )
        report.node_checks = self._by_node.check(inputs)
        total = sum(check.backend != "stock" for check in report.node_checks)
        compared = [check for check in report.node_checks if check.isolated]
        if failed := [check for check in compared if check.isolated and not check.isolated.matches]:
            report.status, report.first_divergence = "mismatch", failed[0]
            report.reason += f"; nodes that differ on their own: {len(failed)} of {total}"
            report.blame, report.repro = self._by_node.explain(failed[0])
        elif compared:
            report.reason += f"; nodes that agree on their own: {len(compared)} of {total}"
        if len(compared) < total:
            report.reason += f"; not compared: {total - len(compared)}"

    def _explain_drift(self, report: Report, inputs: Sequence[Array]) -> None:
        """The outputs differ though no node of ours does, as when a model amplifies rounding."""
        all_agree = all("stock" in (c.backend, c.reference) for c in report.node_checks)
        if all_agree and self._tolerances == Tolerances() and (why := self._excuse(report, inputs)):
            report.status = "match"
            report.reason = (
                f"each of our nodes agrees with stock; the outputs drift apart, but {why}"
            )
            return
        drifted = (c for c in report.node_checks if c.accumulated and not c.accumulated.matches)
        report.first_divergence = next(drifted, None)
        report.blame = blame(
            self._stock,
            self._twin_entry,
            self._setup,
            inputs,
            (list(report.outputs.values()), list(report.references.values())),
            lambda a, b: all(found.matches for found in self._differences(a, b, self._inexact)),
            known_fault(self._session.running),
        )

    def _excuse(self, report: Report, inputs: Sequence[Array]) -> str | None:
        real = named_outputs(self._entry, list(report.references.values()), dequantize=True)
        drifted = [
            (port, found)
            for port, found in zip(self._entry.outputs, report.differences, strict=True)
            if not found.matches
        ]
        if not all(_is_slight(found, real[port.name]) for port, found in drifted):
            return None
        if all(port.index in self._inexact for port, _ in drifted):
            return "the twin goes through float, and later nodes enlarge its one step of rounding"
        other = "default" if self._setup.kernels == "reference" else "reference"
        try:
            theirs = self._stock.run(self._twin_entry, self._setup.stock(other), inputs)
        except StockFailure:
            return None
        noise = self._differences(theirs, list(report.references.values()), ())
        is_noise = all(
            ours.matches
            or (not own.matches and ours.excess <= NOISE_FACTOR * own.excess < math.inf)
            for ours, own in zip(report.differences, noise, strict=True)
        )
        return f"so do stock's {self._setup.kernels} and {other} kernels" if is_noise else None


def _is_slight(found: Difference, reference: Array) -> bool:
    if not math.isfinite(found.excess):
        return False
    largest = np.abs(reference[np.isfinite(reference)].astype(complex)).max()
    return bool(found.max_error <= SLIGHT_DRIFT * largest)


def _by_output_name(entry: Entry, tolerances: Tolerances) -> Tolerances:
    named: dict[str, Tolerance] = {}
    for name, tolerance in tolerances.by_name.items():
        if (position := entry.find(name, entry.outputs)) is None:
            raise UsageError(
                f"a tolerance names {name!r}, but the outputs are {listing(entry.outputs)}"
            )
        named[entry.outputs[position].name] = tolerance
    return replace(tolerances, by_name=named)
