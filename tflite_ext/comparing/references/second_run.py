"""A second run as the reference: another model, kernel set or runtime, with every layer."""

from __future__ import annotations

import os
from collections.abc import Hashable, Sequence
from dataclasses import replace

from tflite_ext.bridge.interpreters.session import Setup
from tflite_ext.bridge.placement.record import NodeRecord, ran_nodes
from tflite_ext.bridge.placement.rules import fault_table
from tflite_ext.bridge.stock.runtime import KERNEL_SETS, PACKAGES, find_runtime
from tflite_ext.comparing.criteria import NO_BOUNDS, Criteria, real_values
from tflite_ext.comparing.layers.comparison import Layers
from tflite_ext.comparing.layers.graph import Graph
from tflite_ext.comparing.layers.pairing import Pairing
from tflite_ext.comparing.layers.ports import paired_inputs, paired_outputs
from tflite_ext.comparing.references.base import Reference
from tflite_ext.comparing.references.second_opinion import SecondOpinion
from tflite_ext.comparing.report import Report
from tflite_ext.comparing.running.sessions import NoReference
from tflite_ext.comparing.running.subject import Run
from tflite_ext.comparing.tolerance import Bounds, Tolerance
from tflite_ext.core.errors import InputError, RunError, UsageError, printable
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.hosts import Subgraph
from tflite_ext.io.inputs import FittedInputs, fitted
from tflite_ext.model.entry import Entry, listing
from tflite_ext.model.flow import require_weights
from tflite_ext.model.load import ModelSource, load_model
from tflite_ext.model.sites import stored_subgraph


class _SecondRun(Reference):
    """It runs in a child, since stock's kernels can abort, and so on no device."""

    needs_recording = False

    def __init__(self, pairing: Pairing, setup: Setup) -> None:
        assert setup.settings
        if setup.settings.backend != "numpy":
            setup = replace(setup, settings=setup.settings._replace(backend="cpu", device=None))
        self._layers, self._setup = Layers(pairing, setup), setup

    def conclude(self, report: Report) -> None:
        super().conclude(report)
        self._layers.conclude(report, self.label)


class OtherKernels(_SecondRun):
    """The same model on a kernel set or a runtime, where our ops run only what they must.

    That is its custom nodes, and those in which the reference kernels alone are wrong.
    """

    def __init__(self, entry: Entry, setup: Setup, name: str, bounds: Bounds) -> None:
        assert setup.settings
        settings = setup.settings._replace(builtins="none")
        if name == "reference" and settings.faults != "off":
            settings = settings._replace(faults="reference")
        setup = replace(setup, settings=settings)
        if name in KERNEL_SETS:
            setup, self.label = replace(setup, kernels=name), f"the {name} kernels"
        else:
            setup, self.label = replace(setup, runtime=name), f"{name} {find_runtime(name).version}"
        graph = Graph(entry)
        super().__init__(Pairing.with_itself(graph, graph.origin), setup)
        self.criteria = Criteria(entry, Tolerance(), bounds, real_units=True, replaces_default=True)
        self._second: SecondOpinion | None = None
        self._subgraphs: dict[int, Subgraph] = {}

    def values(self, run: Run) -> Sequence[Array]:
        try:
            return self._layers.add_second_run(run, run.sample)
        except NoReference as failure:
            raise NoReference(f"{self.label} gave no results: {failure}") from None

    def diagnose(self, run: Run, report: Report) -> None:
        """Count as unchecked the nodes that our ops run on both sides."""
        report.first_divergence = self._layers.first_own_difference
        if report.status == "mismatch" and run.on_xnnpack:
            self._second = self._second or SecondOpinion(run.subject.entry)
            self._second.blame(run, report)
        shared = [
            record for record in run.ran if record.is_custom or self._is_remedied(run, record)
        ]
        report.unchecked = ran_nodes(shared if report.references else run.ran)
        is_same = _stock_kernels(run.subject.setup) == _stock_kernels(self._setup)
        keys = {record.key for record in shared}
        if report.status == "match" and is_same and len(shared) == len(run.ran):
            report.status = "skipped"
            report.reason = (
                f"both sides ran {self.label}; choose others with `kernels` or `runtime`"
            )
        elif report.status == "match" and keys.issuperset(n.key for n in self._layers.graph.nodes):
            report.status, report.reason = "skipped", "our ops ran every node on both sides"
        elif shared and report.references:
            kind = "custom nodes" if all(record.is_custom for record in shared) else "nodes"
            report.reason += f"; {kind} that ran our ops on both sides: {len(shared)}"

    def _is_remedied(self, run: Run, record: NodeRecord) -> bool:
        """Whether the second run has our op in this builtin's place."""
        assert self._setup.settings
        host = find_runtime(self._setup.runtime).profile._replace(uses_reference_kernels=True)
        faults, model = fault_table(self._setup.settings, host), run.subject.entry.model
        if not faults or not (rows := faults.get(model.node(record.key).name)):
            return False
        if (number := record.key[0]) not in self._subgraphs:
            self._subgraphs[number] = stored_subgraph(model, number)
        return any(row.occurs(self._subgraphs[number].site(record.key[1])) for row in rows)


