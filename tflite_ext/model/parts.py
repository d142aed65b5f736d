"""A part of a model, as a model of its own, so that work on it does not pay for the rest."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tflite_ext.core.tensor import Array, Shape
from tflite_ext.model.builtin_options import CALLS, with_options
from tflite_ext.model.entry import Entry
from tflite_ext.model.flow import reached_subgraphs
from tflite_ext.model.load import edited
from tflite_ext.model.model import Model, StoredNode
from tflite_ext.model.schema import BufferDef, OperatorDef, SignatureDef, SubgraphDef, TensorDef

NO_DATA = BufferDef()


def subgraphs_of(entry: Entry) -> list[int]:
    """The subgraphs that a run of the entry can reach, its own first."""
    called = reached_subgraphs(entry.model, entry.subgraph) - {entry.subgraph}
    return [entry.subgraph, *sorted(called)]


def called_by(*nodes: StoredNode) -> set[int]:
    """The subgraphs that these nodes call, and all that those can reach."""
    return {n for x in nodes for c in x.called_subgraphs for n in reached_subgraphs(x.model, c)}


def entry_alone(entry: Entry) -> Entry:
    """The same way into a model that holds nothing else."""
    return replace(entry, model=part_of(entry.model, subgraphs_of(entry)), subgraph=0)


def part_of(model: Model, subgraphs: Sequence[int]) -> Model:
    """Only these subgraphs, numbered in this order. They must include all that they call."""
    numbers = {old: new for new, old in enumerate(subgraphs)}
    signatures = [
        replace(signature, subgraph=numbers[signature.subgraph])
        for signature in model.root.signatures
        if signature.subgraph in numbers
    ]
    return _part(model, _graphs(model, subgraphs, numbers), signatures)


class Cut(NamedTuple):
    """Nodes as a model of their own. Its inputs stand for the original's tensors in `fed`."""

    entry: Entry
    fed: list[int]
    nodes: list[StoredNode]


def cut_out(
    nodes: Sequence[StoredNode],
    outputs: Sequence[int],
    shapes: Mapping[int, Shape],
    constants: Mapping[int, Array] = {},
    *,
    apart: bool = False,
) -> Cut:
    """Some nodes of one subgraph, with their weights and all that they call.

    What they read from other nodes has its shape in `shapes`, and becomes an input unless it is
    among `constants`. With `apart` that also holds for what they read from each other.
    """
    model, graph = nodes[0].model, nodes[0].graph
    nodes = _with_their_weights(nodes, shapes)
    called = sorted(called_by(*nodes))
    numbers = {old: new for new, old in enumerate(called, 1)}
    made = {index for node in nodes for index in node.operator.outputs}
    read = dict.fromkeys(index for node in nodes for index in node.operator.inputs)
    outer = [index for index in read if index in shapes and (apart or index not in made)]
    used = used_tensors(graph.tensors, [node.operator for node in nodes])
    inner = sorted(used - (set(outer) - made))
    moves = {old: new for new, old in enumerate(inner)}
    feeds = {old: new for new, old in enumerate(outer, len(inner))}
    tensors = [with_moved_scales(graph.tensors[index], moves) for index in (*inner, *outer)]
    buffers: list[BufferDef] = []
    for position, index in enumerate((*inner, *outer)):
        if shapes.get(index, tensors[position].shape) != tensors[position].shape:
            tensors[position] = replace(tensors[position], shape=shapes[index], shape_signature=())
        if index in constants and position >= len(inner):
            number = len(model.root.buffers) + len(buffers)
            tensors[position] = replace(tensors[position], buffer=number)
            buffers.append(BufferDef(np.frombuffer(constants[index].tobytes(), np.uint8)))
    reads = moves | feeds
    operators = [
        replace(
            renumbered(calling(node, numbers), moves),
            inputs=tuple(reads.get(index, -1) for index in node.operator.inputs),
        )
        for node in nodes
    ]
    fed = [index for index in outer if index not in constants]
    inputs, results = tuple(feeds[i] for i in fed), tuple(moves[i] for i in outputs)
    main = SubgraphDef(tensors, inputs, results, operators, graph.name)
    part = _part(model, [main, *_graphs(model, called, numbers)], (), buffers)
    return Cut(Entry.of(part), fed, nodes)


def used_tensors(tensors: Sequence[TensorDef], nodes: Iterable[OperatorDef]) -> set[int]:
    """All that these nodes refer to, with the tensors that hold those tensors' scales."""
    used = {index for node in nodes for index in node.inputs + node.outputs + node.intermediates}
    for tensor in [tensors[index] for index in used if index >= 0]:
        if blocks := tensor.quantization and tensor.quantization.block_scales:
            used.update((blocks.scales, blocks.zero_points))
    return used - {-1}


def renumbered(node: OperatorDef, moves: Mapping[int, int]) -> OperatorDef:
    """The node with other tensors in place of some of its own."""
    operands = node.inputs, node.outputs, node.intermediates
    moved = tuple(tuple(moves.get(index, index) for index in indices) for indices in operands)
    if moved == operands:
        return node
    return replace(node, inputs=moved[0], outputs=moved[1], intermediates=moved[2])


def with_moved_scales(tensor: TensorDef, moves: Mapping[int, int]) -> TensorDef:
    if not (tensor.quantization and (blocks := tensor.quantization.block_scales)):
        return tensor
    scales, zero_points = (moves.get(index, index) for index in (blocks.scales, blocks.zero_points))
    details = replace(blocks, scales=scales, zero_points=zero_points)
    return replace(tensor, quantization=replace(tensor.quantization, details=details))


def _with_their_weights(nodes: Sequence[StoredNode], known: Container[int]) -> list[StoredNode]:
    """And the nodes that compute their weights, such as a DEQUANTIZE of a constant."""
    model, graph = nodes[0].model, nodes[0].graph
    chosen = {node.index for node in nodes}
    wanted = {index for node in nodes for index in node.operator.inputs if index not in known}
    for index in reversed(range(max(chosen))):
        if not wanted.isdisjoint(graph.nodes[index].outputs):
            chosen.add(index)
            wanted.update(i for i in graph.nodes[index].inputs if i not in known)
    return [model.node((nodes[0].subgraph, index)) for index in sorted(chosen)]


def _graphs(model: Model, kept: Sequence[int], numbers: Mapping[int, int]) -> list[SubgraphDef]:
    return [
        replace(model.root.subgraphs[n], nodes=[calling(node, numbers) for node in model.nodes(n)])
        for n in kept
    ]


def _part(
    model: Model,
    graphs: Sequence[SubgraphDef],
    signatures: Sequence[SignatureDef],
    new_buffers: Sequence[BufferDef] = (),
) -> Model:
    """Buffers keep their indices, so that no tensor's table need be written again."""
    root = model.root
    used = {tensor.buffer for graph in graphs for tensor in graph.tensors}
    buffers = [each if n in used else NO_DATA for n, each in enumerate(root.buffers)]
    part = replace(
        root,
        subgraphs=graphs,
        buffers=[*buffers, *new_buffers],
        signatures=signatures,
        metadata=(),
        metadata_buffer=(),
    )
    return edited(model, part, is_part=True)


def calling(node: StoredNode, numbers: Mapping[int, int]) -> OperatorDef:
    """The node, for a model in which the subgraphs have these new numbers."""
    if not node.called_subgraphs:
        return node.operator
    options = dict(node.builtin_options)
    for key in CALLS[node.builtin]:
        old = options[key]
        options[key] = [numbers[n] for n in old] if isinstance(old, list) else numbers[old]
    return with_options(node.operator, node.builtin, options)
