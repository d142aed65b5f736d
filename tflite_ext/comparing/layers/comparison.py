"""Measuring every paired layer, sample after sample, and ranking them for the report."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from tflite_ext.bridge.interpreters.session import Setup
from tflite_ext.comparing.criteria import real_values, stored_values
from tflite_ext.comparing.difference import Difference, difference, is_identical
from tflite_ext.comparing.findings import Findings, Layer, NodeCheck, Unpaired
from tflite_ext.comparing.layers import causes
from tflite_ext.comparing.layers.feeds import Feeds
from tflite_ext.comparing.layers.graph import Graph, Rewiring
from tflite_ext.comparing.layers.pairing import Pairing
from tflite_ext.comparing.layers.tally import Tally
from tflite_ext.comparing.running.inner import Exposed, InnerValues
from tflite_ext.comparing.running.recording import Values
from tflite_ext.comparing.running.sessions import Sample
from tflite_ext.comparing.running.subject import Run
from tflite_ext.comparing.tolerance import EXACT
from tflite_ext.core.errors import Error, note
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.model.modules import node_modules

ROUNDING_DB = 80  # float kernels that add in another order stay well above this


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
        self._modules = node_modules(ours.entry.model, ours.entry.subgraph)
        self._shapes: dict[int, tuple[int, ...]] = {}
        self.first_own_difference: NodeCheck | None = None
        """The first layer that differed on its own in the last sample."""
        self._ours: tuple[Exposed, Exposed] | None = None
        if their_setup:
            fed = [b for _, b in feeds.pairs]
            self._theirs = _forms(
                theirs, their_setup, list(theirs.results), fed, feeds.their_rewiring
            )

    def add_second_run(self, run: Run, sample: Sample) -> list[Array]:
        """Run the other side on its form of the sample, measure it, and return its outputs."""
        graph, child, setup = self._pairing.theirs, run.subject.child, self._their_setup
        assert setup
        for form in self._theirs:
            child.share(form.whole, setup)
        outputs = child.run(graph.entry, setup, sample)
        for _ in self.measured(run, InnerValues(self._theirs[0], child, sample), sample):
            pass
        return outputs

    def measured(
        self, run: Run, theirs: Values | InnerValues, their_sample: Sample | None = None
    ) -> Iterator[tuple[int, Array]]:
        """Measure one sample against the other side's values, and give our tensors one by one.

        All the runs move through the model together, so that few tensors are held at once.
        """
        subject, feeds, tensor = run.subject, list(self._feeds.pairs), self._pairing.theirs.tensor
        self._ours = self._ours or _forms(
            self.graph,
            subject.setup,
            list(self._pairs),
            [a for a, _ in feeds],
            self._feeds.our_rewiring,
        )
        ours = InnerValues(self._ours[0], subject.sessions, run.sample)

        def our_feed(position: int) -> Array:
            index, source = feeds[position]
            value = real_values(tensor(source), theirs[source])
            fits = value.shape == ours[index].shape and value.dtype.kind in "biufc"
            return stored_values(self.graph.tensor(index), value) if fits else ours[index]

        def real_feed(position: int) -> Array:
            index, source = feeds[position]
            value = real_values(self.graph.tensor(index), our_feed(position))
            fits = value.shape == theirs[source].shape
            return value if fits else real_values(tensor(source), theirs[source])

        def their_feed(position: int) -> Array:
            return stored_values(tensor(feeds[position][1]), real_feed(position))

        alone = [InnerValues(self._ours[1], subject.sessions, run.sample, our_feed)]
        if their_sample:
            alone.append(InnerValues(self._theirs[1], subject.child, their_sample, their_feed))
        self.first_own_difference, waiting = None, dict(self._pairs)
        for index, (port, other) in self._pairs.items():
            b = real_values(other, theirs[other.index])
            self._shapes[index] = ours[index].shape
            self._accumulated[index].add(real_values(port, ours[index]), b)
            if index in self._own:
                try:
                    self._add_own(run, index, alone, (b, ours[index]), real_feed)
                except Error as error:
                    self._own, alone = {}, []
                    note(f"the layers could not be run on their own: {error}")
            del waiting[index], b
            yield index, ours[index]
            if ours.is_in_slices or any(side.is_in_slices for side in alone):
                self._forget(waiting, feeds, [ours, theirs], alone)

    def _forget(
        self,
        waiting: Mapping[int, tuple[Tensor, Tensor]],
        feeds: Sequence[tuple[int, int]],
        whole: Sequence[Values | InnerValues],
        alone: Sequence[InnerValues],
    ) -> None:
        """Keep only what the layers that are `waiting` will be measured with, or fed."""
        converted = (feed for index, feed in self._feeds.converted.items() if index in waiting)
        positions = [*converted, *(n for side in alone for n in side.lacking.values())]
        measured = set(waiting), {other.index for _, other in waiting.values()}
        for side, values in enumerate(alone):
            values.keep_only(measured[side])
        for side, given in enumerate(whole):
            if isinstance(given, InnerValues):
                given.keep_only(measured[side] | {feeds[n][side] for n in positions})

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

    def _add_own(
        self,
        run: Run,
        index: int,
        alone: Sequence[InnerValues],
        both: tuple[Array, Array],
        real_feed: Callable[[int], Array],
    ) -> None:
        """`both` are their real values and our own, from the runs of the whole models."""
        (port, other), whole, our_result = self._pairs[index], both[0], alone[0][index]
        is_rerun = bool(alone[1:]) and other.index in self._pairing.theirs.results
        b = their_result = alone[1][other.index] if is_rerun else whole
        if index in self._feeds.converted:
            b = real_feed(self._feeds.converted[index])
        a, b = real_values(port, our_result), real_values(other, b)
        is_alike = (
            len({x.shape for x in (a, b, *both)}) == 1 and "f" == a.dtype.kind == b.dtype.kind
        )
        if is_alike and not (is_finite := np.isfinite(a) & np.isfinite(b)).all():
            # An input that was rounded, as to 0, can make infinite what is so in neither model.
            is_lost = np.isfinite(whole) & np.isfinite(both[1]) & ~is_finite
            a, b = np.where(is_lost, whole, a), np.where(is_lost, whole, b)
        self._own[index].add(a, b)
        if alone[1:]:
            self._note_if_first(run, index, our_result, their_result)

    def _note_if_first(self, run: Run, index: int, ours: Array, theirs: Array) -> None:
        """A layer that differs by float rounding alone yields to a later one that does by more."""
        first = self.first_own_difference
        if (first and first.isolated and _is_coarse(first.isolated)) or is_identical(ours, theirs):
            return
        node, port = self.graph.results[index], self.graph.tensor(index)
        found = difference(port.name, ours, theirs, EXACT, port.quantization)
        is_news = not first or _is_coarse(found)
        if is_news and index not in causes.residues(self.graph, self._accumulated):
            self.first_own_difference = NodeCheck.of(
                node, run.backend_of(node.key), isolated=found, reference="stock"
            )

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
            module=self._modules[node.index],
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
            rank_db=None if is_residue or not own else causes.score(node.name, own),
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


def _forms(
    graph: Graph, setup: Setup, tensors: Sequence[int], feeds: Sequence[int], rewiring: Rewiring
) -> tuple[Exposed, Exposed]:
    """The model as it is, and with each layer reading inputs of its own."""
    apart = graph.with_feeds(feeds, rewiring)
    return Exposed(graph.entry, setup, tensors), Exposed(apart, setup, tensors)


def _is_coarse(found: Difference) -> bool:
    return found.max_steps is not None or found.sqnr_db < ROUNDING_DB
