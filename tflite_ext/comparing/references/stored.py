"""Stored values as the reference: outputs, and any inner tensors, from any program."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from tflite_ext.comparing.criteria import Criteria
from tflite_ext.comparing.findings import NodeCheck
from tflite_ext.comparing.layers.comparison import Layers
from tflite_ext.comparing.layers.graph import Graph
from tflite_ext.comparing.layers.pairing import Pairing
from tflite_ext.comparing.references.stock import Stock
from tflite_ext.comparing.report import Report
from tflite_ext.comparing.running.perturbation import INEXACT_NEAR_ZERO
from tflite_ext.comparing.running.sessions import NoReference, Sample
from tflite_ext.comparing.running.subject import Run
from tflite_ext.comparing.tolerance import Bounds, Tolerance
from tflite_ext.core.errors import InputError, printable
from tflite_ext.core.tensor import Array
from tflite_ext.io.expected import Expectations
from tflite_ext.model.entry import Entry

AFTER_A_FUNCTION = 3e-4
"""The tail of a function such as GELU is tiny, but its error is still that of inputs near 1."""


class StoredOutputs(Stock):
    """They take the place of stock's outputs. Our nodes are still held against stock's."""

    def __init__(
        self, entry: Entry, expected: Expectations, bounds: Bounds, *, by_node: bool = False
    ) -> None:
        super().__init__(entry, by_node=by_node)
        self.label, self._expected = "the expected outputs", expected
        self.criteria = Criteria(replace(entry, outputs=tuple(expected.ports)), Tolerance(), bounds)
        self._stored: list[Array] = []
        self._frames_left = 0

    def values(self, run: Run) -> Sequence[Array]:
        """Those of a stream are stacked along a first axis."""
        sample = run.sample
        if not sample.frame:
            self._require_every_frame_used()
            self._stored = self._expected.values(
                sample.name, run.outputs, stacked=bool(sample.serial)
            )
        if sample.serial:
            lengths = [len(x) if x.ndim else 0 for x in self._stored]
            if min(lengths, default=math.inf) <= sample.frame:
                raise InputError(
                    f"the expected values end after {sample.frame:,} frames, but the input goes on"
                )
            self._frames_left = max(lengths, default=0) - sample.frame - 1
        return self._of(sample)

    def _require_every_frame_used(self) -> None:
        if self._frames_left > 0:
            raise InputError(
                f"the expected values go on for {self._frames_left:,} frames after the input ends"
            )

    def _of(self, sample: Sample) -> list[Array]:
        return [x[sample.frame, ...] for x in self._stored] if sample.serial else self._stored

    def diagnose(self, run: Run, report: Report) -> None:
        self._trace(run, report)
        if report.status == "mismatch":  # its later frames are not judged
            self._frames_left = 0

    def _trace(self, run: Run, report: Report) -> None:
        self._judge_nodes(run, report)
        if report.status == "mismatch" and not report.blame:
            report.blame = self._blame(run, report)
        self._add_table(run, report)

    def conclude(self, report: Report) -> None:
        if fused := list(self._expected.fused):
            names = printable(", ".join(fused[:3])) + ", ..." * bool(fused[3:])
            report.reason += (
                f"; not compared, since the converter fused them: {len(fused)} ({names})"
            )
        self._require_every_frame_used()
        self._expected.require_all_used()
        super().conclude(report)

    def _blame(self, run: Run, report: Report) -> str | None:
        """The outputs differ from the stored ones, though none of our nodes differs from stock."""
        ports = zip(self.criteria.ports, report.differences, strict=True)
        causes = [run.subject.nondeterminism.cause(y.index) for y, d in ports if not d.matches]
        if all(causes):
            return f"nobody: stock can differ from itself here, since {causes[0]}"
        try:
            theirs = self.twin.outputs(run)
        except NoReference:
            return None
        stored = list(report.references.values())
        if all(found.matches for found in self.criteria.differences(theirs, stored)):
            return "stock agrees with the expected outputs, and we do not"
        return "stock differs from the expected outputs too"


class StoredLayers(StoredOutputs):
    """With inner tensors, or bounds such as a cosine, the diagnosis is by layer instead."""

    needs_recording = False

    def __init__(self, entry: Entry, expected: Expectations, bounds: Bounds) -> None:
        super().__init__(entry, expected, bounds)
        self.label = "the expected values"
        self.criteria.noun = "tensor" if expected.inner else "output"
        graph, held = Graph(entry), [port.index for port in expected.ports]
        self._left_out = [port.name for port in entry.outputs if port.index not in held]
        known = [*(port.index for port in entry.inputs), *filter(graph.origin.__contains__, held)]
        self.criteria.activations = {
            index: AFTER_A_FUNCTION * (graph.results[index].name in INEXACT_NEAR_ZERO)
            for index in expected.activations
        }
        self._layers = Layers(Pairing.with_itself(graph, known))

    def our_values(self, run: Run) -> Sequence[Array]:
        entry, sample = run.subject.entry, run.sample
        ports = (*entry.inputs, *self.criteria.ports)
        values = (*sample.inputs, *self._of(sample))
        stored = {port.index: x for port, x in zip(ports, values, strict=True)}
        ours = dict(self._layers.measured(run, stored))
        ours |= {port.index: y for port, y in zip(entry.outputs, run.outputs, strict=True)}
        return [ours[port.index] for port in self.criteria.ports]

    def _trace(self, run: Run, report: Report) -> None:
        pairs = zip(self.criteria.ports, report.differences, strict=True)
        failed = {port.index: found for port, found in pairs if not found.matches}
        results = self._layers.graph.results
        index = next(filter(failed.__contains__, results), None)
        if index is not None and self._expected.inner:  # the outputs alone cannot tell where
            node = results[index]
            backend = run.backend_of(node.key)
            report.first_divergence = NodeCheck.of(node, backend, accumulated=failed[index])
        if self._left_out:
            judged = {results[p.index].key for p in self.criteria.ports if p.index in results}
            report.unchecked = [n for n in report.nodes if (n.subgraph, n.index) not in judged]
            names = ", ".join(f"'{printable(name)}'" for name in self._left_out[:3])
            report.reason += (
                f"; nothing was expected of {names}{', ...' * bool(self._left_out[3:])}"
            )

    def conclude(self, report: Report) -> None:
        super().conclude(report)
        self._layers.conclude(report, self.label)
