"""An entry's subgraph as a comparison sees it: layers, and the values that flow between them."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tflite_ext.core.tensor import Tensor
from tflite_ext.model.editor import ModelEditor
from tflite_ext.model.entry import Entry
from tflite_ext.model.extract import computed_tensors
from tflite_ext.model.model import StoredNode, tensor_readers
from tflite_ext.model.schema import DTYPES

CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")
Rewiring = Mapping[tuple[int, int], int]
"""For a node's index and a tensor that it reads, the position of the feed to read instead."""


class Graph:
    """The layers of one entry, for pairing them and for running each on its own.

    `results` has the node that computes each tensor, in the order of execution. `origin` has every
    input and result. A conversion changes how a value is stored and not what it is, so the origin
    of its result is that of its input.
    """

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.nodes = list(entry.model.nodes(entry.subgraph))
        self.tensor = functools.cache(functools.partial(entry.model.tensor, entry.subgraph))
        self.readers = tensor_readers(node.operator.inputs for node in self.nodes)
        computed = set(computed_tensors(entry))
        self.results = {i: n for n in self.nodes for i in n.operator.outputs if i in computed}
        self.origin = {port.index: port.index for port in entry.inputs}
        self._shape_arithmetic: set[int] = set()
        for index, node in self.results.items():
            sources = self.sources(node)
            is_conversion = node.name in CONVERSIONS and sources
            self.origin[index] = self.origin[sources[0]] if is_conversion else index
            is_integer = self.tensor(index).type_name in ("int32", "int64")
            if node.name in ("SHAPE", "RANK") or (
                is_integer and sources and self._shape_arithmetic.issuperset(sources)
            ):
                self._shape_arithmetic.add(index)

    def sources(self, node: StoredNode) -> list[int]:
        """The inputs of a node that are no weights."""
        return [index for index in node.operator.inputs if index in self.origin]

    def can_be_fed(self, index: int) -> bool:
        """A shape that came from outside would make its readers dynamic, and so change kernels."""
        stored = self.entry.model.root.subgraphs[self.entry.subgraph].tensors[index]
        return stored.type in DTYPES and index not in self._shape_arithmetic

    def with_feeds(self, feeds: Sequence[int], rewiring: Rewiring) -> Entry:
        """The model with a further input like each of `feeds`, which nodes read as rewired.

        So one run gives every layer's result on inputs of our choosing.
        """
        entry, editor = self.entry, ModelEditor(self.entry.model)
        graph = editor.graphs[entry.subgraph]
        first = len(graph.tensors)
        graph.tensors += [replace(graph.tensors[i], buffer=0, is_variable=0) for i in feeds]
        added = range(first, len(graph.tensors))
        graph.inputs += added
        for number, node in enumerate(graph.nodes):
            inputs = (
                added[rewiring[number, i]] if (number, i) in rewiring else i for i in node.inputs
            )
            graph.nodes[number] = replace(node, inputs=tuple(inputs))
        model = editor.model()
        fed: list[Tensor] = [model.tensor(entry.subgraph, index) for index in added]
        return Entry(model, entry.subgraph, (*entry.inputs, *fed), entry.outputs)
