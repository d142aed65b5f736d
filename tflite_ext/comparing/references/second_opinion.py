"""Stock's other kernels as the reference, for the nodes that stock itself runs.

Outputs that agree with those of a run without XNNPACK clear its nodes. Otherwise each is judged
alone, and so is every node that computes on a builtin kernel in both runs.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from tflite_ext.bridge.interpreters.session import Setup
from tflite_ext.bridge.placement.record import RanNode
from tflite_ext.bridge.stock.runtime import KERNEL_SETS
from tflite_ext.comparing.criteria import Criteria
from tflite_ext.comparing.findings import NodeCheck
from tflite_ext.comparing.references.base import Reference
from tflite_ext.comparing.report import Report
from tflite_ext.comparing.running.sessions import (
    NoReference,
    Replay,
    Sample,
    Sessions,
    make_room,
)
from tflite_ext.comparing.running.subject import Run
from tflite_ext.comparing.second_opinion.non_finite import worst_kind
from tflite_ext.comparing.tolerance import Bounds, Tolerance
from tflite_ext.core.errors import Error
from tflite_ext.core.tensor import Array
from tflite_ext.model.entry import Entry
from tflite_ext.model.extract import constant_results
from tflite_ext.model.flow import EXACT_BUILTINS, is_random, reached_from
from tflite_ext.model.model import Model, NodeKey, StoredNode
from tflite_ext.model.parts import called_by
from tflite_ext.model.schema import DTYPES
from tflite_ext.system.worker import WorkerDied

if TYPE_CHECKING:  # imported in the child, and only where the outputs do not settle it
    from tflite_ext.comparing.second_opinion.examination import Examination
    from tflite_ext.comparing.second_opinion.opinions import Culprit, Result

T = TypeVar("T")
NAMES = {
    "XNNPACK": "XNNPACK",
    "optimized": "the optimised kernels",
    "reference": "the reference kernels",
    "float": "the same in float",
    "numpy": "NumPy",
}


class SecondOpinion(Reference):
    """With `by_node`, XNNPACK's nodes are judged even where the outputs agree.

    The user's tolerances can clear the outputs. They fail them only in a run that `is_bound`.
    One that `is_thorough` spares no cost, and lists as unchecked the nodes that got no opinion.
    """

    label = "stock's builtin kernels"

    def __init__(
        self,
        entry: Entry,
        bounds: Bounds = Bounds(),  # noqa: B008 - it is frozen
        *,
        by_node: bool = True,
        is_thorough: bool = False,
        is_bound: Callable[[Run], bool] = lambda _: False,
    ) -> None:
        self.criteria = Criteria(entry, Tolerance(), bounds, replaces_default=True)
        self._by_node, self._is_bound, self._is_thorough = by_node, is_bound, is_thorough
        self._replays: dict[object, Replay] = defaultdict(Replay)
        self._child: _Child | None = None
        self._isolates = False

    def our_values(self, run: Run) -> Sequence[Array]:
        return run.recorded_outputs

    def values(self, run: Run) -> Sequence[Array]:
        if not run.on_xnnpack:
            raise NoReference("stock runs no node that it has other kernels for")
        try:
            return self._call(run, _Child.without_xnnpack)
        except Error as error:
            how = error if isinstance(error, WorkerDied) else f"refused it ({error})"
            raise NoReference(f"{self.label} {how}") from None

    def diagnose(self, run: Run, report: Report) -> None:
        candidates, model = _candidates(run), run.subject.entry.model
        agreed = report.status == "match"
        # The builtin kernels run on both sides, so agreeing outputs say nothing for their nodes.
        is_excused = agreed and self._has_bounds_for_all(run)
        is_settled = agreed and not self._by_node
        suspects = {
            key
            for key, computes in candidates.items()
            if (computes or not is_settled)
            and not (key in run.on_xnnpack and (is_settled or is_excused))
        }
        has_specials = any(map(worst_kind, run.outputs))
        if not suspects and not has_specials and report.status != "mismatch":
            return self._accept(run, report, set())
        try:
            theirs = list(report.references.values()) or None
            result = self._examined(run, suspects, theirs)
        except Error as error:
            why = f"its nodes could not be run alone: {error}"
            is_cleared = agreed and not any(candidates[key] for key in suspects - run.on_xnnpack)
            if not (is_cleared or self._is_beyond_bounds(run, report)):
                return _leave_open(report, _stocks(model, suspects), why)
            report.reason += f"; {why}"
            return self._list_unchecked(report, model, suspects)
        report.non_finite = result.non_finite
        if result.fault and not (is_excused and result.fault.kernels == "XNNPACK"):
            return _blame(report, result.fault, model)
        if result.lost_nan and any(d.nan[0] < d.nan[1] for d in report.differences):
            _blame(report, result.lost_nan, model)
            report.reason += ", which turns NaN into a number"
            return None
        if not (result.is_repeated or is_excused or self._is_beyond_bounds(run, report)):
            why = "a second run gave other outputs, so nothing vouches for the first"
            return _leave_open(report, _stocks(model, suspects), why)
        self._accept(run, report, result.confirmed)
        if result.unchecked:
            report.reason += f"; stock's nodes that got no opinion: {len(result.unchecked):,}"
        return self._list_unchecked(report, model, result.unchecked)

    def blame(self, run: Run, report: Report) -> None:
        """Add the fault behind another check's mismatch, if stock's nodes have one."""
        with contextlib.suppress(Error):
            if fault := self._examined(run, set(_candidates(run)), None).fault:
                reason = report.reason
                _blame(report, fault, run.subject.entry.model)
                report.reason = f"{reason}; {report.reason}"

    def _has_bounds_for_all(self, run: Run) -> bool:
        ports = run.subject.entry.outputs
        return all(self.criteria.tolerances.given(y.name, y.dtype) for y in ports)

    def _is_beyond_bounds(self, run: Run, report: Report) -> bool:
        given = self.criteria.tolerances.given
        pairs = zip(run.subject.entry.outputs, report.differences, strict=False)
        fails = any(not found.matches and given(y.name, y.dtype) for y, found in pairs)
        return fails and self._is_bound(run)

    def _list_unchecked(self, report: Report, model: Model, keys: Collection[NodeKey]) -> None:
        report.unchecked = _stocks(model, keys if self._is_thorough else ())

    def _accept(self, run: Run, report: Report, confirmed: set[NodeKey]) -> None:
        """No node is at fault, so a difference is rounding if all that lead to it are confirmed."""
        if self._is_beyond_bounds(run, report):
            report.reason += ", by more than the tolerance that was given"
            return
        if report.status != "match" and (doubt := _unconfirmed_cause(run, report, confirmed)):
            report.status = "skipped"
            report.reason += f", and XNNPACK's {doubt} could not be confirmed alone"
            return
        checked = len(confirmed)
        nodes = f"{checked:,} of stock's nodes agree" if checked > 1 else "stock's node agrees"
        if report.status != "match" and checked:
            report.reason = f"{nodes} with its other kernels"
            if report.status == "mismatch":
                report.reason += ", and their rounding moves the outputs"
            report.status = "match"
        elif report.status == "mismatch":
            report.status = "skipped"
            report.reason += ", and none of XNNPACK's nodes can be run alone"
        report.differences = [found.accounted_for() for found in report.differences]

    def _examined(self, run: Run, suspects: set[NodeKey], theirs: list[Array] | None) -> Result:
        question = suspects, run.recorded_outputs, theirs, self._is_thorough
        try:
            result = self._call(run, _Child.examine, self._isolates, run.on_xnnpack, ask=question)
        except WorkerDied:
            if self._isolates:
                raise
            self._isolates = True
            return self._examined(run, suspects, theirs)
        assert result
        return result

    def _call(
        self, run: Run, method: Callable[..., T], *arguments: object, ask: Sequence[object] = ()
    ) -> T:
        """The frames that the child has missed go first, with nothing to `ask`."""
        make_room()
        subject = run.subject
        worker = subject.child.second_worker(subject.setup)
        self._child = self._child or worker.share(_Child(subject.entry, subject.unfused))

        def call(frame: Sample, *question: object) -> T:
            return worker.call(method, self._child, frame.sent(), *arguments, *question)

        return self._replays[method].run(run.sample, lambda frame: call(frame, *ask), call)


class _Child:
    """What the child process keeps from sample to sample."""

    def __init__(self, entry: Entry, setup: Setup) -> None:
        self._entry, self._setup, self._sessions = entry, setup, Sessions()
        self._examinations: dict[object, Examination] = {}

    def without_xnnpack(self, sample: Sample) -> list[Array]:
        sessions = (
            Sessions() if self._entry.model.file.path and not sample.serial else self._sessions
        )
        return sessions.run(self._entry, replace(self._setup, kernels="optimized"), sample)

    def examine(
        self, sample: Sample, isolates: bool, on_xnnpack: frozenset[NodeKey], *question: Any
    ) -> Result | None:
        """A frame that comes with no `question` is only run."""
        from tflite_ext.comparing.second_opinion.examination import Examination

        if (key := (on_xnnpack, isolates)) not in self._examinations:
            made = Examination(self._entry, self._setup, on_xnnpack, isolates=isolates)
            self._examinations = (self._examinations if sample.frame else {}) | {key: made}
        if question:
            return self._examinations[key].result(sample, *question)
        self._examinations[key].pass_over(sample)
        return None


def _stocks(model: Model, keys: Collection[NodeKey]) -> list[RanNode]:
    return [RanNode(n.index, n.name, "stock", n.subgraph) for n in map(model.node, sorted(keys))]


def _leave_open(report: Report, nodes: list[RanNode], why: str) -> None:
    """Listing the nodes as unchecked keeps another check's match from becoming the verdict."""
    report.status, report.reason, report.unchecked = "skipped", why, nodes


