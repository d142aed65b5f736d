"""A layer-by-layer comparison from its first sample to its report."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Mapping, Sequence

from tflite_ext.bridge.interpreters.session import Setup
from tflite_ext.bridge.placement.record import NodeRecord, ran_nodes
from tflite_ext.bridge.stock.runtime import find_runtime
from tflite_ext.comparing.findings import NodeCheck
from tflite_ext.comparing.layers import causes
from tflite_ext.comparing.layers.bounds import Outputs
from tflite_ext.comparing.layers.meter import Meter
from tflite_ext.comparing.layers.others import Other, SecondRun
from tflite_ext.comparing.layers.records import Layer, Unpaired
from tflite_ext.comparing.layers.sides import InProcess, Side
from tflite_ext.comparing.report import Report
from tflite_ext.comparing.running.stock import StockFailure
from tflite_ext.comparing.tolerance import Bound, Tolerances
from tflite_ext.core.errors import RunError, UsageError
from tflite_ext.core.tensor import Array
from tflite_ext.model.entry import by_name

ROUNDING_DB = 80  # float kernels that add in another order stay well above this


class Comparison:
    """Runs a model and its other side on every sample, and writes the report.

    Layers' figures are over all the samples. Of outputs, only the worst sample's are kept.
    """

    def __init__(
        self, other: Other, setup: Setup, tolerances: Tolerances, minimums: Mapping[str, Bound]
    ) -> None:
        self._other, self._graph = other, other.pairing.ours
        self._entry, self._run = self._graph.entry, InProcess(setup)
        self._outputs = Outputs(self._entry, other, tolerances, minimums)
        tensors = [index for index in self._graph.results if index in other.pairing.partner]
        feeds = [index for index, _ in other.feeds.pairs]
        self._side = Side(self._graph, self._run, tensors, feeds, other.feeds.our_rewiring)
        self._meter = Meter(self._side, other)

    def report(self, samples: Iterable[tuple[str | None, Sequence[Array]]]) -> Report:
        runtime = find_runtime(self._run.setup.runtime)
        report = Report("skipped", "", runtime.name, runtime.version, [], {}, samples=0)
        report.against = self._other.label
        worst: tuple[bool, float] | None = None
        for name, given in samples:
            inputs = self._other.begin(name, given)
            outputs = self._side.outputs(inputs)
            report.samples += 1
            try:
                theirs = self._other.judged_values(outputs)
                ours = self._meter.add(inputs)
            except StockFailure as failure:
                self._keep(report, name, inputs, outputs)
                return self._without_other(report, failure)
            ours |= {port.index: y for port, y in zip(self._entry.outputs, outputs, strict=True)}
            pairs = list(zip(self._outputs.each, theirs, strict=True))
            results = [output.add(ours[output.port.index], value) for output, value in pairs]
            has_failed = any(failed for _, failed, _ in results)
            report.mismatched_samples += has_failed
            severity = has_failed, max((-sqnr for *_, sqnr in results), default=0)
            if worst is None or severity > worst:
                worst, report.differences = severity, [found for found, *_ in results]
                report.references = {output.port.name: value for output, value in pairs}
                self._keep(report, name, inputs, outputs)
        if worst is None:
            raise UsageError("there are no samples to compare")
        return self._finished(report)

    def _keep(
        self, report: Report, name: str | None, inputs: Sequence[Array], outputs: Sequence[Array]
    ) -> None:
        report.sample = name
        report.inputs = by_name(self._entry.inputs, inputs)
        report.outputs = by_name(self._entry.outputs, outputs)

    @property
    def _our_nodes(self) -> list[NodeRecord]:
        return [record for record in self._run.sessions[self._entry].running if record.runs]

    def _without_other(self, report: Report, failure: StockFailure) -> Report:
        """The report when the other side fails. It must not hide an earlier sample's mismatch."""
        reason = f"{self._other.label} gave no results: {failure}"
        if not self._other.is_meant_equal or report.samples > 1:
            raise RunError(f"{report.sample}: {reason}" if report.sample else reason)
        report.reason = reason
        report.nodes = report.unchecked = ran_nodes(self._our_nodes)
        return report

    def _finished(self, report: Report) -> Report:
        other, meter, records = self._other, self._meter, self._our_nodes
        report.nodes = ran_nodes(records)
        report.status, report.reason = self._outputs.verdict()
        report.agreements = [output.agreement for output in self._outputs.each]
        backends = {r.index: str(r.backend) for r in records if r.subgraph == self._entry.subgraph}
        residues = causes.residues(self._graph, meter.accumulated)
        layers = {
            index: self._layer(index, backends, is_residue=index in residues)
            for index, tally in meter.accumulated.items()
            if tally.count and not tally.problem
        }
        report.layers, report.unpaired = list(layers.values()), self._unpaired(layers)
        tallies = meter.own or meter.accumulated
        differing = [i for i in layers if i not in residues and not tallies[i].is_identical]
        if differing:
            worst = min(differing, key=lambda index: causes.score(layers[index].op, tallies[index]))
            report.worst_layer = layers[worst]
        if isinstance(other, SecondRun):
            report.first_divergence = self._first_own(layers, differing)
            if other.is_meant_equal:
                self._allow_for_shared_kernels(report, other, records)
        else:
            report.first_divergence = self._first_unexpected(report, layers)
        if other.left_out:
            compared = {(layer.subgraph, layer.index) for layer in report.layers}
            report.unchecked = ran_nodes(r for r in records if r.key not in compared)
        if report.status != "mismatch":
            report.mismatched_samples = 0
        return report

    def _allow_for_shared_kernels(
        self, report: Report, other: SecondRun, records: Sequence[NodeRecord]
    ) -> None:
        """Count as unchecked the custom nodes, since our ops run them on both sides."""
        shared = {record.key for record in records if record.is_custom}
        report.unchecked = ran_nodes(record for record in records if record.key in shared)
        ours, theirs = _stock_kernels(self._run.setup), _stock_kernels(other.setup)
        if report.status == "match" and ours == theirs and len(report.unchecked) == len(records):
            report.status = "skipped"
            report.reason = (
                f"both sides ran {other.label}; choose others with `kernels` or `runtime`"
            )
        elif report.status == "match" and shared.issuperset(n.key for n in self._graph.nodes):
            report.status, report.reason = "skipped", "our ops ran every node on both sides"
        elif report.unchecked:
            report.reason += (
                f"; custom nodes that ran our ops on both sides: {len(report.unchecked)}"
            )

    def _first_own(self, layers: Mapping[int, Layer], differing: Sequence[int]) -> NodeCheck | None:
        """The first layer that differs on its own; by float rounding only if none does by more."""
        meter = self._meter
        shown = [index for index in differing if index in meter.evidence]
        beyond = (i for i in shown if meter.own[i].step or meter.own[i].sqnr_db < ROUNDING_DB)
        if (index := next(beyond, next(iter(shown), None))) is None:
            return None
        layer, found = layers[index], meter.evidence[index]
        return NodeCheck(layer.index, layer.op, layer.subgraph, layer.backend, None, found, "stock")

    def _first_unexpected(self, report: Report, layers: Mapping[int, Layer]) -> NodeCheck | None:
        pairs = zip(self._outputs.each, report.differences, strict=True)
        failed = {output.port.index: found for output, found in pairs if not found.matches}
        for index, node in self._graph.results.items():
            if index in failed:
                backend = layers[index].backend if index in layers else "stock"
                return NodeCheck(node.index, node.name, node.subgraph, backend, failed[index])
        return None

    def _layer(self, index: int, backends: Mapping[int, str], *, is_residue: bool) -> Layer:
        pairing, node, tensor = (
            self._other.pairing,
            self._graph.results[index],
            self._graph.tensor(index),
        )
        whole, own = self._meter.accumulated[index], self._meter.own.get(index)
        own = own if own and own.count and not own.problem else None
        channels = (own or whole).channel_sqnrs()
        channel = causes.outlier_channel(node.name, whole, own or whole)
        if channel is None and channels and not (own or whole).is_identical:
            channel = min(channels, key=channels.__getitem__)
        cause = causes.cause(node.name, whole, own) if own else None
        return Layer(
            index=node.index,
            subgraph=node.subgraph,
            op=node.name,
            name=tensor.name,
            shape=self._meter.shapes[index],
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
            cause=causes.ONLY_RESIDUE if is_residue else cause,
        )

    def _unpaired(self, layers: Mapping[int, Layer]) -> list[Unpaired]:
        """The results that were not compared. Against stored tensors, only of those given."""
        found = [
            (self._graph, index, tally.problem or "it is empty")
            for index, tally in self._meter.accumulated.items()
            if index not in layers
        ]
        if isinstance(self._other, SecondRun):
            found += [(*each, "it has no counterpart") for each in self._other.pairing.unpaired()]
        return [
            Unpaired(
                "model" if graph is self._graph else "other",
                graph.results[index].index,
                graph.results[index].name,
                graph.tensor(index).name,
                reason,
            )
            for graph, index, reason in found
        ]


def _stock_kernels(setup: Setup) -> tuple[str, str]:
    """The runtime and its kernel set. On most, "fast" is another name for the default."""
    runtime = find_runtime(setup.runtime)
    is_default = setup.kernels == "fast" and not runtime.profile.default_omits_8_bit_xnnpack
    return runtime.name, "default" if is_default else setup.kernels
