"""Both sides of a comparison: our ops on a model, and stock on its twin."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from tflite_ext.authoring.function_op import ElementwiseOp
from tflite_ext.bridge.execution.driver import Around
from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.bridge.placement.record import NodeRecord
from tflite_ext.comparing.running.recording import Recording, Values, substituting
from tflite_ext.comparing.running.stock import NoTwin, StockDied, StockFailure, StockProcess
from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array
from tflite_ext.model.entry import Entry
from tflite_ext.model.extract import computed_tensors, constant_results, exposing
from tflite_ext.model.flow import is_repeatable, reached_subgraphs
from tflite_ext.rewriting.twin import Twin, twin_of

if TYPE_CHECKING:  # imported late, since a run whose outputs agree cuts out no node
    from tflite_ext.comparing.running.alone import NodeAlone


class OurRun(NamedTuple):
    """One sample on our side. `nodes` are ours in this entry, whether or not they came to run.

    Nodes are watched one by one, in a run that gives `watched`. Where a user's run would differ
    from that, as by making `fused` tables, `outputs` come from such a run.
    """

    inputs: Sequence[Array]
    outputs: list[Array]
    nodes: list[NodeRecord]
    recording: Recording
    watched: list[Array]
    fused: list[NodeRecord]

    @property
    def ran(self) -> list[NodeRecord]:
        return [record for record in self.nodes if self.recording.has_run(record.key)]

    @property
    def as_run(self) -> list[NodeRecord]:
        """The nodes that gave `outputs`."""
        tables = {record.key: record for record in self.fused}
        absorbed = {(r.subgraph, index) for r in self.fused for index in r.absorbed}
        return [tables.get(r.key, r) for r in self.ran if r.key not in absorbed]


class Sides:
    """Runs one entry of a model in each of the ways that a verdict needs, sample after sample.

    `twin` is stock's model, where it is not to be made here. With `shares_ops` it runs with our
    ops too, and only the nodes that it lists as lowered are compared.
    """

    def __init__(
        self,
        entry: Entry,
        setup: Setup,
        stock: StockProcess,
        twin: Twin | None = None,
        *,
        shares_ops: bool = False,
    ) -> None:
        self.entry = entry
        self.setup = setup
        self.shares_ops = shares_ops
        self._stock = stock
        self._given_twin = twin
        self._subgraphs = reached_subgraphs(entry.model, entry.subgraph)
        self._weights = {n: constant_results(entry.model, n) for n in self._subgraphs}
        self._is_repeatable = is_repeatable(entry.model)
        self._sessions: dict[tuple[str, str], Session] = {}
        self._session = self._session_for("ours", entry)
        self.runtime = self._session.runtime
        self._has_run = False
        self._shapes: object = None
        self._twin: tuple[Twin, Entry] | None = None
        self._exposed: tuple[Entry, Entry] | None = None
        self._alone: dict[object, NodeAlone] = {}

    def run_ours(self, inputs: Sequence[Array]) -> OurRun:
        """Each sample starts from the model's own state, as it does on stock."""
        if self._has_run:
            self._session = self._session_for("ours", self.entry)
        self._has_run, recording = True, Recording()
        outputs = watched = self._session.run(inputs, around=recording.record)
        nodes = [record for record in self._session.running if record.subgraph in self._subgraphs]
        fused = []
        if any(isinstance(r.source, ElementwiseOp) and r.backend == "numpy" for r in nodes):
            session = self._session_for("fused", self.entry)
            outputs = session.run(inputs)
            fused = [r for r in session.running if r.absorbed and recording.has_run(r.key)]
        elif any(record.backend not in ("cpu", "numpy") for record in nodes):
            # Only unwatched do tensors stay on a device between nodes, so that run must count.
            outputs = self._session_for("ours", self.entry).run(inputs)
        if self.shares_ops:
            lowered = set(self.twin.lowered)
            nodes = [record for record in nodes if record.key in lowered]
        shapes = [[x and x.shape for x in record.node.inputs] for record in nodes if record.node]
        if shapes != self._shapes:
            self._stock.forget()
            self._shapes, self._twin, self._exposed, self._alone = shapes, None, None, {}
        return OurRun(inputs, outputs, nodes, recording, watched, fused)

    @property
    def twin(self) -> Twin:
        """Stock's model, for the shapes of the last run."""
        return self._lowered()[0]

    def run_stock(self, run: OurRun, kernels: str | None = None) -> list[Array]:
        """Stock's outputs for the same inputs. A StockFailure says why there are none."""
        entry = self._lowered()[1]
        try:
            return self._on_stock(entry, run, kernels)
        except StockDied as death:
            from tflite_ext.comparing.running.crash import crashing_node

            node = crashing_node(entry, self.setup.stock(kernels), run.inputs)
            whose = "the twin's " if self.twin.lowered else ""
            raise StockDied(f"{death} in {whose}{node}") if node else death from None

    def alone(self, record: NodeRecord, values: Values) -> NodeAlone:
        """One node cut out, at the shapes of these inputs."""
        from tflite_ext.comparing.running.alone import NodeAlone

        weights = self._weights[record.subgraph]
        # Weights become constants of the model, and a node that did not run got random ones.
        key = record.key, *((x.shape, i in weights and x.tobytes()) for i, x in values.items())
        if key not in self._alone:
            stored = self.entry.model.node(record.key)
            self._alone[key] = NodeAlone(stored, record, values, weights, self.setup, self._stock)
        return self._alone[key]

    def replay(self, run: OurRun) -> list[Array]:
        """Our side's outputs with no kernel of ours: each node gives the results that it gave."""
        return self._rerun(run, self.setup.kernels, run.recording.playback())

    def control(self, run: OurRun, kernels: str) -> list[Array]:
        """Our side's outputs where each of our nodes gives what stock makes of it alone."""
        records = {record.key: record for record in run.nodes}

        def from_stock(node: Node, values: Values) -> list[Array] | None:
            key = node.subgraph, node.index
            if key not in records:
                return None
            return self.alone(replace(records[key], node=node), values).on_stock(values, kernels)

        return self._rerun(run, kernels, substituting(from_stock))

    def intermediates(self, run: OurRun) -> tuple[Values, Values]:
        """What the nodes of the entry's own subgraph give, on our side and on stock.

        Both are empty where stock cannot run the model.
        """
        tensors = computed_tensors(self.entry)
        with contextlib.suppress(StockFailure):
            self._require_twin(run)
            if self._exposed is None:
                self._exposed = exposing(self.entry, tensors), exposing(self._lowered()[1], tensors)
                self._sessions.pop(("exposed", self.setup.kernels), None)
            theirs = self._on_stock(self._exposed[1], run, None)
            ours = self._session_for("exposed", self._exposed[0]).run(run.inputs)
            return dict(zip(tensors, ours, strict=True)), dict(zip(tensors, theirs, strict=True))
        return {}, {}

    def _session_for(self, purpose: str, entry: Entry, kernels: str | None = None) -> Session:
        key = purpose, kernels or self.setup.kernels
        if key not in self._sessions or not self._is_repeatable:
            setup = replace(self.setup, kernels=key[1], fuses=purpose == "fused")
            self._sessions[key] = Session(entry, setup)
        return self._sessions[key]

    def _rerun(self, run: OurRun, kernels: str, around: Around) -> list[Array]:
        return self._session_for("rerun", self.entry, kernels).run(run.inputs, around=around)

    def _lowered(self) -> tuple[Twin, Entry]:
        if self._twin is None:
            claimed = [r for r in self._session.claimed if r.subgraph in self._subgraphs]
            twin = self._given_twin or twin_of(self.entry.model, claimed)
            self._twin = twin, self.entry.within(twin.model)
        return self._twin

    def _on_stock(self, entry: Entry, run: OurRun, kernels: str | None) -> list[Array]:
        self._require_twin(run)
        setup = self.setup if self.shares_ops else self.setup.stock()
        return self._stock.run(entry, setup, run.inputs, kernels)

    def _require_twin(self, run: OurRun) -> None:
        twinless = () if self.shares_ops else self.twin.missing.items()
        missing = {key: why for key, why in twinless if key[0] in self._subgraphs}
        for key in sorted(self.twin.fixed_shapes):
            calls = run.recording.calls.get(key, ())
            if len({tuple(x.shape for x in call.inputs.values()) for call in calls}) > 1:
                missing[key] = "its builtins hold for one shape, and it ran on several"
        if missing:
            key, why = next(iter(missing.items()))
            others = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
            raise NoTwin(f"stock has no twin for {self.entry.model.node(key)}{others}: {why}")
