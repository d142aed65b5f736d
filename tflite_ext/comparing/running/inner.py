"""The inner tensors of a run, computed as they are asked for and forgotten once they are used."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Sequence

from tflite_ext.bridge.interpreters.session import Setup
from tflite_ext.comparing.running.nondeterminism import Nondeterminism
from tflite_ext.comparing.running.recording import Values
from tflite_ext.comparing.running.sessions import Sample, Sessions
from tflite_ext.comparing.running.slices import Slices
from tflite_ext.core.tensor import Array
from tflite_ext.model.entry import Entry
from tflite_ext.model.extract import exposing
from tflite_ext.model.model import StoredNode


class Exposed:
    """An entry of which these `tensors` are wanted. XNNPACK fuses no nodes across them."""

    def __init__(self, entry: Entry, setup: Setup, tensors: Sequence[int]) -> None:
        self.slices, self.tensors = Slices(entry, setup), dict.fromkeys(tensors)
        self.whole = exposing(entry, list(self.tensors))
        self.varying = Nondeterminism(self.whole)


class InnerValues:
    """One sample's values of the exposed tensors, by index. A small model gives all in one run.

    The inputs that `sample` lacks come from `more`, which is asked by their position among them.
    """

    def __init__(
        self,
        exposed: Exposed,
        sessions: Sessions,
        sample: Sample,
        more: Callable[[int], Array] | None = None,
    ) -> None:
        self._exposed, self._sessions, self._sample, self._more = exposed, sessions, sample, more
        slices, given = exposed.slices, len(sample.inputs)
        ports = [port.index for port in slices.entry.inputs]
        self._values: Values = dict(zip(ports, sample.inputs, strict=False))
        self._waiting = slices.parts(sample)
        self.is_in_slices = len(self._waiting) > 1
        self._reads = Counter(i for node in slices.nodes for i in node.operator.inputs)
        self.lacking = {
            index: position
            for position, index in enumerate(ports[given:])
            if self._reads[index] or not self.is_in_slices
        }
        """The inputs that `more` has yet to be asked for."""

    def __getitem__(self, index: int) -> Array:
        while index not in self._values:
            nodes = self._waiting.pop(0)
            self._values |= self._run(nodes) if self.is_in_slices else self._run_whole()
        return self._values[index]

    def keep_only(self, wanted: Container[int]) -> None:
        """And whatever the nodes that have yet to run will read."""
        if self.is_in_slices:
            self._values = {i: x for i, x in self._values.items() if i in wanted or self._reads[i]}

    def _run_whole(self) -> Values:
        exposed, sample = self._exposed, self._sample
        sample = sample._replace(inputs=[*sample.inputs, *map(self._asked, list(self.lacking))])
        results = self._sessions.run(exposed.whole, exposed.slices.setup, sample)
        return dict(zip(exposed.tensors, exposed.varying.written_only(results), strict=True))

    def _run(self, nodes: Sequence[StoredNode]) -> Values:
        slices, values = self._exposed.slices, self._values
        read = [index for node in nodes for index in node.operator.inputs]
        values |= {i: self._asked(i) for i in dict.fromkeys(read) if i in self.lacking}
        self._reads.subtract(read)
        outputs = [i for i in slices.results(nodes) if i in self._exposed.tensors or self._reads[i]]
        if not outputs:
            return {}
        cut = slices.cut(nodes, outputs, values, apart=False)
        results = self._sessions.run_once(cut.entry, slices.setup, [values[i] for i in cut.fed])
        return dict(zip(outputs, Nondeterminism(cut.entry).written_only(results), strict=True))

    def _asked(self, index: int) -> Array:
        assert self._more
        return self._more(self.lacking.pop(index))
