"""Finding the nodes that are each right, but that XNNPACK gets wrong when it runs them together."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Sequence

import numpy as np

from tflite_ext.comparing.running.recording import Values
from tflite_ext.comparing.running.sessions import Sample
from tflite_ext.comparing.second_opinion.opinions import Culprit, Opinions
from tflite_ext.core.errors import Error
from tflite_ext.model.model import StoredNode

LARGEST_GROUP = 10
"""More than the longest pattern that XNNPACK rewrites, which is a GELU or a normalisation."""


class Fusing:
    """Runs each node together with those that feed it, and with nothing between them exposed.

    `rounded` has the results that fusing moves, but no further than rounding does. No later group
    reaches behind one, since it could enlarge that error.
    """

    def __init__(self, opinions: Opinions, nodes: Collection[int]) -> None:
        self._opinions, self._slices, self._nodes = opinions, opinions.slices, nodes
        self.rounded: set[int] = set()

    def fault(self, sample: Sample) -> Culprit | None:
        writers: dict[int, StoredNode] = {}
        for nodes, values in self._slices.walk(sample, keep=LARGEST_GROUP):
            for node in (node for node in nodes if node.index in self._nodes):
                group = self._group(node, writers, values)
                if group[1:] and (fault := self._fault(group, values)):
                    return self._smallest(group, values, fault)
                if self.rounded.isdisjoint(node.operator.outputs):
                    writers |= dict.fromkeys(node.operator.outputs, node)
        return None

    def _group(
        self, last: StoredNode, writers: dict[int, StoredNode], values: Values
    ) -> list[StoredNode]:
        """The node and its nearest ancestors, as far as their inputs are still at hand."""
        found = [last]
        for node in found:
            for writer in (writers[index] for index in node.operator.inputs if index in writers):
                inputs = (i for i in writer.operator.inputs if self._slices.flows(i))
                is_at_hand = all(index in values for index in inputs)
                if is_at_hand and writer not in found and len(found) < LARGEST_GROUP:
                    found.append(writer)
        return sorted(found, key=lambda node: node.index)

    def _fault(self, group: Sequence[StoredNode], values: Values) -> Culprit | None:
        results = self._slices.results(group[-1:])
        with contextlib.suppress(Error):
            fused = self._slices.run(group, results, values, self._slices.setup)
            if moved := [i for i in results if not np.array_equal(fused[i], values[i])]:
                self.rounded.update(moved)
                if not all(self._opinions.is_close(group, i, fused[i], values[i]) for i in moved):
                    return self._opinions.fault(group, values, fused)
        return None

    def _smallest(self, group: list[StoredNode], values: Values, fault: Culprit) -> Culprit:
        """Leave out one node after another, for as long as the rest still show it."""
        for node in group[:-1]:
            rest = [other for other in group if other is not node]
            if all(i in values for i in node.operator.outputs) and (
                less := self._fault(rest, values)
            ):
                group, fault = rest, less
        return fault
