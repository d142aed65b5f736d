"""The model that goes with an exported library."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from tflite_ext.core.tensor import Array, Shape
from tflite_ext.exporting.nodes import PlannedNode
from tflite_ext.exporting.portable import Case
from tflite_ext.model.editor import GraphEditor, ModelEditor
from tflite_ext.model.model import Model
from tflite_ext.model.schema import BufferDef

LITERT_ALIGNMENT = 64
"""LiteRT refuses to show a custom op a constant that is aligned to less."""


def with_fixed_shapes(model: Model, runs: Iterable[tuple[Case, Sequence[Array]]]) -> Model:
    """The model, declaring the inputs and outputs of these runs, so that no host has to resize."""
    editor = ModelEditor(model)
    for case, outputs in runs:
        ports = (*case.entry.inputs, *case.entry.outputs)
        for port, array in zip(ports, (*case.inputs, *outputs), strict=True):
            _fix_shape(editor.graphs[case.entry.subgraph], port.index, array.shape)
    stored = model.root.subgraphs
    if all(
        new.tensors == list(old.tensors) for new, old in zip(editor.graphs, stored, strict=True)
    ):
        return model
    return editor.model()


def with_exported_names(model: Model, nodes: Iterable[PlannedNode]) -> bytes:
    """The model's file, in which each node that we replace is a custom op of its own."""
    editor = ModelEditor(model)
    replaced = [planned for planned in nodes if planned.role == "REPLACES"]
    for planned in replaced:
        stored, node = planned.stored, planned.node
        graph = editor.graphs[stored.subgraph]
        inputs = list(filter(None, node.inputs))  # LiteRT would read one that is left out
        options = stored.raw_options if stored.is_custom else None
        graph.add_custom(planned.exported_name, inputs, node.outputs, options)
        graph.nodes[stored.index] = graph.nodes.pop()
        for output in node.outputs:
            _fix_shape(graph, output.index, output.shape)
        for constant in (x for x in inputs if x.is_constant):
            tensor = graph.tensors[constant.index]
            if tensor.buffer < len(model.root.buffers):
                graph.tensors[constant.index] = replace(tensor, buffer=len(editor.buffers))
                editor.buffers.append(BufferDef(np.frombuffer(constant.data.tobytes(), np.uint8)))
    return editor.write(LITERT_ALIGNMENT) if replaced else model.content


def _fix_shape(graph: GraphEditor, index: int, shape: Shape) -> None:
    stored = graph.tensors[index]
    if stored.shape != shape or -1 in stored.shape_signature:
        graph.tensors[index] = replace(stored, shape=shape, shape_signature=(), has_rank=True)
