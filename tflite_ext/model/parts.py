"""A part of a model, as a model of its own, so that work on it does not pay for the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tflite_ext.model.builtin_options import CALLS, with_options
from tflite_ext.model.entry import Entry
from tflite_ext.model.flow import reached_subgraphs
from tflite_ext.model.load import edited
from tflite_ext.model.model import Model, StoredNode
from tflite_ext.model.schema import BufferDef, OperatorDef, TensorDef


def subgraphs_of(entry: Entry) -> list[int]:
    """The subgraphs that a run of the entry can reach, its own first."""
    called = reached_subgraphs(entry.model, entry.subgraph) - {entry.subgraph}
    return [entry.subgraph, *sorted(called)]


def entry_alone(entry: Entry) -> Entry:
    """The same way into a model that holds nothing else."""
    return replace(entry, model=part_of(entry.model, subgraphs_of(entry)), subgraph=0)


def part_of(model: Model, subgraphs: Sequence[int]) -> Model:
    """Only these subgraphs, numbered in this order. They must include all that they call."""
    root = model.root
    numbers = {old: new for new, old in enumerate(subgraphs)}
    buffers = {0: 0}

    def kept(tensor: TensorDef) -> TensorDef:
        old = tensor.buffer if model.is_constant(tensor) else 0
        return replace(tensor, buffer=buffers.setdefault(old, len(buffers)))

    graphs = [
        replace(
            root.subgraphs[number],
            tensors=list(map(kept, root.subgraphs[number].tensors)),
            nodes=[calling(node, numbers) for node in model.nodes(number)],
        )
        for number in subgraphs
    ]
    part = replace(
        root,
        subgraphs=graphs,
        buffers=[root.buffers[old] if old else BufferDef() for old in buffers],
        signatures=[
            replace(signature, subgraph=numbers[signature.subgraph])
            for signature in root.signatures
            if signature.subgraph in numbers
        ],
        metadata=(),
        metadata_buffer=(),
    )
    return edited(model, part)


def calling(node: StoredNode, numbers: Mapping[int, int]) -> OperatorDef:
    """The node, for a model in which the subgraphs have these new numbers."""
    if not node.called_subgraphs:
        return node.operator
    options = dict(node.builtin_options)
    for key in CALLS[node.builtin]:
        old = options[key]
        options[key] = [numbers[n] for n in old] if isinstance(old, list) else numbers[old]
    return with_options(node.operator, node.builtin, options)
