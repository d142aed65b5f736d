"""Measuring every paired layer, sample after sample, and ranking them for the report."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Sequence

import numpy as np

from tflite_ext.bridge.interpreters.session import Setup
from tflite_ext.comparing.criteria import real_values
from tflite_ext.comparing.difference import Difference, difference, is_identical
from tflite_ext.comparing.findings import Findings, Layer, NodeCheck, Unpaired
from tflite_ext.comparing.layers import causes
from tflite_ext.comparing.layers.feeds import Feeds
from tflite_ext.comparing.layers.forms import Forms
from tflite_ext.comparing.layers.pairing import Pairing
from tflite_ext.comparing.layers.tally import Tally, stored_values
from tflite_ext.comparing.running.recording import Values
from tflite_ext.comparing.running.sessions import Sample
from tflite_ext.comparing.running.subject import Run
from tflite_ext.comparing.tolerance import EXACT
from tflite_ext.core.errors import Error, note
from tflite_ext.core.tensor import Array

ROUNDING_DB = 80  # float kernels that add in another order stay well above this

Alone = Callable[[Sequence[Array]], Values]
"""The other side's tensors, where each layer reads these real values."""


class Layers:
    """Keeps a tally of each layer's accumulated error and of its own, by our tensor.

    The other side runs with `their_setup`. With none it is stored values, and a layer has an error
    of its own only if all that it reads is stored too.
    """

    def __init__(self, pairing: Pairing, their_setup: Setup | None = None) -> None:
        self.graph = ours = pairing.ours
        self._pairing, self._their_setup, self._feeds = pairing, their_setup, Feeds(pairing)
        theirs, feeds = pairing.theirs, self._feeds
        self._pairs = {
            index: (ours.tensor(index), theirs.tensor(pairing.partner[index]))
            for index in ours.results
            if index in pairing.partner
        }
        self._accumulated = {index: Tally(*pair) for index, pair in self._pairs.items()}
        self._own = {
            index: Tally(*pair)
            for index, pair in self._pairs.items()
            if their_setup or ours.results[index].index not in feeds.not_alone
        }
        self._shapes: dict[int, tuple[int, ...]] = {}
        self.first_own_difference: NodeCheck | None = None
        """The first layer that differed on its own in the last sample."""
        self._ours = Forms(ours, list(self._pairs), [a for a, _ in feeds.pairs], feeds.our_rewiring)
        if their_setup:
            fed = [b for _, b in feeds.pairs]
            self._theirs = Forms(theirs, list(theirs.results), fed, feeds.their_rewiring)

    def add_second_run(self, run: Run, sample: Sample) -> list[Array]:
        """Run the other side on its form of the sample, measure it, and return its outputs."""
        graph, child, setup = self._pairing.theirs, run.subject.child, self._their_setup
        assert setup
        for entry in self._theirs.entries:
            child.share(entry, setup)
        outputs = child.run(graph.entry, setup, sample)

        def alone(feeds: Sequence[Array]) -> Values:
            fed = (graph.tensor(index) for _, index in self._feeds.pairs)
            return self._theirs.run(child, setup, sample, list(map(stored_values, fed, feeds)))

        inputs = {
            x.index: value for x, value in zip(graph.entry.inputs, sample.inputs, strict=True)
        }
        self.add(run, inputs | self._theirs.run(child, setup, sample), alone)
        return outputs

    def add(self, run: Run, values: Values, alone: Alone | None = None) -> Values:
        """Measure one sample against the other side's `values`, and return our tensors."""
        ours = self._ours.run(run.subject.sessions, run.subject.setup, run.sample)
        theirs = {i: real_values(self._pairing.theirs.tensor(i), x) for i, x in values.items()}
        for index, (port, other) in self._pairs.items():
            self._shapes[index] = ours[index].shape
            self._accumulated[index].add(real_values(port, ours[index]), theirs[other.index])
        self.first_own_difference = None
        if self._own:
            inputs = zip(self.graph.entry.inputs, run.sample.inputs, strict=True)
            try:
                self._add_own(run, {port.index: x for port, x in inputs} | ours, theirs, alone)
            except Error as error:
                self._own = {}
                note(f"the layers could not be run on their own: {error}")
        return ours

    def conclude(self, report: Findings, label: str) -> None:
        """Only an error that was measured on its own can make a layer the worst."""
        report.against = label
        subgraph = self.graph.entry.subgraph
        backends = {node.index: node.backend for node in report.nodes if node.subgraph == subgraph}
        residues = causes.residues(self.graph, self._accumulated)
        layers = {
            index: self._layer(index, backends, is_residue=index in residues)
            for index, tally in self._accumulated.items()
            if tally.count and not tally.problem
        }
        report.layers = list(layers.values())
        report.unpaired = self._unpaired(set(layers)) if self._shapes else []
        own = {i: self._own[i] for i in layers if i in self._own and i not in residues}
        if differing := [index for index, tally in own.items() if not tally.is_identical]:
            worst = min(differing, key=lambda index: causes.score(layers[index].op, own[index]))
            report.worst_layer = layers[worst]

    def _add_own(self, run: Run, ours: Values, theirs: Values, alone: Alone | None) -> None:
        stored, real = [], []
        for index, source in self._feeds.pairs:
            port, value = self.graph.tensor(index), theirs[source]
            fits = value.shape == ours[index].shape and value.dtype.kind in "biufc"
            stored.append(stored_values(port, value) if fits else ours[index])
            real.append(real_values(port, stored[-1]) if fits else value)
        our_results = self._ours.run(run.subject.sessions, run.subject.setup, run.sample, stored)
        their_results = alone(real) if alone else theirs
        residues = causes.residues(self.graph, self._accumulated)
        for index, tally in self._own.items():
            port, other = self._pairs[index]
            a, whole = real_values(port, our_results[index]), theirs[other.index]
            b = their_result = their_results.get(other.index, whole)
            if index in self._feeds.converted:
                b = real[self._feeds.converted[index]]
            b, both = real_values(other, b), (whole, ours[index])
            if "f" == a.dtype.kind == b.dtype.kind and len({x.shape for x in (a, b, *both)}) == 1:
                # An input that was rounded, as to 0, can make infinite what is so in neither model.
                is_lost = np.isfinite(both).all(0) & ~(np.isfinite(a) & np.isfinite(b))
                a, b = np.where(is_lost, whole, a), np.where(is_lost, whole, b)
            tally.add(a, b)
            if alone and index not in residues:
                self._note_if_first(run, index, our_results[index], their_result)

    def _note_if_first(self, run: Run, index: int, ours: Array, theirs: Array) -> None:
        """A layer that differs by float rounding alone yields to a later one that does by more."""
        first = self.first_own_difference
        if (first and first.isolated and _is_coarse(first.isolated)) or is_identical(ours, theirs):
            return
        node, port = self.graph.results[index], self.graph.tensor(index)
        found = difference(port.name, ours, theirs, EXACT, port.quantization)
        if not first or _is_coarse(found):
            place = node.index, node.name, node.subgraph
            backend = next((str(r.backend) for r in run.ran if r.key == node.key), "stock")
            self.first_own_difference = NodeCheck(*place, backend, None, found, "stock")

    def _layer(self, index: int, backends: dict[int, str], *, is_residue: bool) -> Layer:
        pairing, node, tensor = self._pairing, self.graph.results[index], self.graph.tensor(index)
        whole, own = self._accumulated[index], self._own.get(index)
        own = own if own and own.count and not own.problem else None
        channels = (own or whole).channel_sqnrs()
        channel = causes.outlier_channel(node.name, whole, own or whole)
        if channel is None and channels and not (own or whole).is_identical:
            channel = min(channels, key=channels.__getitem__)
        is_rerun = self._their_setup is not None
        cause = causes.cause(node.name, whole, own, has_equal_inputs=is_rerun) if own else None
        if cause and node.index in self._feeds.not_alone:
            cause = causes.NOT_ALONE
        return Layer(
            index=node.index,
            subgraph=node.subgraph,
            op=node.name,
            name=tensor.name,
            shape=self._shapes[index],
            dtype=tensor.type_name,
            backend=backends.get(node.index, "stock"),
            other_name=pairing.theirs.tensor(pairing.partner[index]).name,
            paired_by=pairing.how[index],
            sqnr_db=whole.sqnr_db,
            cosine=whole.cosine,
            max_error=whole.max_error,
            clipped=whole.clipped,
            own_sqnr_db=own.sqnr_db if own else None,
            own_cosine=own.cosine if own else None,
            own_max_error=own.max_error if own else None,
            own_clipped=own.clipped if own else None,
            worst_channel=channel,
            lowest_channel_sqnr_db=min(channels.values(), default=None),
            median_channel_sqnr_db=statistics.median(channels.values()) if channels else None,
            cause=causes.ONLY_RESIDUE if is_residue else cause,
        )

    def _unpaired(self, compared: set[int]) -> list[Unpaired]:
        """The results that were not compared. Against stored tensors, only of those given."""
        found = [
            (self.graph, index, tally.problem or "it is empty")
            for index, tally in self._accumulated.items()
            if index not in compared
        ]
        if self._their_setup:
            found += [(*each, "it has no counterpart") for each in self._pairing.unpaired()]
        return [
            Unpaired(
                "model" if graph is self.graph else "other",
                graph.results[index].index,
                graph.results[index].name,
                graph.tensor(index).name,
                reason,
            )
            for graph, index, reason in found
        ]


def _is_coarse(found: Difference) -> bool:
    return found.max_steps is not None or found.sqnr_db < ROUNDING_DB
