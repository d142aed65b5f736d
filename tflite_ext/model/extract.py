"""Models made from a model, to look inside it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.model.editor import ModelEditor
from tflite_ext.model.entry import Entry
from tflite_ext.model.model import Model, StoredNode
from tflite_ext.model.parts import called_by, part_of
from tflite_ext.model.schema import DTYPES


def exposing(entry: Entry, tensors: Sequence[int]) -> Entry:
    """The same entry with these tensors as its outputs.

    `experimental_preserve_all_tensors` would not show what XNNPACK keeps to itself.
    """
    editor = ModelEditor(entry.model)
    graph = editor.graphs[entry.subgraph]
    graph.outputs = list(dict.fromkeys([*graph.outputs, *tensors]))
    model = editor.model()
    return replace(
        entry, model=model, outputs=tuple(model.tensor(entry.subgraph, i) for i in tensors)
    )


def constant_results(model: Model, subgraph: int) -> set[int]:
    """The tensors that nodes compute from constants alone, such as dequantised weights."""
    tensors = model.root.subgraphs[subgraph].tensors
    results: set[int] = set()
    for node in model.nodes(subgraph):
        inputs = node.operator.inputs
        if node.name in ("DEQUANTIZE", "DENSIFY") and all(
            index in results or model.is_constant(tensors[index]) for index in inputs
        ):
            results.update(node.operator.outputs)
    return results


def computed_tensors(entry: Entry) -> list[int]:
    """The numeric tensors that an entry's nodes compute, but for weights.

    XNNPACK treats computed weights as constants only while nobody else asks for them.
    """
    weights = constant_results(entry.model, entry.subgraph)
    tensors = entry.model.root.subgraphs[entry.subgraph].tensors
    return [
        index
        for node in entry.model.nodes(entry.subgraph)
        for index in node.operator.outputs
        if index not in weights and tensors[index].type in DTYPES
    ]


def inner_tensors(entry: Entry) -> list[Tensor]:
    """The computed tensors that are no outputs. A name that is empty or taken gets the index."""
    outputs = {port.index for port in entry.outputs}
    taken = {"", *(port.name for port in (*entry.inputs, *entry.outputs))}
    tensors = []
    for index in computed_tensors(entry):
        if index not in outputs:
            tensors.append(tensor := entry.model.tensor(entry.subgraph, index))
            while tensor.name in taken:
                tensor.name += f"_{index}"
            taken.add(tensor.name)
    return tensors


def one_node_model(
    stored: StoredNode, node: Node, shapes: Mapping[int, Shape], constants: Mapping[int, Array]
) -> tuple[Entry, list[int]]:
    """One of our nodes as a model, and which of the original's tensors its inputs are.

    `node` is the same node, prepared. Each of its inputs is among `constants` or `shapes`.
    It is built anew, since these are kept for every node, and a `cut_out` costs as much as all the
    model's buffers in each edit and can bring the whole file into each interpreter.
    """
    inputs, outputs, called = node.inputs, node.outputs, called_by(stored)
    editor = ModelEditor(stored.model if called else None)
    graph = editor.add_graph("main")
    copies: dict[int, Tensor] = {}
    fed = []
    for x in inputs:
        if x is None or x.index in copies:
            continue
        if x.index in constants:
            copies[x.index] = graph.constant(constants[x.index], x.quantization, x.name)
        else:
            copies[x.index] = graph.tensor(shapes[x.index], x.type_name, x.quantization, x.name)
            graph.inputs.append(copies[x.index].index)
            fed.append(x.index)
    sources = [x and copies[x.index] for x in inputs]
    results = [
        graph.tensor(() if y.is_dynamic else y.shape, y.type_name, y.quantization, y.name)
        for y in outputs
    ]
    graph.outputs = [y.index for y in results]
    if called:
        indices = [tuple(x.index if x else -1 for x in tensors) for tensors in (sources, results)]
        graph.nodes.append(replace(stored.operator, inputs=indices[0], outputs=indices[1]))
        subgraphs = [len(editor.graphs) - 1, *sorted(called)]
        return Entry.of(part_of(editor.model(str(stored)), subgraphs)), fed
    if stored.is_custom:
        graph.add_custom(stored.name, sources, results, stored.raw_options, stored.version)
    else:
        options = stored.builtin_options
        graph.add_builtin(stored.name, sources, results, options, stored.version)
    return Entry.of(editor.model(str(stored))), fed
