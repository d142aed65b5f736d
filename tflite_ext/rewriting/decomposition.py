"""A composite's twin, which is a copy of its decomposition."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from tflite_ext.core.tensor import Tensor
from tflite_ext.hosts import Profile
from tflite_ext.model.editor import GraphEditor, ModelEditor
from tflite_ext.model.model import Model, NodeKey, StoredNode
from tflite_ext.model.parts import renumbered, with_moved_scales


def lacked_by(host: Profile, model: Model) -> list[NodeKey]:
    """The model's composites, if the host has none."""
    nodes = () if host.has_composites else model.nodes()
    return [node.key for node in nodes if node.decomposition is not None]


def inline(composite: StoredNode, editor: ModelEditor) -> None:
    """Add the decomposition's nodes to the composite's subgraph, on the composite's tensors."""
    graph, body = editor.graphs[composite.subgraph], editor.graphs[composite.called_subgraphs[0]]
    moves = dict(zip(body.inputs, composite.operator.inputs, strict=True))
    written = {index for node in body.nodes for index in node.outputs}
    results = list(zip(body.outputs, composite.operator.outputs, strict=True))
    moves |= {result: output for result, output in results if result in written}
    inner = [index for index in range(len(body.tensors)) if index not in moves]
    moves |= {old: new for new, old in enumerate(inner, len(graph.tensors))}
    # Quantisers need names that are unique in the whole model.
    prefix = f"{composite.name}_{composite.subgraph}_{composite.index}"
    for index in inner:
        tensor = with_moved_scales(body.tensors[index], moves)
        graph.tensors.append(replace(tensor, name=f"{prefix}/{index}"))
    graph.nodes += [renumbered(node, moves) for node in body.nodes]
    for result, output in results:
        if moves[result] != output:  # an input, a constant, or a result that is returned twice
            _copy(graph, moves[result], composite.model.tensor(composite.subgraph, output))


def _copy(graph: GraphEditor, source: int, output: Tensor) -> None:
    """TFLite has no builtin that only copies. This one holds at any shape."""
    x, shape = Tensor((), output.type_name, index=source), graph.tensor([output.ndim], np.int32)
    graph.add_builtin("SHAPE", [x], [shape], {"out_type": "int32"})
    graph.add_builtin("RESHAPE", [x, shape], [output])
