"""Our side of a comparison: the model under test, with our ops."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from tflite_ext.bridge.interpreters.session import Setup
from tflite_ext.bridge.placement.record import NodeRecord
from tflite_ext.comparing.running.nondeterminism import Nondeterminism
from tflite_ext.comparing.running.recording import Recording, Values
from tflite_ext.comparing.running.remedied import needs_a_twin
from tflite_ext.comparing.running.sessions import ChildSessions, Sample, Sessions
from tflite_ext.core.tensor import Array
from tflite_ext.model.entry import Entry
from tflite_ext.model.extract import computed_tensors, constant_results
from tflite_ext.model.flow import reached_subgraphs
from tflite_ext.model.model import NodeKey

if TYPE_CHECKING:  # imported late, since a run whose outputs agree cuts out no node
    from tflite_ext.comparing.running.alone import NodeAlone
    from tflite_ext.comparing.running.inner import Exposed


class Run(NamedTuple):
    """One sample on our side. `nodes` are ours in this entry, and `ran` those that came to run.

    The `recording` is of a run that gave `recorded_outputs`. Where a user's run would differ from
    that, as by making `fused` tables, `outputs` come from such a run.
    """

    subject: Subject
    sample: Sample
    outputs: list[Array]
    nodes: list[NodeRecord]
    ran: list[NodeRecord]
    recording: Recording
    recorded_outputs: list[Array]
    fused: list[NodeRecord]
    on_xnnpack: frozenset[NodeKey]

    @property
    def as_run(self) -> list[NodeRecord]:
        """The nodes that gave `outputs`."""
        tables = {record.key: record for record in self.fused}
        absorbed = {(r.subgraph, index) for r in self.fused for index in r.absorbed}
        return [tables.get(r.key, r) for r in self.ran if r.key not in absorbed]

    def backend_of(self, key: NodeKey) -> str:
        return next((str(record.backend) for record in self.ran if record.key == key), "stock")


class Subject:
    """Runs one entry with our ops, and `records` what each of our nodes reads and writes.

    References and diagnoses run their own models in its `sessions`, or in its `child`.
    One that `ships` runs with us, so a node that remedies a fault of stock's may differ from stock.
    """

    def __init__(
        self,
        entry: Entry,
        setup: Setup,
        child: ChildSessions,
        *,
        records: bool = True,
        ships: bool = False,
    ) -> None:
        self.entry, self.setup, self.child, self.ships = entry, setup, child, ships
        self.sessions = Sessions()
        self.subgraphs = reached_subgraphs(entry.model, entry.subgraph)
        self.nondeterminism = Nondeterminism(entry)
        self.unfused = replace(setup, fuses=False)
        self._records = records
        self._weights: dict[int, set[int]] = {}
        self._shapes: object = None
        self._alone: dict[object, NodeAlone] = {}

    @property
    def claimed(self) -> list[NodeRecord]:
        """Our nodes in the recorded run, with those that are not prepared."""
        session = self.sessions.session(self.entry, self.unfused)
        return [record for record in session.claimed if record.subgraph in self.subgraphs]

    @functools.cached_property
    def exposed(self) -> Exposed:
        """The entry with the result of every node in sight."""
        from tflite_ext.comparing.running.inner import Exposed

        return Exposed(self.entry, self.unfused, computed_tensors(self.entry))

    def run(self, sample: Sample) -> Run:
        recording = Recording()
        if not self._records:
            outputs, nodes, held = self._run(sample, self.setup)
            ran = [record for record in nodes if record.runs]
            return Run(self, sample, outputs, nodes, ran, recording, outputs, [], held)
        recorded, nodes, held = self._run(sample, self.unfused, recording)
        outputs, ran, fused = recorded, [r for r in nodes if recording.has_run(r.key)], []
        if any(map(_differs_unrecorded, nodes)):
            outputs, as_used, _ = self._run(sample, self.setup)
            fused = [r for r in as_used if r.absorbed and recording.has_run(r.key)]
        if (shapes := input_shapes(nodes)) != self._shapes and self._alone:
            self.child.forget()
            self._alone = {}
        self._shapes = shapes
        return Run(self, sample, outputs, nodes, ran, recording, recorded, fused, held)

    def alone(self, record: NodeRecord, values: Values) -> NodeAlone:
        """One node cut out, at the shapes of these inputs."""
        from tflite_ext.comparing.running.alone import NodeAlone

        if record.subgraph not in self._weights:
            self._weights[record.subgraph] = constant_results(self.entry.model, record.subgraph)
        weights = self._weights[record.subgraph]
        is_remedy = self.ships and needs_a_twin(record)
        # Weights become constants of the model, and a node that did not run got random ones.
        key = (
            record.key,
            is_remedy,
            *((x.shape, i in weights and x.tobytes()) for i, x in values.items()),
        )
        if key not in self._alone:
            stored = self.entry.model.node(record.key)
            self._alone[key] = NodeAlone(
                stored, record, values, weights, self.unfused, self.child, is_remedy=is_remedy
            )
        return self._alone[key]

    def _run(
        self, sample: Sample, setup: Setup, recording: Recording | None = None
    ) -> tuple[list[Array], list[NodeRecord], frozenset[NodeKey]]:
        outputs = self.sessions.run(
            self.entry, setup, sample, "", recording.record if recording else None
        )
        session = self.sessions.session(self.entry, setup)
        nodes = [record for record in session.running if record.subgraph in self.subgraphs]
        held = (key for key, placement in session.placements.items() if placement.delegate)
        return outputs, nodes, frozenset(key for key in held if key[0] in self.subgraphs)


def input_shapes(records: list[NodeRecord]) -> object:
    """What a twin or a cut-out node was made for."""
    return [[x and x.shape for x in record.node.inputs] for record in records if record.node]


def _differs_unrecorded(record: NodeRecord) -> bool:
    """Only then does an op become a table with its conversions, or a tensor stay on a device."""
    if record.backend == "numpy":
        return record.source.is_elementwise
    return record.backend != "cpu"
