"""The verdict of `against="tensorflow"`: our custom nodes against TensorFlow's own kernels.

Each node is judged alone, on the inputs that it really got. A list cannot be cut out of its run,
so the model runs once more with TensorFlow's list ops in place of ours, and the outputs decide.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tflite_ext.authoring.resolver import resolver_over
from tflite_ext.bridge.fallback.kernel import TensorFlowKernel
from tflite_ext.bridge.fallback.op import Fallback
from tflite_ext.bridge.fallback.policy import is_allowed, refusal
from tflite_ext.bridge.interpreters.session import Setup
from tflite_ext.bridge.placement.record import NodeRecord
from tflite_ext.comparing.criteria import Criteria
from tflite_ext.comparing.diagnosis.nodes import Ruling, add_rulings, repro_of
from tflite_ext.comparing.difference import Difference, difference, worst_of
from tflite_ext.comparing.findings import NodeCheck
from tflite_ext.comparing.references.base import Reference
from tflite_ext.comparing.report import Report
from tflite_ext.comparing.running.recording import Call, handle_type
from tflite_ext.comparing.running.sessions import NoReference
from tflite_ext.comparing.running.subject import Run
from tflite_ext.comparing.tolerance import Bounds, Tolerance
from tflite_ext.core.contract import Node, Op
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.model.entry import Entry
from tflite_ext.model.flow import RANDOM_BUILTINS

LIST_OPS = ("TensorList", "EmptyTensorList")


class TensorFlow(Reference):
    """Only custom nodes can be held against it, so builtins are to stay with stock."""

    label = "TensorFlow's kernels"

    def __init__(self, entry: Entry, bounds: Bounds) -> None:
        self.criteria = Criteria(entry, Tolerance(), bounds)
        self._setups: dict[frozenset[str], Setup] = {}

    def values(self, run: Run) -> Sequence[Array]:
        """Our other nodes give the results that they gave, so only the lists can differ."""
        subject, names = run.subject, frozenset(r.name for r in run.ran if _has_a_list(r))
        if not names:
            raise NoReference("none of our custom nodes ran")
        for name in names:
            if not name.removeprefix("Flex").startswith(LIST_OPS) and not is_allowed(name):
                raise NoReference(f"{name} is none of TensorFlow's list ops")
        if set(RANDOM_BUILTINS).intersection(subject.entry.model.op_names):
            raise NoReference("the model draws random numbers, so two runs differ")
        settings = subject.setup.settings
        assert settings
        settings = settings._replace(
            resolver=resolver_over(settings.resolver, map(_OnLists, names))
        )
        setup = self._setups.setdefault(names, replace(subject.setup, settings=settings))
        try:
            playback = run.recording.playback()
            return subject.sessions.run(subject.entry, setup, run.sample, around=playback)
        except OpError as error:
            raise NoReference(str(error)) from None

    def diagnose(self, run: Run, report: Report) -> None:
        rulings = [
            _by_outputs(record, report) if _has_a_list(record) else self._alone(run, record)
            for record in run.ran
        ]
        if any(ruling.check.isolated for ruling in rulings):
            report.status, report.reason = "match", f"our nodes were held against {self.label}"
        else:
            why = rulings[0].check.note if rulings else report.reason
            report.status, report.reason = "skipped", f"TensorFlow checked no node; {why}"
        add_rulings(report, rulings)

    def _alone(self, run: Run, record: NodeRecord) -> Ruling:
        node, calls = record.node, run.recording.calls.get(record.key, [])
        assert node
        if obstacle := run.recording.gaps.get(record.key) or _obstacle(record, node):
            return Ruling.not_compared(record, obstacle)
        try:
            kernel = TensorFlowKernel(node)
            if kernel.is_unseeded:
                raise OpError("it draws random numbers with no seed")
            answers = [kernel.run(_inputs(node, call)) for call in calls]
        except OpError as error:
            return Ruling.not_compared(record, error)
        found, call = max(
            (
                (worst_of(map(self._measured, node.outputs, call.outputs, theirs)), call)
                for call, theirs in zip(calls, answers, strict=True)
            ),
            key=lambda each: each[0].excess,
        )
        repro = None if found.matches else repro_of(run.subject.alone(record, call.inputs), call)
        return _ruling(record, found)._replace(repro=repro)

    def _measured(self, port: Tensor, ours: Array, theirs: Array) -> Difference:
        tolerance = self.criteria.tolerances.given(port.name, ours.dtype) or Tolerance()
        return difference(port.name, ours, theirs, tolerance)


class _OnLists(Op):
    """TensorFlow's kernel for a list op. Its variant tensors carry TensorFlow's own lists."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._kernel: TensorFlowKernel | None = None

    def prepare(self, node: Node) -> None:
        self._kernel = self._kernel or TensorFlowKernel(node)
        for y in node.outputs:
            if y.type_name == "variant":
                y.resize(())
            else:
                y.mark_dynamic()

    def eval(self, node: Node) -> None:
        assert self._kernel
        results = self._kernel.run([x.data for x in node.inputs])
        for y, result in zip(node.outputs, results, strict=True):
            y.resize(result.shape)
            y.data[...] = result


def _obstacle(record: NodeRecord, node: Node) -> str | None:
    if isinstance(record.op, Fallback):
        return "TensorFlow itself ran it"
    if not is_allowed(node.name):
        return "it is none of the TensorFlow ops that the fallback runs"
    if not node.outputs:
        return "it has no output"
    return refusal(node)


def _inputs(node: Node, call: Call) -> list[Array]:
    return [x.data if x.is_constant else call.inputs[x.index] for x in node.inputs]


def _has_a_list(record: NodeRecord) -> bool:
    return bool(record.node and handle_type(record.node))


def _by_outputs(record: NodeRecord, report: Report) -> Ruling:
    if report.status == "skipped":
        return Ruling.not_compared(record, report.reason)
    note = "the list ops are judged by the model's outputs"
    return _ruling(record, worst_of(report.differences), note)


def _ruling(record: NodeRecord, found: Difference, note: str | None = None) -> Ruling:
    backend = str(record.backend)
    check = NodeCheck.of(record, backend, isolated=found, reference="tensorflow", note=note)
    blame = f"{'the list ops' if note else check}, against TensorFlow"
    return Ruling(check, None if found.matches else blame)
