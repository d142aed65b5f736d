"""Comparing node by node: where does it first go wrong?"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from tflite_ext.bridge.record import NodeRecord
from tflite_ext.bridge.session import Session
from tflite_ext.comparing.difference import Difference, Tolerances, difference
from tflite_ext.comparing.isolated import Finding, IsolatedNode
from tflite_ext.comparing.report import NodeCheck, Repro
from tflite_ext.comparing.stock import StockFailure, StockProcess
from tflite_ext.errors import RunError
from tflite_ext.io.random_data import random_like
from tflite_ext.model.entry import Entry
from tflite_ext.model.extract import constant_results, exposing
from tflite_ext.model.model import NodeKey
from tflite_ext.model.schema import DTYPES
from tflite_ext.tensor import Array

Values = dict[int, Array]


class NodeComparison:
    """For one set of input shapes. `session` has run with them; `twin` is stock's model, if any."""

    def __init__(
        self,
        session: Session,
        twin: Entry | None,
        stock: StockProcess,
        tolerances: Tolerances,
        inexact: Collection[int],
    ) -> None:
        entry = self._entry = session.entry
        self._setup = session.setup
        self._stock = stock
        self._tolerances = tolerances
        self._inexact = inexact
        self._records = {record.key: record for record in session.running}
        self._output_names = {port.index: port.name for port in entry.outputs}
        self._weights = constant_results(entry.model, entry.subgraph)
        tensors = entry.model.root.subgraphs[entry.subgraph].tensors
        # XNNPACK treats computed weights as constants only while nobody else asks for them.
        self._activations = [
            index
            for node in entry.model.nodes(entry.subgraph)
            for index in node.operator.outputs
            if index not in self._weights and tensors[index].type in DTYPES
        ]
        read = {i for key, d in self._records.items() if self._is_here(key) for i in d.inputs}
        self._our_tensors = [*self._activations, *sorted(read & self._weights)]
        self._ours = Session(exposing(entry, self._our_tensors), self._setup)
        self._twin = twin and exposing(twin, self._activations)
        self._isolated: dict[NodeKey, tuple[object, IsolatedNode]] = {}
        self._fed: dict[NodeKey, list[Array]] = {}

    def check(self, inputs: Sequence[Array]) -> list[NodeCheck]:
        given = {port.index: x for port, x in zip(self._entry.inputs, inputs, strict=True)}
        ours = given | dict(zip(self._our_tensors, self._ours.run(inputs), strict=True))
        running = {record.key: record for record in self._ours.running}
        running = {key: running[key] for key in self._records if key in running}
        for record in running.values():
            self._isolate(record, ours)
        theirs: Values = {}
        if self._twin:
            with contextlib.suppress(StockFailure):
                results = self._stock.run(self._twin, self._setup.stock(), inputs)
                theirs = dict(zip(self._activations, results, strict=True))
        checks = {
            node.key: NodeCheck(
                node.index,
                node.name,
                node.subgraph,
                "stock",
                self._accumulated(node.operator.outputs, ours, theirs),
            )
            for node in self._entry.model.nodes(self._entry.subgraph)
            if not self._weights.issuperset(node.operator.outputs)
        }
        for key, record in running.items():
            finding = self._check_alone(key, ours, theirs)
            checks[key] = NodeCheck(
                key[1],
                record.name,
                key[0],
                str(record.backend),
                checks[key].accumulated if key in checks else None,
                finding.difference,
                finding.reference,
                finding.note,
            )
        return list(checks.values())

    def explain(self, check: NodeCheck) -> tuple[str, Repro]:
        """The blame and a repro for one of our nodes, from the last `check`."""
        key = check.subgraph, check.index
        node, inputs = self._isolated[key][1], self._fed[key]
        return node.blame(self._stock, inputs, check.reference), node.repro(inputs)

    def _is_here(self, key: NodeKey) -> bool:
        return key[0] == self._entry.subgraph

    def _isolate(self, record: NodeRecord, ours: Values) -> None:
        key = record.key
        assert record.node
        shapes = [x and x.shape for x in record.node.inputs]
        if key in self._isolated and self._isolated[key][0] == shapes:
            return
        here = self._is_here(key)
        weights = {i: ours[i] for i in record.inputs if here and i in self._weights}
        names = self._output_names if here else {}
        node = IsolatedNode(
            self._entry.model, record, self._setup, self._tolerances, names, weights
        )
        self._isolated[key] = shapes, node
        if node.twin_entry:
            self._stock.expect(node.twin_entry, node.stock_setup)

    def _check_alone(self, key: NodeKey, ours: Values, theirs: Values) -> Finding:
        node = self._isolated[key][1]
        if self._is_here(key) and all(index in ours for index in node.fed):
            inputs = self._fed[key] = [
                theirs[i] if i in theirs and theirs[i].shape == ours[i].shape else ours[i]
                for i in node.fed
            ]
            is_stocks = all(x is theirs.get(i, x) for i, x in zip(node.fed, inputs, strict=True))
            outputs = self._records[key].outputs
            in_place = [theirs[i] for i in outputs if i in theirs] if is_stocks else None
            return node.check(self._stock, inputs, in_place)
        generator = np.random.default_rng(key)
        inputs = self._fed[key] = [random_like(port, generator) for port in node.entry.inputs]
        remark = "fed random data, since its own inputs cannot be observed"
        try:
            finding = node.check(self._stock, inputs)
        except RunError as error:
            return Finding(None, None, f"not compared: {remark}, and refused it: {error}")
        return replace(finding, note="; ".join(filter(None, (finding.note, remark))))

    def _accumulated(
        self, outputs: Sequence[int], ours: Values, theirs: Values
    ) -> Difference | None:
        differences = []
        for index in outputs:
            if index in theirs:
                tensor = self._entry.model.tensor(self._entry.subgraph, index)
                name, is_float = self._output_names.get(index), tensor.dtype.kind in "fc"
                tolerance = self._tolerances.for_tensor(name, is_float, int(index in self._inexact))
                differences.append(
                    difference(
                        tensor.name, ours[index], theirs[index], tolerance, tensor.quantization
                    )
                )
        return max(differences, key=lambda found: found.excess, default=None)