def _unconfirmed_cause(run: Run, report: Report, confirmed: set[NodeKey]) -> StoredNode | None:
    """A node of XNNPACK's, or a caller of some, that is in doubt and feeds an output that is."""
    entry = run.subject.entry
    model, weights = entry.model, constant_results(entry.model, entry.subgraph)
    agreeing = (y for y, d in zip(entry.outputs, report.differences, strict=False) if d.matches)
    moved = {y.index for y in entry.outputs} - {y.index for y in agreeing}
    delegated = {number for number, _ in run.on_xnnpack}
    settled = confirmed | {record.key for record in run.nodes}  # an op of ours calls nothing
    for node in model.nodes(entry.subgraph):
        if node.key not in settled and (node.key in run.on_xnnpack or called_by(node) & delegated):
            results = [(entry.subgraph, i) for i in node.operator.outputs if i not in weights]
            if results and moved & reached_from(model, entry.subgraph, results):
                return node
    return None


def _candidates(run: Run) -> dict[NodeKey, bool]:
    """Stock's nodes that can be run alone, and whether each does more than copy values."""
    model, ours = run.subject.entry.model, {record.key for record in run.nodes}
    found = {}
    for number in run.subject.subgraphs:
        weights = constant_results(model, number)
        for node in model.nodes(number):
            is_stocks = node.key not in ours
            if is_stocks and weights.isdisjoint(node.operator.outputs) and _can_run_alone(node):
                found[node.key] = node.name not in EXACT_BUILTINS
    return found


