"""One sample's second opinion, from the first node to the last. It runs in a child process."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from tflite_ext.bridge.interpreters.session import Setup
from tflite_ext.comparing.findings import Repro
from tflite_ext.comparing.running.nondeterminism import Nondeterminism
from tflite_ext.comparing.running.recording import Values
from tflite_ext.comparing.running.sessions import Sample, Sessions
from tflite_ext.comparing.running.slices import Slices
from tflite_ext.comparing.second_opinion import rounding
from tflite_ext.comparing.second_opinion.non_finite import NonFinite
from tflite_ext.comparing.second_opinion.opinions import XNNPACK, Culprit, Opinions, Result
from tflite_ext.comparing.second_opinion.variables import Variables
from tflite_ext.core.errors import Error
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.model.entry import Entry, by_name
from tflite_ext.model.extract import constant_results
from tflite_ext.model.model import NodeKey, StoredNode
from tflite_ext.ops.base import is_quantized

MOST_ITERATIONS = 4096
"""Of a disputed loop, which is unchecked if it goes on."""
FURTHER_THAN_KERNELS = 8
"""Fusing changes the rounding of a few nodes. It cannot move outputs much more than all do."""


class Examination:
    """Checks the `suspects` among an entry's nodes, and then what XNNPACK's fusing does to them."""

    def __init__(
        self, entry: Entry, setup: Setup, on_xnnpack: Collection[NodeKey], *, isolates: bool = False
    ) -> None:
        if not on_xnnpack and setup.kernels != "reference":
            setup = replace(setup, kernels="optimized")
        self._entry, self._setup, self._isolates = entry, setup, isolates
        self._slices = Slices(entry, setup, on_xnnpack)
        self._opinions = Opinions(self._slices, on_xnnpack, isolates=isolates)
        self._varying = Nondeterminism(entry)
        self._variables = Variables(entry)
        self._is_thorough = False

    def pass_over(self, frame: Sample) -> None:
        """Run a frame that is not examined, for the state that it leaves."""
        for _ in self._walk(frame):
            pass

    def result(
        self,
        sample: Sample,
        suspects: Collection[NodeKey],
        outputs: Sequence[Array],
        builtin_outputs: Sequence[Array] | None,
        is_thorough: bool,
    ) -> Result:
        """`outputs` are the run's. `builtin_outputs` are those of a run without XNNPACK."""
        opinions, specials = self._opinions, NonFinite(self._entry, outputs, sample.inputs)
        self._start(result := Result(), is_thorough)
        fault, values = None, Values()
        for nodes, values in self._walk(sample):
            specials.follow(nodes, values)
            fault = fault or self._first_fault(nodes, suspects, values)
            if fault and not specials.is_wanted:
                break
        fault = fault or self._wrong_constant(sample, outputs, builtin_outputs or outputs)
        if not fault and (moved := self._moved(outputs, values)):
            if not opinions.on_xnnpack:
                result.is_repeated = False
            elif any(key in opinions.on_xnnpack for key in suspects):
                fault = self._fusing_fault(sample, suspects, moved, builtin_outputs)
        return replace(result, fault=fault, non_finite=specials.source())

    def _start(self, result: Result, is_thorough: bool) -> None:
        self._is_thorough = is_thorough
        self._opinions.start(result, is_thorough=is_thorough)

    def _walk(self, sample: Sample) -> Iterator[tuple[list[StoredNode], Values]]:
        if not sample.frame:
            self._variables = Variables(self._entry)
        for nodes, values in self._slices.walk(sample):
            self._opinions.result.confirmed.update(self._variables.follow(nodes, values))
            yield nodes, values

    def _first_fault(
        self, nodes: Sequence[StoredNode], suspects: Collection[NodeKey], values: Values
    ) -> Culprit | None:
        for node in self._opinions.disputed([n for n in nodes if n.key in suspects], values):
            ours = {index: values[index] for index in self._slices.results([node])}
            fault = self._opinions.fault([node], values, ours)
            is_run_inside = node.decomposition and node.key not in self._opinions.on_xnnpack
            if fault and (is_run_inside or node.builtin in ("WHILE", "IF")):
                result, inside = self._opinions.result, Result()
                with contextlib.suppress(Error):
                    fault = self._fault_inside(node, suspects, values, inside)
                    (result.unchecked if inside.unchecked else result.confirmed).add(node.key)
                    result.lost_nan = result.lost_nan or inside.lost_nan
            if fault:
                return fault
        return None

    def _fault_inside(
        self, node: StoredNode, suspects: Collection[NodeKey], values: Values, result: Result
    ) -> Culprit | None:
        """A loop can enlarge rounding without limit, so the nodes that it calls decide."""
        model, (first, *rest) = node.model, node.called_subgraphs
        inputs = [
            values[index] if index in values else model.tensor(node.subgraph, index).data
            for index in node.operator.inputs
        ]

        def called(number: int) -> Examination:
            graph = model.root.subgraphs[number]
            ports = (
                tuple(model.tensor(number, i) for i in io) for io in (graph.inputs, graph.outputs)
            )
            on_xnnpack = self._opinions.on_xnnpack
            inner = Examination(
                Entry(model, number, *ports), self._setup, on_xnnpack, isolates=self._isolates
            )
            inner._start(result, self._is_thorough)
            return inner

        if not rest:
            return called(first)._call(inputs, suspects)[1]
        if node.builtin == "IF":
            return called(first if inputs[0].all() else rest[0])._call(inputs[1:], suspects)[1]
        condition, body = called(first), called(rest[0])
        for _ in range(MOST_ITERATIONS):
            (goes_on,), fault = condition._call(inputs, suspects)
            if not fault and goes_on.all():
                inputs, fault = body._call(inputs, suspects)
            if fault or not goes_on.all():
                return fault
        result.unchecked.add(node.key)
        return None

    def _call(
        self, inputs: Sequence[Array], suspects: Collection[NodeKey]
    ) -> tuple[list[Array], Culprit | None]:
        """The outputs of a called subgraph, and its first fault."""
        fault, sample = None, Sample(inputs)
        values = {port.index: x for port, x in zip(self._entry.inputs, inputs, strict=True)}
        for nodes, values in self._slices.walk(sample):
            fault = fault or self._first_fault(nodes, suspects, values)
        outputs = [y.data if y.is_constant else values[y.index] for y in self._entry.outputs]
        return outputs, fault or self._search(sample, suspects)[0]

    def _search(self, sample: Sample, suspects: Collection[NodeKey]) -> tuple[Culprit | None, bool]:
        """A fault of fusing, and whether fusing changes any result at all."""
        from tflite_ext.comparing.second_opinion.fusing import Fusing

        keys = (key for key in suspects if key in self._opinions.on_xnnpack)
        fusing = Fusing(self._opinions, {i for number, i in keys if number == self._entry.subgraph})
        return fusing.fault(sample), bool(fusing.rounded)

    def _wrong_constant(
        self, sample: Sample, outputs: Sequence[Array], theirs: Sequence[Array]
    ) -> Culprit | None:
        """An output that is computed from weights alone is in no slice."""
        model, subgraph = self._entry.model, self._entry.subgraph
        weights = constant_results(model, subgraph)
        for y, a, b in zip(self._entry.outputs, outputs, theirs, strict=True):
            if y.index in weights and not rounding.is_close(a, b):
                nodes = [n.key for n in model.nodes(subgraph) if y.index in n.operator.outputs]
                repro = self._whole(sample)
                return Culprit(nodes, XNNPACK, ["optimized"], rounding.figures(y, a, b, 0), repro)
        return None

    def _moved(self, outputs: Sequence[Array], values: Values) -> dict[int, tuple[Array, Array]]:
        """By position, the outputs that are not those of the run whose nodes were judged."""
        ports, steady = self._entry.outputs, self._varying.written_only
        judged = steady([values.get(y.index, x) for y, x in zip(ports, outputs, strict=True)])
        return {
            n: (a, b)
            for n, (y, a, b) in enumerate(zip(ports, steady(outputs), judged, strict=True))
            if not self._varying.cause(y.index) and a is not b and y.index in values
            if not rounding.is_close(a, b)
        }

    def _fusing_fault(
        self,
        sample: Sample,
        suspects: Collection[NodeKey],
        moved: dict[int, tuple[Array, Array]],
        builtin_outputs: Sequence[Array] | None,
    ) -> Culprit | None:
        """XNNPACK fuses no nodes whose results are exposed, so the outputs can be others."""
        ports, steady = self._entry.outputs, self._varying.written_only
        fault, has_rounded = self._search(sample, suspects)
        if fault:
            return fault
        for n, (ours, theirs) in moved.items():
            others = None if builtin_outputs is None else steady(builtin_outputs)[n]
            if has_rounded and (others is None or _is_no_further(ports[n], ours, others, theirs)):
                continue
            if sample.serial or np.array_equal(ours, self._again(sample)[n], equal_nan=True):
                nodes = sorted(self._opinions.on_xnnpack)
                repro = self._whole(sample)
                return Culprit(
                    nodes, XNNPACK, [], rounding.figures(ports[n], ours, theirs, 0), repro
                )
            self._opinions.result.is_repeated = False
        return None

    def _whole(self, sample: Sample) -> Repro:
        return Repro(self._entry.model.content, by_name(self._entry.inputs, sample.inputs))

    def _again(self, sample: Sample) -> list[Array]:
        """A user's op may give other results in each run, which is no fault of XNNPACK's."""
        return self._varying.written_only(Sessions().run(self._entry, self._setup, sample))


def _is_no_further(port: Tensor, ours: Array, others: Array, centre: Array) -> bool:
    """An index or a count can jump for any rounding, so only magnitudes are measured."""
    is_magnitude = ours.dtype.kind == "f" or is_quantized(port)
    if not (is_magnitude and ours.shape == others.shape == centre.shape):
        return True
    with np.errstate(all="ignore"):
        distance, usual = (
            np.linalg.norm(np.nan_to_num(x.astype(float) - centre)) for x in (ours, others)
        )
        least = 1e-3 * np.linalg.norm(np.nan_to_num(centre))
    if is_quantized(port):
        least = rounding.STEPS.get(ours.itemsize, 1) * np.sqrt(ours.size)
    return bool(distance <= FURTHER_THAN_KERNELS * usual + least)
