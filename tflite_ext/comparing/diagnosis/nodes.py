"""Judging each of our nodes alone, on the inputs that it really got."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tflite_ext.bridge.placement.record import NodeRecord, RanNode
from tflite_ext.comparing.diagnosis.blame import (
    BUILTIN_KERNELS,
    blame,
    is_stocks_rounding,
    kernel_name,
    unclamped,
)
from tflite_ext.comparing.difference import Difference, difference, is_identical, worst_of
from tflite_ext.comparing.findings import Findings, NodeCheck, Repro
from tflite_ext.comparing.running.alone import NodeAlone
from tflite_ext.comparing.running.perturbation import Spread
from tflite_ext.comparing.running.recording import Call, handle_type
from tflite_ext.comparing.running.remedied import remedied_fault
from tflite_ext.comparing.running.sessions import NoReference
from tflite_ext.comparing.running.subject import Run
from tflite_ext.comparing.second_opinion.non_finite import has_nan, reached_by_nan
from tflite_ext.comparing.tolerance import EXACT, Tolerances, smallest_normal
from tflite_ext.core.errors import Error, printable
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.io.random_data import random_like
from tflite_ext.model.entry import by_name
from tflite_ext.model.flow import INDEX_BUILTINS, decided_tensors
from tflite_ext.model.model import NodeKey
from tflite_ext.ops.base import ShippedOp, is_quantized

FEWEST_DRAWS, HOPELESS_EXCESS = 4, 100  # further draws do not make up for so large an error

STOCK_IS_WRONG = "the kernel in use is wrong, and it agrees with"


class Ruling(NamedTuple):
    """One node's own check. One that failed has its `blame` and `repro`."""

    check: NodeCheck
    blame: str | None = None
    repro: Repro | None = None

    @classmethod
    def not_compared(cls, record: NodeRecord, why: object) -> Ruling:
        return cls(NodeCheck.of(record, str(record.backend), note=f"not compared: {why}"))


def judge_nodes(
    run: Run, records: Sequence[NodeRecord], twinless: Mapping[NodeKey, str], given: Tolerances
) -> list[Ruling]:
    """A ruling on each node. One that did not run, as in a branch not taken, gets random data."""
    judges = [NodeJudge(run, record, given) for record in records]
    # All are cut out first, so that one child process knows them all.
    calls = [judge.calls(twinless) for judge in judges]
    return [judge.ruling(each) for judge, each in zip(judges, calls, strict=True)]


def add_rulings(report: Findings, rulings: Sequence[Ruling]) -> None:
    """A node that differs on its own makes a mismatch, whatever the outputs did."""
    checks = report.node_checks = [ruling.check for ruling in rulings]
    report.unchecked = [
        RanNode(c.index, c.op, c.backend, c.subgraph) for c in checks if not c.isolated
    ]
    if failed := [ruling for ruling in rulings if ruling.blame]:
        report.status = "mismatch"
        report.first_divergence, report.blame, report.repro = failed[0]
        report.reason += f"; nodes that differ on their own: {len(failed)} of {len(checks)}"
    elif agreeing := len(checks) - len(report.unchecked):
        report.reason += f"; nodes that agree on their own: {agreeing} of {len(checks)}"
    if report.unchecked:
        report.reason += f"; not compared: {len(report.unchecked)}"


def judge_tables(run: Run, report: Findings) -> None:
    """A fused table must change no bit of what its three nodes give."""
    if not run.fused or report.blame:
        return
    if changed := run.subject.nondeterminism.differing(run.outputs, run.recorded_outputs):
        report.status = "mismatch"
        report.reason += f"; '{printable(changed[0].name)}' changes when nodes are fused"
        tables = " or ".join(record.label for record in run.fused)
        report.blame = f"the table of {tables} differs from its function: is it elementwise?"


