"""What each layer is fed when it runs on its own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from tflite_ext.comparing.layers.graph import Graph
from tflite_ext.comparing.layers.pairing import Pairing
from tflite_ext.model.model import StoredNode


class Feeds:
    """The extra inputs that give a layer the same values on both sides.

    `pairs` has our tensor and theirs for each feed, and each side's `rewiring` says who reads it.
    Both sides read the other side's value, rounded to what our tensor can hold. So the error of
    that rounding counts against the layer that wrote the tensor, and not against its readers.
    A tensor with no partner is not fed, so a layer that reads one is measured with its source.
    """

    def __init__(self, pairing: Pairing) -> None:
        ours, theirs, partner = pairing.ours, pairing.theirs, pairing.partner
        self.pairs: dict[tuple[int, int], int] = {}
        self.our_rewiring: dict[tuple[int, int], int] = {}
        self.their_rewiring: dict[tuple[int, int], int] = {}
        self.converted: dict[int, int] = {}
        """For each conversion that only we have, the feed that its result should equal."""

        twins = {
            ours.results[index].index: theirs.results[other]
            for index, other in partner.items()
            if index in ours.results
            and other in theirs.results
            and (ours.origin[index] == index) == (theirs.origin[other] == other)
        }
        for node in ours.nodes:
            twin = twins.get(node.index)
            read = _by_origin(theirs, twin)
            for index in filter(partner.__contains__, ours.sources(node)):
                other = partner[index]
                if not twin or other not in twin.operator.inputs:
                    other = read.get(theirs.origin[other], other)
                if ours.can_be_fed(index) and theirs.can_be_fed(other):
                    feed = self.our_rewiring[node.index, index] = self._feed(index, other)
                    if twin and other in twin.operator.inputs:
                        self.their_rewiring[twin.index, other] = feed
                    if not twin and ours.origin.get(result := _first(node)) == ours.origin[index]:
                        self.converted[result] = feed
        self.not_alone = {
            node.index
            for node in ours.nodes
            for index in ours.sources(node)
            if index not in partner and ours.can_be_fed(index)
        }
        """The nodes that are measured together with a source."""
        self._feed_the_rest(pairing, {other: index for index, other in reversed(partner.items())})

    def _feed(self, index: int, other: int) -> int:
        return self.pairs.setdefault((index, other), len(self.pairs))

    def _feed_the_rest(self, pairing: Pairing, our_tensor: Mapping[int, int]) -> None:
        """Their nodes that have no twin of ours, such as the parts of a node that we have fused."""
        for node in pairing.theirs.nodes:
            for other in filter(our_tensor.__contains__, pairing.theirs.sources(node)):
                index = our_tensor[other]
                can_be_fed = pairing.ours.can_be_fed(index) and pairing.theirs.can_be_fed(other)
                if can_be_fed and (node.index, other) not in self.their_rewiring:
                    self.their_rewiring[node.index, other] = self._feed(index, other)


def _by_origin(graph: Graph, node: StoredNode | None) -> dict[int, int]:
    sources: Iterable[int] = graph.sources(node) if node else ()
    return {graph.origin[index]: index for index in sources}


def _first(node: StoredNode) -> int:
    return next(iter(node.operator.outputs), -1)
