"""Running a model a slice at a time, so that every tensor is seen but few are held at once."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.comparing.running.recording import Values
from tflite_ext.comparing.running.sessions import Place, Sample, Sessions
from tflite_ext.core.tensor import Array
from tflite_ext.model.entry import Entry
from tflite_ext.model.extract import computed_tensors, constant_results, exposing
from tflite_ext.model.flow import is_repeatable
from tflite_ext.model.model import NodeKey, StoredNode, tensor_readers
from tflite_ext.model.parts import Cut, cut_out
from tflite_ext.model.schema import DTYPES

SLICE_BYTES = 2**25
"""Of the results and weights in one slice. A single node can take more."""
WHOLE_BYTES = 3 * SLICE_BYTES
"""Up to this a model is not cut, which lets it keep its interpreters for the next sample."""
LONGEST_SHAPE = 8


class Slices:
    """The nodes of an entry's subgraph, in runs of neighbours that are each a model of their own.

    A model with state or with objects for tensors cannot be cut, and is one slice. With
    `on_xnnpack`, XNNPACK gets no other node in a slice than it has in the whole model.
    """

    def __init__(
        self, entry: Entry, setup: Setup, on_xnnpack: Collection[NodeKey] | None = None
    ) -> None:
        self.entry, self.setup, self._on_xnnpack = entry, setup, on_xnnpack
        self.computed = dict.fromkeys(computed_tensors(entry))
        self._weights = constant_results(entry.model, entry.subgraph)
        self._tensors = entry.model.root.subgraphs[entry.subgraph].tensors
        every = list(entry.model.nodes(entry.subgraph))
        self.readers = tensor_readers(node.operator.inputs for node in every)
        self.nodes = [n for n in every if self._weights.isdisjoint(n.operator.outputs)]
        self._sessions = Sessions()
        self._kept: dict[object, tuple[Cut, Session]] = {}
        self._is_small = False
        self._last: tuple[Place, list[Array]] = (0, 0), []

    def flows(self, index: int) -> bool:
        """Whether a tensor depends on the inputs, unlike a weight."""
        return index in self.computed or any(port.index == index for port in self.entry.inputs)

    def results(self, nodes: Sequence[StoredNode]) -> list[int]:
        return [i for node in nodes for i in node.operator.outputs if i in self.computed]

    def parts(self, sample: Sample) -> list[list[StoredNode]]:
        """The nodes of each slice. Results are taken to grow as the inputs have."""
        if sample.serial or not self._can_be_cut:
            return [self.nodes]
        pairs = zip(self.entry.inputs, sample.inputs, strict=False)
        growth = max([1, *(x.size / max(port.size, 1) for port, x in pairs)])
        sizes = [growth * results + weights for results, weights in self._sizes]
        if sum(sizes) <= WHOLE_BYTES and not self._is_large:
            return [self.nodes]
        slices: list[list[StoredNode]] = [[]]
        total = 0.0
        for node, size in zip(self.nodes, sizes, strict=True):
            if slices[-1] and total + size > SLICE_BYTES:
                slices.append([])
                total = 0
            slices[-1].append(node)
            total += size
        return slices

    def walk(self, sample: Sample, keep: int = 0) -> Iterator[tuple[list[StoredNode], Values]]:
        """Each slice, with what its nodes and the `keep` before them read and write.

        The outputs stay among the values to the end.
        """
        ports = self.entry.inputs
        values = {port.index: x for port, x in zip(ports, sample.inputs, strict=True)}
        outputs = {port.index for port in self.entry.outputs}
        slices = self.parts(sample)
        self._is_small = len(slices) == 1 and not self._is_large
        if len(slices) == 1 and not (self._can_be_cut and (self._is_called or self._is_large)):
            yield self.nodes, values | dict(zip(self.computed, self._whole(sample), strict=True))
            return
        for nodes in filter(None, slices):
            for index in values.keys() - outputs:
                if max(self.readers.get(index, [-math.inf])) < nodes[0].index - keep:
                    del values[index]
            values |= self.run(nodes, self.results(nodes), values, self.setup)
            yield nodes, values

    def cut(
        self, nodes: Sequence[StoredNode], outputs: Sequence[int], values: Values, *, apart: bool
    ) -> Cut:
        shapes = {index: x.shape for index, x in values.items()}
        return cut_out(nodes, outputs, shapes, self._shapes_read(nodes, values), apart=apart)

    def run(
        self,
        nodes: Sequence[StoredNode],
        outputs: Sequence[int],
        values: Values,
        setup: Setup,
        kind: type[Session] = Session,
        *,
        apart: bool = False,
    ) -> Values:
        """What some nodes alone make of `values`. A small model's are kept for the next sample."""
        read = [i for node in nodes for i in node.operator.inputs if i in values]
        fixed = [x.tobytes() for x in self._shapes_read(nodes, values).values()]
        key = (
            *(n.index for n in nodes),
            setup,
            kind,
            *outputs,
            apart,
            *(values[i].shape for i in read),
        )
        if not (kept := self._kept.get(key := (*key, *fixed))):
            cut = self.cut(nodes, outputs, values, apart=apart)
            kept = cut, kind(cut.entry, self._placed(setup, cut))
            if self._is_small and len(self._kept) < len(self.nodes) + 8:
                self._kept[key] = kept
        cut, session = kept
        return dict(zip(outputs, session.run([values[i] for i in cut.fed]), strict=True))

    def _whole(self, sample: Sample) -> list[Array]:
        """A frame's results are kept, since a second run of it must start at the first frame."""
        if not sample.serial:
            return self._sessions.run(self._exposed, self.setup, sample)
        if (place := (sample.serial, sample.frame)) != self._last[0]:
            self._last = place, self._sessions.run(self._exposed, self.setup, sample)
        return self._last[1]

    @functools.cached_property
    def _exposed(self) -> Entry:
        return exposing(self.entry, list(self.computed))

    @functools.cached_property
    def _can_be_cut(self) -> bool:
        written = [index for node in self.nodes for index in node.operator.outputs]
        is_plain = len(written) == len(self.computed) and all(
            n.operator.outputs for n in self.nodes
        )
        return is_plain and is_repeatable(self.entry.model)

    @property
    def _is_large(self) -> bool:
        return len(self.entry.model.file) > SLICE_BYTES

    @property
    def _is_called(self) -> bool:
        """A subgraph that only WHILE or IF calls can be run only once it is cut out."""
        signatures = self.entry.model.root.signatures
        return self.entry.subgraph not in {0, *(signature.subgraph for signature in signatures)}

    @functools.cached_property
    def _sizes(self) -> list[tuple[int, int]]:
        """For each node, the bytes of its results and of its weights."""
        ports = {-1, *self.computed, *(port.index for port in self.entry.inputs)}
        return [
            (
                sum(map(self._bytes, node.operator.outputs)),
                sum(self._bytes(index) for index in node.operator.inputs if index not in ports),
            )
            for node in self.nodes
        ]

    def _bytes(self, index: int) -> int:
        tensor = self._tensors[index]
        return math.prod(tensor.shape) * (
            DTYPES[tensor.type].itemsize if tensor.type in DTYPES else 1
        )

    def _shapes_read(self, nodes: Sequence[StoredNode], values: Values) -> dict[int, Array]:
        """A shape that came as an input would make its readers dynamic, and so change kernels."""
        return {
            index: x
            for node in nodes
            for index in node.operator.inputs
            if index in self.computed and (x := values.get(index)) is not None
            if x.dtype.name in ("int32", "int64") and x.ndim <= 1 and 0 < x.size <= LONGEST_SHAPE
        }

    def _placed(self, setup: Setup, cut: Cut) -> Setup:
        if not setup.settings or self._on_xnnpack is None:
            return setup
        kept = {(0, n) for n, node in enumerate(cut.nodes) if node.key not in self._on_xnnpack}
        return replace(setup, settings=setup.settings._replace(kept_from_xnnpack=frozenset(kept)))