class NodeJudge:
    """Holds one node's results against a reference, with that node's own tolerance."""

    def __init__(self, run: Run, record: NodeRecord, tolerances: Tolerances) -> None:
        self._run, self._subject = run, run.subject
        self._record = record
        self._tolerances = tolerances
        entry = run.subject.entry
        ports = entry.outputs if record.subgraph == entry.subgraph else ()
        names = {port.index: port.name for port in ports}
        self._names = [names.get(index) for index in record.outputs]
        has_eval = bool(record.op and record.op._has_eval())
        self.has_kernel_and_eval = has_eval and record.backend != "numpy"
        self._unchecked = NodeCheck.of(record, str(record.backend))

    def calls(self, twinless: Mapping[NodeKey, str]) -> list[Call] | str:
        """The calls to judge, or why there are none."""
        record, run = self._record, self._run
        if not self.has_kernel_and_eval and (why := twinless.get(record.key)):
            return f"no twin: {why}"
        if gap := run.recording.gaps.get(record.key):
            return gap
        if run.sample.frame and record.source.is_stateful and record.key in twinless:
            return "it keeps state from frame to frame"
        if calls := run.recording.calls.get(record.key):
            for alone in {self._subject.alone(record, call.inputs) for call in calls}:
                alone.reset()
            return calls
        assert record.node
        if handle_type(record.node):
            return "it did not run"
        generator = np.random.default_rng(record.key)
        fed = [x for x in record.node.inputs if x and not x.is_constant]
        try:
            values = {x.index: random_like(x, generator) for x in fed}
            return [Call(values, self._subject.alone(record, values).on_our_backend(values))]
        except Error as error:
            return f"it did not run, and random data does not serve: {error}"

    def ruling(self, calls: list[Call] | str) -> Ruling:
        """The first call that fails, or else the one with the weakest reference or worst error."""
        if isinstance(calls, str):
            return Ruling.not_compared(self._record, calls)
        rulings, run = [], self._run
        for call in calls:
            rulings.append(self._judge(call))
            if rulings[-1].blame:
                break
        worst = rulings[-1] if rulings[-1].blame else max(rulings, key=_weakness)
        remark = None
        if not run.recording.has_run(self._record.key):
            remark = "it did not run, so it got random data"
        elif worst.blame and len(calls) > 1:
            remark = f"in call {len(rulings)} of {len(calls)}"
        elif not worst.blame and self._record.key in run.recording.overwritten:
            remark = f"it writes to its input '{run.recording.overwritten[self._record.key]}'"
            fault = f"{worst.check} changes more than its results: {remark}"
            alone = self._subject.alone(self._record, calls[0].inputs)
            worst = Ruling(worst.check, fault, repro_of(alone, calls[0]))
        note = "; ".join(filter(None, (worst.check.note, remark))) or None
        return worst._replace(check=replace(worst.check, note=note))

    def against_eval(self, call: Call) -> Difference:
        """Its kernel's results against those of the op's own NumPy eval."""
        alone = self._subject.alone(self._record, call.inputs)
        return self._measure(alone, call, call.outputs, alone.on_numpy(call.inputs), "numpy")

    def _judge(self, call: Call) -> Ruling:
        alone, kernels = self._subject.alone(self._record, call.inputs), self._subject.setup.kernels
        try:
            theirs = alone.on_stock(call.inputs, kernels)
        except NoReference as obstacle:
            if not self.has_kernel_and_eval:
                return Ruling.not_compared(self._record, obstacle)
            return self._judge_by_eval(alone, call, f"; {obstacle}")
        found = self._measure(alone, call, call.outputs, theirs, kernels)
        check = replace(self._unchecked, isolated=found, reference="stock")
        if any(_has_a_step(alone, port) for port in alone.entry.outputs):
            check = replace(check, note="its twin goes through float: within one step")
        ruling = Ruling(check) if found.matches else self._ask_others(alone, call, theirs, check)
        # A user's eval is what runs where the kernel cannot, and no test of ours has seen it.
        if not ruling.blame and self.has_kernel_and_eval and not self._record.source.eval_is_tested:
            by_eval = self._judge_by_eval(alone, call)
            return by_eval if by_eval.blame else ruling
        return ruling

    def _judge_by_eval(self, alone: NodeAlone, call: Call, remark: str = "") -> Ruling:
        note, found = f"checked against its own NumPy eval{remark}", self.against_eval(call)
        check = replace(self._unchecked, isolated=found, reference="numpy", note=note)
        fault = f"our {check.backend} kernel disagrees with the op's own NumPy eval"
        return Ruling(check) if found.matches else Ruling(check, fault, repro_of(alone, call))

    def _ask_others(
        self, alone: NodeAlone, call: Call, theirs: list[Array], check: NodeCheck
    ) -> Ruling:
        """Stock's kernel sets need not agree, and a node that equals one is as right as that is."""
        kernels = self._subject.setup.kernels
        answers = {kernels: theirs}
        for other in (name for name in (*BUILTIN_KERNELS, "default") if name != kernels):
            with contextlib.suppress(NoReference):
                answers[other] = alone.on_stock(call.inputs, other)
                found = self._measure(alone, call, call.outputs, answers[other], other)
                results = zip(alone.entry.outputs, answers[other], theirs, strict=True)
                if found.matches and all(is_stocks_rounding(*each) for each in results):
                    note = (
                        f"it agrees with stock's {kernel_name(other)}, "
                        f"and stock's {kernel_name(kernels)} rounds differently"
                    )
                    return Ruling(replace(check, isolated=found, note=note))
        if self._subject.ships and remedied_fault(self._record):
            reads_nan = has_nan(call.inputs.values())
            for other in (name for name in answers if name != kernels or reads_nan):
                with contextlib.suppress(NoReference):
                    right = _keeping_nan(alone, call, other, answers[other])
                    if (found := self._measure(alone, call, call.outputs, right, other)).matches:
                        note = f"{STOCK_IS_WRONG} stock's {kernel_name(other)}"
                        note += " where no NaN reaches" * (right is not answers[other])
                        return Ruling(replace(check, isolated=found, note=note))
        exact = alone.perturbed(kernels).without_drift(alone.inputs(call.inputs))
        if exact and (found := self._measure(alone, call, call.outputs, exact, kernels)).matches:
            note = "it agrees with stock once a long sum, on which stock drifts, is made in float64"
            return Ruling(replace(check, isolated=found, note=note))

        def agree(results: Sequence[Array], reference: str) -> bool:
            return self._measure(alone, call, results, answers[reference], reference).matches

        fault = blame(self._record, call.outputs, answers, kernels, agree)
        return Ruling(check, fault, repro_of(alone, call))

    def _measure(
        self,
        alone: NodeAlone,
        call: Call,
        ours: Sequence[Array],
        theirs: Sequence[Array],
        reference: str,
    ) -> Difference:
        """The difference, with as many draws of the node's own tolerance as it needs."""
        op = self._record.op
        spreads: Iterable[Spread] = [[0.0] * len(theirs)]
        if reference != "numpy":
            theirs = list(map(unclamped, theirs, ours))
        is_exact = reference == "numpy" and isinstance(op, ShippedOp) and op.is_exact
        if not is_exact and not all(map(is_identical, ours, theirs)):
            spreads = alone.perturbed(reference).spreads(alone.inputs(call.inputs))
        for draws, spread in enumerate(spreads, 1):
            found = worst_of(
                difference(
                    port.name,
                    a,
                    b,
                    (self._tolerances.given(name, a.dtype) or EXACT).over(EXACT),
                    port.quantization,
                    1.0 if reference != "numpy" and _has_a_step(alone, port) else _own(port, b, s),
                )
                for port, name, a, b, s in zip(
                    alone.entry.outputs, self._names, ours, theirs, spread, strict=True
                )
            )
            if found.matches or (draws >= FEWEST_DRAWS and found.excess > HOPELESS_EXCESS):
                break
        return found


