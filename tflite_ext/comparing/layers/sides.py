"""Running one side of a comparison in its three forms: as it is, laid open, and cut apart."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.comparing.layers.graph import Graph, Rewiring
from tflite_ext.comparing.running.nondeterminism import Nondeterminism
from tflite_ext.comparing.running.recording import Values
from tflite_ext.core.tensor import Array
from tflite_ext.model.entry import Entry
from tflite_ext.model.extract import exposing
from tflite_ext.model.flow import is_repeatable

Run = Callable[[Entry, Sequence[Array]], list[Array]]
AS_IT_IS, LAID_OPEN, CUT_APART = range(3)


class InProcess:
    """Runs entries in this process, each sample from the model's own state."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.sessions: dict[Entry, Session] = {}

    def __call__(self, entry: Entry, inputs: Sequence[Array]) -> list[Array]:
        if entry not in self.sessions or not is_repeatable(entry.model):
            self.sessions[entry] = Session(entry, self.setup)
        return self.sessions[entry].run(inputs)


class Side:
    """One model, of which `tensors` are wanted. `entries` are its three forms.

    XNNPACK fuses fewer nodes in a model that is laid open, so outputs come from the model as it is.
    """

    def __init__(
        self,
        graph: Graph,
        run: Run,
        tensors: Sequence[int],
        feeds: Sequence[int],
        rewiring: Rewiring,
    ) -> None:
        self._run, self._tensors = run, tensors
        entry = graph.entry
        self.entries = entry, exposing(entry, tensors), graph.cut(feeds, rewiring, tensors)
        self._nondeterminism = [Nondeterminism(each) for each in self.entries]

    def outputs(self, inputs: Sequence[Array]) -> list[Array]:
        return self._results(AS_IT_IS, inputs)

    def accumulated(self, inputs: Sequence[Array]) -> Values:
        return dict(zip(self._tensors, self._results(LAID_OPEN, inputs), strict=True))

    def alone(self, inputs: Sequence[Array], feeds: Sequence[Array]) -> Values:
        return dict(zip(self._tensors, self._results(CUT_APART, [*inputs, *feeds]), strict=True))

    def _results(self, form: int, inputs: Sequence[Array]) -> list[Array]:
        return self._nondeterminism[form].written_only(self._run(self.entries[form], inputs))
