"""The one way from samples to a verdict: run, ask a reference, apply its criteria, diagnose."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from tflite_ext.bridge.interpreters.session import Setup
from tflite_ext.bridge.placement.record import RanNode, ran_nodes
from tflite_ext.bridge.stock.runtime import find_runtime
from tflite_ext.comparing.findings import BEST_TO_WORST, CheckResult
from tflite_ext.comparing.references.base import Reference
from tflite_ext.comparing.report import Report
from tflite_ext.comparing.running.sessions import ChildSessions, NoReference, Sample
from tflite_ext.comparing.running.subject import Run, Subject
from tflite_ext.core.errors import UsageError
from tflite_ext.core.tensor import Array
from tflite_ext.model.entry import Entry, by_name

SECOND_OPINION = "a second opinion"


class Check(NamedTuple):
    """One subject against one reference, where that `applies` to the first check's run."""

    name: str
    subject: Subject
    reference: Reference
    applies: Callable[[Run], bool] = lambda _: True


class Comparer:
    """Makes its checks on each sample. The outputs that it reports are those of the first."""

    def __init__(self, *checks: Check) -> None:
        self._checks = checks

    def report(
        self,
        samples: Iterable[Sample],
        observe: Callable[[Sample, Sequence[Array]], object] | None = None,
    ) -> Report:
        """The worst sample's report. No other is kept, so memory stays flat.

        A stream is judged up to its first frame that differs. `observe` gets every run's outputs.
        """
        worst: Report | None = None
        count = mismatched = 0
        has_diverged = False
        unchecked: dict[RanNode, None] = {}
        for sample in samples:
            run = self._checks[0].subject.run(sample)
            if observe:
                observe(sample, run.outputs)
            if sample.frame and has_diverged:
                continue
            report = self._verdict(run)
            has_diverged = report.status == "mismatch"
            count, mismatched = count + (not sample.frame), mismatched + has_diverged
            unchecked |= dict.fromkeys(report.unchecked)
            if worst is None or _severity(report) > _severity(worst):
                worst = report
            del run, report  # before the next sample is made
        if worst is None:
            raise UsageError("there are no samples to compare")
        worst.samples, worst.mismatched_samples = count, mismatched
        worst.unchecked = list(unchecked)
        self._checks[0].reference.conclude(worst)
        if worst.frame is not None and worst.status == "mismatch" and mismatched:
            worst.reason = f"in frame {worst.frame}, {worst.reason}"
        return worst

    def _verdict(self, first: Run) -> Report:
        reports = {}
        for name, subject, reference, applies in self._checks:
            if applies(first):
                run = first if subject is first.subject else subject.run(first.sample)
                reports[name] = judge(run, reference)
        return combined(reports)


def verdict_on(entry: Entry, setup: Setup, inputs: Sequence[Array], reference: Reference) -> Report:
    """One sample against one reference, for the jobs that check their own work."""
    with ChildSessions() as child:
        return Comparer(Check("", Subject(entry, setup, child), reference)).report([Sample(inputs)])


def judge(run: Run, reference: Reference) -> Report:
    """One run against one reference."""
    report, criteria = report_of(run), reference.criteria
    try:
        theirs = reference.values(run)
    except NoReference as why:
        report.reason = str(why)
    else:
        report.references = by_name(criteria.ports, theirs)
        criteria.judge(report, reference.our_values(run), theirs, reference.label)
    reference.diagnose(run, report)
    return report


def report_of(run: Run) -> Report:
    """What ran and what it gave, with no verdict yet."""
    entry, sample, runtime = run.subject.entry, run.sample, find_runtime(run.subject.setup.runtime)
    outputs = by_name(entry.outputs, run.outputs)
    report = Report("skipped", "", runtime.name, runtime.version, ran_nodes(run.as_run), outputs)
    report.inputs, report.sample = by_name(entry.inputs, sample.inputs), sample.name
    report.shipped_nodes = report.nodes
    report.frame = sample.frame if sample.serial else None
    return report


def combined(reports: Mapping[str, Report], required: Container[str] = ()) -> Report:
    """The first report, with the verdict and the evidence of the worst.

    A check that was skipped counts only if it is `required`, or left something open.
    """
    first, *others = reports.values()
    if not others:
        return first
    results = [CheckResult(name, r.status, r.reason, r.nodes) for name, r in reports.items()]
    counted = [(n, r) for n, r in reports.items() if n in required or _counts(r)]
    if not counted:  # where none of our nodes ran, it is the second opinion that is missing
        counted = [(n, r) for n, r in reports.items() if n == SECOND_OPINION and not first.nodes]
    name, worst = max(
        counted, key=lambda each: BEST_TO_WORST.index(each[1].status), default=("", first)
    )
    first.checks = [*first.checks, *results[bool(first.checks) :]]
    ran = {(n.subgraph, n.index): n for r in (*others, first) for n in r.nodes}
    first.nodes = [ran[key] for key in sorted(ran)]
    first.unchecked = list(dict.fromkeys(n for r in reports.values() for n in r.unchecked))
    first.non_finite = next(filter(None, (r.non_finite for r in reports.values())), None)
    if not first.differences and (other := reports.get(SECOND_OPINION)):
        first.differences, first.references = other.differences, other.references
    tables = [r.node_checks for r in ([worst] if worst.status == "mismatch" else reports.values())]
    ours_last = sorted((c for table in tables for c in table), key=lambda c: c.backend != "stock")
    table = {check.key: check for check in ours_last}
    first.node_checks = [table[key] for key in sorted(table)]
    if worst is not first:
        first.status, first.reason = worst.status, f"{name}: {worst.reason}"
        first.first_divergence, first.blame = worst.first_divergence, worst.blame
        first.repro = worst.repro
    return first


def _counts(report: Report) -> bool:
    is_unexplained = not all(found.matches for found in report.differences)
    return report.status != "skipped" or bool(report.unchecked) or is_unexplained


def _severity(report: Report) -> tuple[int, float, float, float]:
    found = [*report.differences, *(c.isolated for c in report.node_checks if c.isolated)]
    excess, error = max(((each.excess, each.max_error) for each in found), default=(-math.inf, 0))
    return BEST_TO_WORST.index(report.status), report.shortfall, excess, error