def _can_run_alone(node: StoredNode) -> bool:
    """Whether its results are numbers that depend on its inputs alone."""
    model, operator = node.model, node.operator
    is_stocks = not node.is_custom or node.decomposition is not None
    if not is_stocks or is_random(node.name) or not operator.outputs:
        return False
    tensors = [node.graph.tensors[i] for i in operator.inputs + operator.outputs if i >= 0]
    if any(x.is_variable or not (x.type in DTYPES or model.is_constant(x)) for x in tensors):
        return False
    inner = (each for number in called_by(node) for each in model.nodes(number))
    return not any(is_random(each.name) or each.name == "VAR_HANDLE" for each in inner)


def _blame(report: Report, fault: Culprit, model: Model) -> None:
    nodes, who = [model.node(key) for key in fault.nodes], NAMES[fault.kernels]
    others = " and ".join(NAMES[source] for source in fault.others)
    if not others:
        report.reason = (
            f"each of XNNPACK's {len(nodes):,} nodes is right alone, but not all together"
        )
    elif nodes[1:]:
        listed = ", ".join(map(str, nodes))
        report.reason = f"XNNPACK gets {listed} right one by one, but wrong when it fuses them"
    else:
        report.reason = f"{nodes[0]} is wrong on {who}"
    report.blame = f"{who}, against {others}" if others else "XNNPACK's fusing"
    if right := next((k for k in fault.others or ["optimized"] if k in KERNEL_SETS), None):
        report.blame += f'; `kernels="{right}"` avoids it'
    elif fault.kernels != "XNNPACK":
        report.blame += "; every kernel set shares this code, so try another `runtime`"
    note = "with the nodes that XNNPACK fuses it with" if nodes[1:] else None
    report.first_divergence = NodeCheck.of(
        nodes[-1], isolated=fault.difference, reference="stock", note=note
    )
    report.status, report.repro = "mismatch", fault.repro