def _keeping_nan(alone: NodeAlone, call: Call, kernels: str, results: list[Array]) -> list[Array]:
    """Stock's results, with NaN in each float that depends on one. A maximum passes over it."""
    if not has_nan(call.inputs.values()) or "MAX_POOL_2D" in alone.entry.model.op_names:
        return results

    def run(inputs: list[Array]) -> list[Array]:
        return alone.on_stock(dict(zip(call.inputs, inputs, strict=True)), kernels)

    reached = reached_by_nan(run, list(call.inputs.values()), results)
    return [
        np.where(mask, y.dtype.type(np.nan), y) if y.dtype.kind == "f" else y
        for y, mask in zip(results, reached, strict=True)
    ]


def _own(output: Tensor, reference: Array, spread: Array | float) -> Array | float:
    """The tolerance of each value. An index or a boolean has none, however close the call was."""
    if np.shape(spread) != reference.shape:
        spread = 0.0
    if output.dtype.kind not in "fc":
        return spread if is_quantized(output) else 0.0
    tiny = smallest_normal(output.dtype)
    return np.asarray(np.maximum(spread, tiny * (np.abs(reference).astype(float) < 2 * tiny)))


def _has_a_step(alone: NodeAlone, output: Tensor) -> bool:
    """Whether it is a magnitude that the twin rounds from float. An index or a boolean is none."""
    if not alone.twin.approximate or output.dtype.kind not in "iu":
        return False
    if output.index in decided_tensors(alone.twin.model, 0):
        return False
    if is_quantized(output):
        return True
    has_indices = any(node.name in INDEX_BUILTINS for node in alone.twin.model.nodes())
    return not has_indices and any(x.dtype == output.dtype for x in alone.entry.inputs)


def _weakness(ruling: Ruling) -> tuple[int, float]:
    check = ruling.check
    rank = ("stock", "numpy", None).index(check.reference)
    return rank, check.isolated.max_error if check.isolated else 0.0


def repro_of(alone: NodeAlone, call: Call) -> Repro:
    inputs = by_name(alone.entry.inputs, alone.inputs(call.inputs))
    return Repro(alone.entry.model.content, inputs)