class OtherModel(_SecondRun):
    """Another model, which need not be equal, such as the float one that ours was made from."""

    def __init__(
        self, entry: Entry, setup: Setup, other: Entry, bounds: Bounds, *, resize: bool
    ) -> None:
        self.label, self._other, self._resize = other.model.label, other, resize
        self._inputs, theirs = paired_inputs(entry, other), Graph(other)
        indices = {entry.inputs[a].index: other.inputs[b].index for a, b in self._inputs.items()}
        pairing = Pairing.found(Graph(entry), theirs, indices)

        def place(side: Entry, port: Tensor) -> Hashable:
            index = pairing.partner.get(port.index, -1) if side is entry else port.index
            return theirs.origin.get(index)

        super().__init__(pairing, setup)
        self._pairs = pairs = paired_outputs(entry, other, place)
        judged = replace(entry, outputs=tuple(entry.outputs[n] for n in pairs))
        partners = [other.outputs[n] for n in pairs.values()]
        self.criteria = Criteria(judged, None, bounds, partners, real_units=True)
        ours = [port for n, port in enumerate(entry.outputs) if n not in pairs]
        others = [port for n, port in enumerate(other.outputs) if n not in pairs.values()]
        self._left_out = listing([*ours, *others])
        # Where each side has one left, they differ in shape.
        self._is_fault = bool(ours and others) or bounds != Bounds()

    def values(self, run: Run) -> Sequence[Array]:
        try:
            outputs = self._layers.add_second_run(
                run, run.sample._replace(inputs=self._their_inputs(run))
            )
        except NoReference as failure:  # another model's faults are the user's to mend
            raise failure.__cause__ or RunError(f"{self.label}: {failure}") from None
        return [outputs[position] for position in self._pairs.values()]

    def our_values(self, run: Run) -> Sequence[Array]:
        return [run.outputs[position] for position in self._pairs]

    def diagnose(self, run: Run, report: Report) -> None:
        if self._left_out and report.status != "mismatch":
            report.reason = f"against {self.label}, no counterpart was found for {self._left_out}"
            report.status = "mismatch" if self._is_fault else "skipped"
            report.reason += "" if self._is_fault else f"; {NO_BOUNDS}"

    def conclude(self, report: Report) -> None:
        super().conclude(report)
        if self._left_out:
            compared = {(layer.subgraph, layer.index) for layer in report.layers}
            report.unchecked = [n for n in report.nodes if (n.subgraph, n.index) not in compared]

    def _their_inputs(self, run: Run) -> list[Array]:
        """Each model gets what the user gave, and does its own rounding and clipping."""
        inputs = run.sample.inputs
        theirs = list(inputs)
        for position, other in self._inputs.items():
            port, target = run.subject.entry.inputs[position], self._other.inputs[other]
            value = inputs[position]
            if (port.type_name, port.quantization) != (target.type_name, target.quantization):
                given = inputs.floats(position) if isinstance(inputs, FittedInputs) else None
                value = real_values(port, value) if given is None else given
            try:
                theirs[other] = fitted(value, target, resize=self._resize)
            except InputError as error:
                raise InputError(f"{self.label}: {error}") from None
        return theirs


def other_entry(source: ModelSource, signature: str | None, member: str | None) -> Entry:
    if isinstance(source, str) and "." not in source and not os.path.exists(source):  # noqa: PTH110
        names = ", ".join((*KERNEL_SETS, *PACKAGES, "tensorflow"))
        raise UsageError(f"`against` is '{printable(source)}'; give a model, or one of {names}")
    is_bundle = isinstance(source, str | os.PathLike) and not str(source).endswith(".tflite")
    model = load_model(source, member if is_bundle else None, "the other model")
    require_weights(model, (entry := Entry.of(model, signature)).subgraph)
    return entry


def _stock_kernels(setup: Setup) -> tuple[str, str]:
    """The runtime and its kernel set. On most, "fast" is another name for the default."""
    runtime = find_runtime(setup.runtime)
    is_default = setup.kernels == "fast" and not runtime.profile.default_omits_8_bit_xnnpack
    return runtime.name, "default" if is_default else setup.kernels
