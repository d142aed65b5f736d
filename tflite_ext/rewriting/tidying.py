"""A rewritten model in the form that converters write, which quantisers and other tools rely on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tflite_ext.model.builtin_options import stored_table, with_options
from tflite_ext.model.editor import GraphEditor, ModelEditor
from tflite_ext.model.flow import reached_subgraphs
from tflite_ext.model.model import Model, StoredNode
from tflite_ext.model.parts import calling, renumbered, used_tensors, with_moved_scales
from tflite_ext.model.schema import NamedIndex, OperatorDef


def tidied(model: Model) -> Model:
    """The same model with nothing unused, and an options table on each builtin that has one."""
    editor = ModelEditor(model := _without_emptied_subgraphs(model))
    named: list[set[int]] = [set() for _ in editor.graphs]
    for signature in editor.signatures:
        named[signature.subgraph].update(n.index for n in (*signature.inputs, *signature.outputs))
    moves = []
    for number, graph in enumerate(editor.graphs):
        graph.nodes = list(map(_with_its_table, model.nodes(number)))
        moves.append(_drop_unused(graph, named[number]))
    editor.signatures = [
        replace(
            signature,
            inputs=_moved_names(signature.inputs, moves[signature.subgraph]),
            outputs=_moved_names(signature.outputs, moves[signature.subgraph]),
        )
        for signature in editor.signatures
    ]
    return editor.model()


def emptying_uncalled(edited: Model, original: Model) -> Model:
    """Empty the subgraphs that only the original calls. The others keep their numbers."""
    called = {number for node in original.nodes() for number in node.called_subgraphs}
    starts = set(range(len(original.root.subgraphs))) - called | _entries(original)
    dead = called.difference(*(reached_subgraphs(edited, start) for start in starts))
    editor = ModelEditor(edited)
    for number in dead:
        editor.graphs[number].nodes, editor.graphs[number].outputs = [], []
    return editor.model() if dead else edited


def _entries(model: Model) -> set[int]:
    return {0, *(signature.subgraph for signature in model.root.signatures)}


def _without_emptied_subgraphs(model: Model) -> Model:
    needed = _entries(model).union(*(node.called_subgraphs for node in model.nodes()))
    kept = [n for n, g in enumerate(model.root.subgraphs) if g.nodes or g.outputs or n in needed]
    if len(kept) == len(model.root.subgraphs):
        return model
    editor, numbers = ModelEditor(model), {old: new for new, old in enumerate(kept)}
    for number in kept:
        editor.graphs[number].nodes = [calling(node, numbers) for node in model.nodes(number)]
    editor.graphs = [editor.graphs[number] for number in kept]
    editor.signatures = [replace(s, subgraph=numbers[s.subgraph]) for s in editor.signatures]
    return editor.model()


def _with_its_table(node: StoredNode) -> OperatorDef:
    if node.is_custom or stored_table(node.name, node.operator):
        return node.operator
    return with_options(node.operator, node.name, node.builtin_options)


def _drop_unused(graph: GraphEditor, named: set[int]) -> dict[int, int]:
    """The last tensors fill the gaps, so that all others keep their indices. Returns the moves."""
    used = {*named, *graph.inputs, *graph.outputs, *used_tensors(graph.tensors, graph.nodes)}
    count = len(used)
    gaps = [index for index in range(count) if index not in used]
    moves = dict(zip(sorted(index for index in used if index >= count), gaps, strict=True))
    for old, new in moves.items():
        graph.tensors[new] = graph.tensors[old]
    graph.tensors = [with_moved_scales(tensor, moves) for tensor in graph.tensors[:count]]
    graph.nodes = [renumbered(node, moves) for node in graph.nodes]
    graph.inputs = [moves.get(index, index) for index in graph.inputs]
    graph.outputs = [moves.get(index, index) for index in graph.outputs]
    return moves


def _moved_names(names: Sequence[NamedIndex], moves: Mapping[int, int]) -> list[NamedIndex]:
    return [replace(name, index=moves.get(name.index, name.index)) for name in names]
