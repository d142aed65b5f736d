"""Sharing out the time of an XNNPACK part, which does not show that of the nodes inside it.

Each node is timed alone, as a subgraph of its own. That misses what XNNPACK gains by fusing
neighbours, and what they lose by sharing the cache, so the result is an estimate.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tflite_ext.bridge.execution.stopwatches import Step
from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.core.errors import Error, note
from tflite_ext.core.tensor import Shape
from tflite_ext.model.editor import GraphEditor, ModelEditor
from tflite_ext.model.entry import Entry
from tflite_ext.model.extract import constant_results
from tflite_ext.model.model import Model, NodeKey, StoredNode
from tflite_ext.model.schema import DTYPES
from tflite_ext.system.worker import call_in_worker
from tflite_ext.tools.benching.measuring import time_runs

RUNS = 3
Shapes = Mapping[tuple[int, int], Shape]
"""By subgraph and tensor, as they are in the run."""


def seconds_alone(session: Session, steps: Sequence[Step]) -> dict[NodeKey, float]:
    """For the nodes of the parts that have several. It is empty if stock cannot run them alone."""
    parts = [step for step in steps if step.is_xnnpack and len(step.nodes) > 1]
    keys = [(part.subgraph, index) for part in parts for index in part.nodes]
    model = session.entry.model
    shapes = {
        (key[0], index): session.shape_of(key[0], index)
        for key in keys
        for index in _operands(model.node(key))
    }
    # A forked child could not use the GPU, and these nodes need none.
    assert session.setup.settings
    setup = replace(session.setup, settings=session.setup.settings._replace(backend="cpu"))
    try:
        return call_in_worker(_seconds_alone, model, setup, keys, shapes) if keys else {}
    except Error as error:
        note(f"the nodes inside XNNPACK's parts could not be timed: {error}")
        return {}


def _seconds_alone(
    model: Model, setup: Setup, keys: Sequence[NodeKey], shapes: Shapes
) -> dict[NodeKey, float]:
    """Nodes that do the same work are timed once. Weights are unpacked at loading, not in a run."""
    unpacking = {number: _unpacking(model, number) for number in {key[0] for key in keys}}
    kinds = {
        node.key: _kind(node, shapes)
        for node in map(model.node, keys)
        if unpacking[node.subgraph].keys().isdisjoint(node.operator.outputs) and _is_numeric(node)
    }
    examples = {kind: model.node(key) for key, kind in kinds.items()}
    if not examples:
        return dict.fromkeys(keys, 0.0)
    editor = ModelEditor(model)
    editor.signatures = []
    graphs = [editor.add_graph("alone") for _ in examples]
    for graph, node in zip(graphs, examples.values(), strict=True):
        _fill(graph, node, unpacking[node.subgraph], shapes)
    editor.graphs[0] = editor.graphs.pop()  # so that the model's weights are not all packed again
    numbers = [editor.graphs.index(graph) for graph in graphs]
    whole = Session(Entry.of(cut := editor.model()), setup)
    sessions = {}
    for kind, number, graph in zip(examples, numbers, graphs, strict=True):
        ports = tuple(cut.tensor(number, index) for index in graph.inputs)
        sessions[kind] = whole.at(Entry(cut, number, ports, ()))
        sessions[kind].feed([np.ones(port.shape, port.dtype) for port in ports])
    timings = time_runs(sessions, warmup=1, runs=RUNS, rest=False)
    return {key: timings[kinds[key]].median if key in kinds else 0.0 for key in keys}


def _operands(node: StoredNode) -> list[int]:
    return [index for index in (*node.operator.inputs, *node.operator.outputs) if index >= 0]


def _is_numeric(node: StoredNode) -> bool:
    """A node that handles a variable cannot run alone, and at most copies."""
    tensors = (node.graph.tensors[index] for index in _operands(node))
    return all(tensor.type in DTYPES or node.model.is_constant(tensor) for tensor in tensors)


def _unpacking(model: Model, subgraph: int) -> dict[int, StoredNode]:
    """The nodes that compute weights from constants, by their result."""
    weights = constant_results(model, subgraph)
    return {
        i: node for node in model.nodes(subgraph) for i in node.operator.outputs if i in weights
    }


def _kind(node: StoredNode, shapes: Shapes) -> Hashable:
    def described(index: int) -> Hashable:
        tensor = node.graph.tensors[index]
        data = node.model.buffer_bytes(node.model.root.buffers[tensor.buffer])
        # A short constant may be a permutation or a list of axes.
        return (
            tensor.type,
            shapes[node.subgraph, index],
            data.tobytes() if data.size <= 32 else None,
        )

    return node.name, repr(node.options), *map(described, _operands(node))


def _fill(
    graph: GraphEditor, node: StoredNode, unpacking: Mapping[int, StoredNode], shapes: Shapes
) -> None:
    """Copy the node into an empty graph, after those that unpack its weights."""
    places = {-1: -1}

    def place(index: int, is_result: bool) -> int:
        if index not in places and index in unpacking and not is_result:
            copy(unpacking[index])
        if index not in places:
            tensor = node.graph.tensors[index]
            shape = shapes.get((node.subgraph, index), tensor.shape)
            places[index] = len(graph.tensors)
            graph.tensors.append(replace(tensor, shape=shape, shape_signature=()))
            if not is_result and not node.model.is_constant(tensor):
                graph.inputs.append(places[index])
        return places[index]

    def copy(each: StoredNode) -> None:
        inputs = tuple(place(index, is_result=False) for index in each.operator.inputs)
        outputs = tuple(place(index, is_result=True) for index in each.operator.outputs)
        graph.nodes.append(replace(each.operator, inputs=inputs, outputs=outputs, intermediates=()))

    copy(node)
    graph.outputs = list(graph.nodes[-1].outputs)
