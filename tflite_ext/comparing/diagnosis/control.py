"""Showing where a difference at the outputs comes from, once each of our nodes agrees.

Two runs of our side show it. In the replay, our nodes give their recorded results and none of our
kernels runs: it must give our outputs, or a kernel did more than write its results. In the
control, our nodes give stock's results: it must give stock's outputs, or something besides those
results differs. Both must hold exactly.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace

from tflite_ext.bridge.placement.record import NodeRecord
from tflite_ext.comparing.diagnosis.blame import BUILTIN_KERNELS
from tflite_ext.comparing.diagnosis.nodes import STOCK_IS_WRONG, judge_nodes
from tflite_ext.comparing.difference import Difference
from tflite_ext.comparing.findings import Findings
from tflite_ext.comparing.running.recording import Values, substituting
from tflite_ext.comparing.running.sessions import NoReference
from tflite_ext.comparing.running.subject import Run
from tflite_ext.comparing.running.twin import StockTwin
from tflite_ext.comparing.tolerance import Tolerances
from tflite_ext.core.contract import Node
from tflite_ext.core.errors import Error, printable
from tflite_ext.core.tensor import Array
from tflite_ext.model.model import NodeKey

ROUNDING = "our nodes' rounding"
XNNPACK = "XNNPACK's, since with it off on both sides only that rounding is left"


class _Unexplained(Exception):
    """The evidence that more than rounding differs, in words."""


def account_for_the_rest(run: Run, report: Findings, twin: StockTwin, given: Tolerances) -> None:
    """The outputs differ from stock's, though no node of ours does: a match, or else the blame."""
    ran, varying = {record.key for record in run.ran}, run.subject.nondeterminism
    for check in report.node_checks:
        if check.key in ran and check.reference != "stock":
            report.blame = f"nobody, since {check} could not be compared with stock alone"
            return
    theirs = list(report.references.values())
    with contextlib.suppress(NoReference):
        for port in varying.differing(theirs, twin.outputs(run, purpose="again")):
            varying.seen_to_vary(port.index)
    ports = zip(run.subject.entry.outputs, report.differences, strict=True)
    moved = [(port, found, varying.cause(port.index)) for port, found in ports if not found.matches]
    parts = sorted({f"stock differs from itself: {why}" for *_, why in moved if why})
    if steady := [(port, found) for port, found, why in moved if not why]:
        try:
            if given != Tolerances():
                _require_own_tolerances(run, report, twin)
            cause = _cause(run, twin, theirs)
        except _Unexplained as evidence:
            report.blame = str(evidence)
            return
        if any(STOCK_IS_WRONG in (check.note or "") for check in report.node_checks):
            cause = f"stock's fault or {cause}"
        if any(given.given(port.name, port.dtype) for port, _ in steady):
            report.blame = f"nobody: the given tolerance is less than {cause}"
            return
        parts.insert(0, f"{_movement([found for _, found in steady])}, through {cause}")
    report.status = "match"
    report.differences = [found.accounted_for() for found in report.differences]
    subject = "each of our nodes agrees with stock"
    if ran & twin.of(run).approximate:
        subject += ", to one step where its twin goes through float"
    unchecked = [f"not compared: {len(report.unchecked)}"] if report.unchecked else []
    report.reason = "; ".join([subject, *parts, *unchecked])


def _require_own_tolerances(run: Run, report: Findings, twin: StockTwin) -> None:
    """A node may agree only by a given tolerance, which does not reach a mask."""
    for check, blame, _ in judge_nodes(run, run.ran, twin.of(run).missing, Tolerances()):
        if blame:
            report.first_divergence = check
            raise _Unexplained(
                f"{check} is within the given tolerance but beyond its own, "
                "so the outputs moved by more than rounding"
            )


def _cause(run: Run, twin: StockTwin, theirs: Sequence[Array]) -> str:
    subject, differing = run.subject, run.subject.nondeterminism.differing
    kernels, playback = subject.setup.kernels, run.recording.playback()
    try:
        replay = subject.sessions.run(
            subject.entry, subject.unfused, run.sample, "replay", playback
        )
        if differing(replay, run.outputs):
            raise _Unexplained(
                "one of our nodes changes more than its results, such as an input or other "
                "memory: with the same results put in their place, the outputs are not ours"
            )
        if not differing(_control(run, kernels), theirs):
            return ROUNDING
        if kernels not in BUILTIN_KERNELS and not differing(
            _control(run, "optimized"), twin.outputs(run, "optimized")
        ):
            return f"{ROUNDING} or {XNNPACK}"
    except Error as error:
        raise _Unexplained(f"nobody, since the cause could not be tested: {error}") from None
    raise _Unexplained(
        "not our nodes' results: with stock's in their place, the outputs still differ"
    )


def _control(run: Run, kernels: str) -> list[Array]:
    """Our side's outputs where each of our nodes gives what stock makes of it alone."""
    subject, setup = run.subject, replace(run.subject.unfused, kernels=kernels)

    @functools.cache
    def records() -> dict[NodeKey, NodeRecord]:
        """Without XNNPACK, more nodes are ours. Those that give stock's bits can just run."""
        claimed = subject.sessions.session(subject.entry, setup, "control").claimed
        rounding = (record for record in claimed if not record.source.is_exact)
        return {record.key: record for record in (*rounding, *run.nodes)}

    def from_stock(node: Node, values: Values) -> list[Array] | None:
        if (record := records().get((node.subgraph, node.index))) is None:
            return None
        return subject.alone(replace(record, node=node), values).on_stock(values, kernels)

    around = substituting(from_stock)
    return subject.sessions.run(subject.entry, setup, run.sample, "control", around, around)


def _movement(differences: Sequence[Difference]) -> str:
    """How far the outputs moved, in words."""
    most = max(differences, key=lambda found: found.excess)
    name = f"'{printable(most.name)}'"
    others = f" (the most of {len(differences)} outputs)" if len(differences) > 1 else ""
    if most.problem:
        return f"{name} moved to another shape{others}"
    distance = f" by up to {most.max_error:.3g}" if most.max_error else ""
    if most.has_lone_special:
        distance += f"{', or' if distance else ''} to or from NaN or infinity"
    return f"{most.unequal:,} of {most.count:,} values of {name} moved{distance}{others}"
