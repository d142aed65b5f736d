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
from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.bridge.placement.record import NodeRecord, ran_nodes
from tflite_ext.comparing.difference import Difference, difference, worst_of
from tflite_ext.comparing.findings import NodeCheck, Repro
from tflite_ext.comparing.report import Report
from tflite_ext.comparing.running.recording import Call, Recording, handle_type
from tflite_ext.comparing.tolerance import Tolerance, Tolerances
from tflite_ext.core.contract import Node, Op
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.model.entry import Entry, by_name
from tflite_ext.model.extract import one_node_model
from tflite_ext.model.flow import RANDOM_BUILTINS

LIST_OPS = ("TensorList", "EmptyTensorList")


class TensorFlowJudge:
    """Gives the verdict on one sample after another. Builtin nodes stay with stock."""

    def __init__(self, entry: Entry, setup: Setup, tolerances: Tolerances) -> None:
        assert setup.settings
        self._entry = entry
        self._settings = setup.settings._replace(builtins="none")
        self._setup = replace(setup, settings=self._settings)
        self._tolerances = tolerances.for_entry(entry)

    def verdict(self, inputs: Sequence[Array]) -> Report:
        session, recording = Session(self._entry, self._setup), Recording()
        outputs = session.run(inputs, around=recording.record)
        ran = [record for record in session.running if recording.has_run(record.key)]
        runtime = session.runtime
        named = by_name(self._entry.outputs, outputs)
        report = Report("skipped", "", runtime.name, runtime.version, ran_nodes(ran), named)
        lists = [record for record in ran if record.node and handle_type(record.node)]
        checks = self._through_outputs(report, lists, inputs, recording) if lists else {}
        for record in ran:
            if record.key not in checks:
                checks[record.key] = self._alone(report, record, recording)
        report.node_checks = [checks[record.key] for record in ran]
        report.unchecked = ran_nodes(record for record in ran if not checks[record.key].isolated)
        _conclude(report)
        return report

    def _alone(self, report: Report, record: NodeRecord, recording: Recording) -> NodeCheck:
        node, calls = record.node, recording.calls.get(record.key, [])
        assert node
        if obstacle := recording.gaps.get(record.key) or _obstacle(record, node):
            return _unchecked(record, obstacle)
        try:
            kernel = TensorFlowKernel(node)
            if kernel.is_unseeded:
                raise OpError("it draws random numbers with no seed")
            answers = [kernel.run(_inputs(node, call)) for call in calls]
        except OpError as error:
            return _unchecked(record, str(error))
        found = [
            worst_of(map(self._measured, node.outputs, call.outputs, theirs))
            for call, theirs in zip(calls, answers, strict=True)
        ]
        failed = [call for call, each in zip(calls, found, strict=True) if not each.matches]
        if failed and not report.repro:
            report.repro = self._repro(record, node, failed[0])
        return _checked(record, worst_of(found))

    def _through_outputs(
        self, report: Report, lists: list[NodeRecord], inputs: Sequence[Array], recording: Recording
    ) -> dict[object, NodeCheck]:
        """Our other nodes give the results that they gave, so only the lists can differ."""
        names = {record.name for record in lists}
        try:
            for name in names:
                if not name.removeprefix("Flex").startswith(LIST_OPS) and not is_allowed(name):
                    raise OpError(f"{name} is none of TensorFlow's list ops")
            if set(RANDOM_BUILTINS).intersection(self._entry.model.op_names):
                raise OpError("the model draws random numbers, so two runs differ")
            resolver = resolver_over(self._settings.resolver, map(_OnLists, names))
            setup = replace(self._setup, settings=self._settings._replace(resolver=resolver))
            theirs = Session(self._entry, setup).run(inputs, around=recording.playback())
        except OpError as error:
            return {record.key: _unchecked(record, str(error)) for record in lists}
        report.references = by_name(self._entry.outputs, theirs)
        ports, ours = self._entry.outputs, report.outputs.values()
        report.differences = list(map(self._measured, ports, ours, theirs))
        found, note = worst_of(report.differences), "the list ops are judged by the model's outputs"
        return {record.key: _checked(record, found, note) for record in lists}

    def _measured(self, port: Tensor, ours: Array, theirs: Array) -> Difference:
        tolerance = self._tolerances.given(port.name, ours.dtype) or Tolerance()
        return difference(port.name, ours, theirs, tolerance)

    def _repro(self, record: NodeRecord, node: Node, call: Call) -> Repro:
        constants = {x.index: x.data for x in node.inputs if x.is_constant}
        shapes = {index: x.shape for index, x in call.inputs.items()}
        entry, fed = one_node_model(self._entry.model.node(record.key), node, shapes, constants)
        inputs = {port.name: call.inputs[i] for port, i in zip(entry.inputs, fed, strict=True)}
        return Repro(entry.model.content, inputs)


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


def _unchecked(record: NodeRecord, why: str) -> NodeCheck:
    place = record.index, record.name, record.subgraph, str(record.backend)
    return NodeCheck(*place, note=f"not compared: {why}")


def _checked(record: NodeRecord, found: Difference, note: str | None = None) -> NodeCheck:
    return replace(_unchecked(record, ""), isolated=found, reference="tensorflow", note=note)


def _conclude(report: Report) -> None:
    checks = report.node_checks
    compared = [check for check in checks if check.isolated]
    failed = [check for check in compared if check.isolated and not check.isolated.matches]
    if failed:
        report.status, report.first_divergence = "mismatch", failed[0]
        report.reason = f"{len(failed)} of {len(checks)} node(s) differ from TensorFlow's kernels"
        report.blame = f"{'the list ops' if failed[0].note else failed[0]}, against TensorFlow"
    elif compared:
        report.status = "match"
        report.reason = f"{len(compared)} of {len(checks)} node(s) agree with TensorFlow's kernels"
    else:
        why = checks[0].note if checks else "none of our custom nodes ran"
        report.reason = f"TensorFlow checked no node; {why}"
