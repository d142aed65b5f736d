"""Running one side's layers: all exposed in one run, and each on inputs of its own in another."""

from __future__ import annotations

from collections.abc import Sequence

from tflite_ext.bridge.interpreters.session import Setup
from tflite_ext.comparing.layers.graph import Graph, Rewiring
from tflite_ext.comparing.running.nondeterminism import Nondeterminism
from tflite_ext.comparing.running.recording import Values
from tflite_ext.comparing.running.sessions import Sample, Sessions
from tflite_ext.core.tensor import Array
from tflite_ext.model.extract import exposing


class Forms:
    """The two forms of a model that give the values of these `tensors`.

    XNNPACK fuses fewer nodes in both, so the outputs that are judged come from the model as it is.
    """

    def __init__(
        self, graph: Graph, tensors: Sequence[int], feeds: Sequence[int], rewiring: Rewiring
    ) -> None:
        self.entries = exposing(graph.entry, tensors), graph.cut(feeds, rewiring, tensors)
        self._tensors, self._varying = tensors, Nondeterminism(self.entries[0])

    def run(
        self, sessions: Sessions, setup: Setup, sample: Sample, feeds: Sequence[Array] | None = None
    ) -> Values:
        """The tensors as accumulated, or with `feeds` as each layer makes them alone."""
        sample = sample._replace(inputs=[*sample.inputs, *(feeds or ())])
        results = sessions.run(self.entries[feeds is not None], setup, sample)
        return dict(zip(self._tensors, self._varying.written_only(results), strict=True))
