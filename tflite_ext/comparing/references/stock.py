"""The rule by which `run`, `compare`, `rewrite` and `check_op` reach a verdict.

Outputs that are identical to stock's match. Otherwise each of our nodes is judged alone, and what
is left of the difference must be shown to come from their rounding, or from stock itself.
Most runs end at the first step, so the later ones are imported when they are reached.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from tflite_ext.bridge.placement.record import ran_nodes
from tflite_ext.comparing.criteria import against_stock, against_stored
from tflite_ext.comparing.difference import Difference, is_identical
from tflite_ext.comparing.findings import NodeCheck
from tflite_ext.comparing.report import Report
from tflite_ext.comparing.running.nondeterminism import DETECTOR, Nondeterminism
from tflite_ext.comparing.running.sides import OurRun, Sides
from tflite_ext.comparing.running.stock import NoTwin, StockFailure
from tflite_ext.comparing.tolerance import Tolerances
from tflite_ext.core.errors import printable
from tflite_ext.core.tensor import Array
from tflite_ext.model.entry import by_name

Stored = Callable[[Sequence[Array]], Sequence[Array]]
"""Reads stored outputs. It is given ours, since a raw file does not say what shape it has."""


class Judge:
    """Gives the verdict on one sample after another.

    With `by_node`, the nodes are judged even where the outputs agree. `stock_failure` says how
    stock refused the last sample's twin or died on it, if it did.
    """

    def __init__(self, sides: Sides, tolerances: Tolerances, *, by_node: bool) -> None:
        self.stock_failure: str | None = None
        self._sides = sides
        self._entry = sides.entry
        self._tolerances = tolerances.for_entry(sides.entry)
        self._by_node = by_node
        self._varying = Nondeterminism(sides.entry)

    def verdict(self, inputs: Sequence[Array], stored: Stored | None = None) -> Report:
        """`stored` outputs stand in for stock's."""
        run = self._sides.run_ours(inputs)
        expected = None if stored is None else stored(run.outputs)
        runtime, outputs = self._sides.runtime, by_name(self._entry.outputs, run.outputs)
        report = Report(
            "skipped", "", runtime.name, runtime.version, ran_nodes(run.as_run), outputs
        )
        if expected is None:
            self._against_stock(report, run)
        else:
            self._judge_outputs(report, run, expected, is_stored=True)
        if self._by_node or (report.status != "match" and run.ran):
            self._judge_nodes(report, run)
        if run.fused and not report.blame:
            self._judge_tables(report, run)
        if report.status == "mismatch" and not report.blame:
            if expected is None:
                self._account_for_the_rest(report, run)
            else:
                report.blame = self._blame_for_stored(report, run, expected)
        if run.nodes and (self._by_node or report.status == "mismatch"):
            self._add_table(report, run, is_against_stock=expected is None)
        return report

    def _against_stock(self, report: Report, run: OurRun) -> None:
        self.stock_failure = None
        if not run.ran:
            report.reason = (
                "none of our nodes ran, so stock would be compared with itself; "
                'compare with `against="reference"` to check every layer'
            )
            return
        try:
            theirs = self._sides.run_stock(run)
        except StockFailure as failure:
            report.reason = str(failure)
            self.stock_failure = None if isinstance(failure, NoTwin) else report.reason
        else:
            self._judge_outputs(report, run, theirs, is_stored=False)

    def _judge_outputs(
        self, report: Report, run: OurRun, theirs: Sequence[Array], *, is_stored: bool
    ) -> None:
        source = "the other model" if self._sides.shares_ops else "stock"
        source = "the expected outputs" if is_stored else source
        report.references = by_name(self._entry.outputs, theirs)
        report.differences = self._measured(run.outputs, theirs, is_stored=is_stored)
        total = len(report.differences)
        if wrong := sum(not found.matches for found in report.differences):
            subject = f"{wrong} of {total} outputs differ" if total > 1 else "the output differs"
            report.status, report.reason = "mismatch", f"{subject} from {source}"
        elif any(found.count for found in report.differences):
            subject = f"all {total} outputs agree" if total > 1 else "the output agrees"
            report.status, report.reason = "match", f"{subject} with {source}"
        else:
            report.reason = "the outputs hold no values to compare"
        if any(
            self._varying.is_partly_unwritten(port.index) and not is_identical(a, b)
            for port, a, b in zip(self._entry.outputs, run.outputs, theirs, strict=True)
        ):
            report.reason += f", leaving out the rows that stock's {DETECTOR} leaves unwritten"

    def _measured(
        self, ours: Sequence[Array], theirs: Sequence[Array], *, is_stored: bool
    ) -> list[Difference]:
        measure = against_stored if is_stored else against_stock
        ours, theirs = map(self._varying.written_only, (ours, theirs))
        return measure(self._entry.outputs, ours, theirs, self._tolerances)

    def _judge_nodes(self, report: Report, run: OurRun) -> None:
        from tflite_ext.comparing.diagnosis.nodes import judge_nodes

        records = run.nodes if self._by_node else run.ran
        rulings = judge_nodes(self._sides, run, records, self._tolerances)
        checks = report.node_checks = [ruling.check for ruling in rulings]
        report.unchecked = ran_nodes(
            record for record, check in zip(records, checks, strict=True) if not check.isolated
        )
        if failed := [ruling for ruling in rulings if ruling.blame]:
            report.status, report.first_divergence = "mismatch", failed[0].check
            report.blame, report.repro = failed[0].blame, failed[0].repro
        report.reason += _tally(checks)
        if failed and run.recording.overwritten:
            report.reason += f"; nodes that write to an input: {len(run.recording.overwritten)}"

    def _judge_tables(self, report: Report, run: OurRun) -> None:
        """A fused table must change no bit of what its three nodes give."""
        runs = map(self._varying.written_only, (run.outputs, run.watched))
        for port, fused, unfused in zip(self._entry.outputs, *runs, strict=True):
            if not self._varying.cause(port.index) and not is_identical(fused, unfused):
                report.status = "mismatch"
                report.reason += f"; '{printable(port.name)}' changes when nodes are fused"
                tables = " or ".join(record.label for record in run.fused)
                report.blame = (
                    f"the table of {tables} differs from its function: is it elementwise?"
                )
                return

    def _account_for_the_rest(self, report: Report, run: OurRun) -> None:
        """The outputs differ from stock's, though none of our nodes does."""
        from tflite_ext.comparing.diagnosis.rounding import find_cause

        ran = {record.key for record in run.ran}
        for check in report.node_checks:
            if (check.subgraph, check.index) in ran and check.reference != "stock":
                report.blame = f"nobody, since {check} could not be compared with stock alone"
                return
        theirs = list(report.references.values())
        self._run_stock_again(run, theirs)
        ports = zip(self._entry.outputs, report.differences, strict=True)
        moved = [(port, found) for port, found in ports if not found.matches]
        chances = [self._varying.cause(port.index) for port, _ in moved]
        steady = [each for each, chance in zip(moved, chances, strict=True) if not chance]
        parts = [f"stock differs from itself: {why}" for why in sorted(set(filter(None, chances)))]
        if steady:
            if excused := self._excused_by_the_user(run):
                report.first_divergence = excused
                report.blame = (
                    f"{excused} is within the given tolerance but beyond its own, "
                    "so the outputs moved by more than rounding"
                )
                return
            cause = find_cause(self._sides, run, theirs, self._varying)
            if not cause.is_shown:
                report.blame = cause.words
                return
            if any(self._tolerances.given(port.name, port.dtype) for port, _ in steady):
                report.blame = f"nobody: the given tolerance is less than {cause.words}"
                return
            parts.insert(0, f"{_movement([found for _, found in steady])}, through {cause.words}")
        report.status = "match"
        report.differences = [found.accounted_for() for found in report.differences]
        subject = "each of our nodes agrees with stock"
        if any(key in self._sides.twin.approximate for key in ran):
            subject += ", to one step where its twin goes through float"
        report.reason = "; ".join([subject, *parts]) + _tally(report.node_checks, agreeing=False)

    def _excused_by_the_user(self, run: OurRun) -> NodeCheck | None:
        """The first node that agrees only by a given tolerance, which does not reach a mask."""
        from tflite_ext.comparing.diagnosis.nodes import judge_nodes

        if self._tolerances == Tolerances():
            return None
        rulings = judge_nodes(self._sides, run, run.ran, Tolerances())
        return next((ruling.check for ruling in rulings if ruling.blame), None)

    def _run_stock_again(self, run: OurRun, theirs: Sequence[Array]) -> None:
        with contextlib.suppress(StockFailure):
            runs = map(self._varying.written_only, (theirs, self._sides.run_stock(run)))
            for port, first, second in zip(self._entry.outputs, *runs, strict=True):
                if not is_identical(first, second):
                    self._varying.seen_to_vary(port.index)

    def _blame_for_stored(
        self, report: Report, run: OurRun, expected: Sequence[Array]
    ) -> str | None:
        """The outputs differ from stored ones, though none of our nodes differs from stock."""
        ports = zip(self._entry.outputs, report.differences, strict=True)
        chances = [self._varying.cause(port.index) for port, found in ports if not found.matches]
        if all(chances):
            return f"nobody: stock can differ from itself here, since {chances[0]}"
        try:
            theirs = self._sides.run_stock(run)
        except StockFailure:
            return None
        if all(found.matches for found in self._measured(theirs, expected, is_stored=True)):
            return "stock agrees with the expected outputs, and we do not"
        return "stock differs from the expected outputs too"

    def _add_table(self, report: Report, run: OurRun, *, is_against_stock: bool) -> None:
        from tflite_ext.comparing.diagnosis.accumulated import node_table

        table = node_table(
            self._sides,
            run,
            report.node_checks,
            report.differences,
            self._tolerances,
            self._varying,
        )
        if report.status == "match":
            table = [
                replace(check, accumulated=check.accumulated and check.accumulated.accounted_for())
                for check in table
            ]
        report.node_checks = table
        if first := report.first_divergence:
            place = first.subgraph, first.index
            report.first_divergence = next(c for c in table if (c.subgraph, c.index) == place)
        elif report.status == "mismatch" and is_against_stock:
            differing = (c for c in table if c.accumulated and not c.accumulated.matches)
            report.first_divergence = next(differing, None)


def _tally(checks: Sequence[NodeCheck], *, agreeing: bool = True) -> str:
    """The end of a verdict's reason."""
    found = [check.isolated for check in checks if check.isolated]
    words = ""
    if wrong := sum(not each.matches for each in found):
        words = f"; nodes that differ on their own: {wrong} of {len(checks)}"
    elif found and agreeing:
        words = f"; nodes that agree on their own: {len(found)} of {len(checks)}"
    return words + (f"; not compared: {len(checks) - len(found)}" if checks[len(found) :] else "")


def _movement(differences: Sequence[Difference]) -> str:
    """How far the outputs moved, in words."""
    most = max(differences, key=lambda found: found.excess)
    name = f"'{printable(most.name)}'"
    others = f" (the most of {len(differences)} outputs)" if len(differences) > 1 else ""
    if most.problem:
        return f"{name} moved to another shape{others}"
    distance = f" by up to {most.max_error:.3g}" if most.max_error else ""
    if most.specials and most.excess == math.inf:
        distance += f"{', or' if distance else ''} to or from NaN or infinity"
    return f"{most.unequal:,} of {most.count:,} values of {name} moved{distance}{others}"
