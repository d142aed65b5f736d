"""Measuring every paired layer, sample after sample."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tflite_ext.comparing.difference import Difference, difference
from tflite_ext.comparing.layers.others import Other
from tflite_ext.comparing.layers.sides import Side
from tflite_ext.comparing.layers.tally import Tally, real_values, stored_values
from tflite_ext.comparing.running.recording import Values
from tflite_ext.comparing.tolerance import EXACT
from tflite_ext.core.errors import Error, note
from tflite_ext.core.tensor import Array


class Meter:
    """Keeps a tally of each layer's `accumulated` error and of its `own`, by our tensor.

    `evidence` has, for each layer that differs on its own, the first such difference.
    """

    def __init__(self, ours: Side, other: Other) -> None:
        self._side, self._other, self._pairing = ours, other, other.pairing
        graph, partner = other.pairing.ours, other.pairing.partner
        self._pairs = {
            index: (graph.tensor(index), other.pairing.theirs.tensor(partner[index]))
            for index in graph.results
            if index in partner
        }
        self.accumulated = {index: Tally(*pair) for index, pair in self._pairs.items()}
        self.own = {index: Tally(*pair) for index, pair in self._pairs.items()}
        self.shapes: dict[int, tuple[int, ...]] = {}
        self.evidence: dict[int, Difference] = {}

    def add(self, inputs: Sequence[Array]) -> Values:
        """Measure one sample, and return our tensors from the run of the whole model."""
        ours, tensor = self._side.accumulated(inputs), self._pairing.theirs.tensor
        theirs = {i: real_values(tensor(i), x) for i, x in self._other.accumulated().items()}
        for index, (port, other) in self._pairs.items():
            self.shapes[index] = ours[index].shape
            self.accumulated[index].add(real_values(port, ours[index]), theirs[other.index])
        if self.own:
            ports = self._pairing.ours.entry.inputs
            given = {port.index: x for port, x in zip(ports, inputs, strict=True)}
            try:
                self._add_own(inputs, given | ours, theirs)
            except Error as error:
                self.own, self.evidence = {}, {}
                note(f"the layers could not be run on their own: {error}")
        return ours

    def _add_own(self, inputs: Sequence[Array], ours: Values, theirs: Values) -> None:
        feeds, graph = self._other.feeds, self._pairing.ours
        stored, real = [], []
        for index, source in feeds.pairs:
            port, value = graph.tensor(index), theirs[source]
            fits = value.shape == ours[index].shape and value.dtype.kind in "biufc"
            stored.append(stored_values(port, value) if fits else ours[index])
            real.append(real_values(port, stored[-1]) if fits else value)
        our_results, their_results = self._side.alone(inputs, stored), self._other.alone(real)
        for index, (port, other) in self._pairs.items():
            result, whole = real_values(port, our_results[index]), theirs[other.index]
            if index in feeds.converted:
                reference = real[feeds.converted[index]]
            else:
                reference = real_values(other, their_results.get(other.index, whole))
            if reference.dtype.kind == "f" and result.shape == reference.shape == whole.shape:
                # An input that was rounded to 0 can make the reference infinite by itself.
                reference = np.where(np.isfinite(whole) & np.isinf(reference), result, reference)
            self.own[index].add(result, reference)
            if self._other.is_meant_equal and not self.own[index].is_identical:
                self._keep_evidence(index, our_results[index], their_results[other.index])

    def _keep_evidence(self, index: int, ours: Array, theirs: Array) -> None:
        if index not in self.evidence:
            port = self._pairs[index][0]
            self.evidence[index] = difference(port.name, ours, theirs, EXACT, port.quantization)
