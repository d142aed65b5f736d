"""Mending the oddities of a model that have only one possible meaning."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from tflite_ext.model.schema import ModelDef, OperatorDef, SubgraphDef, TensorDef


def count_misplaced_axes(root: ModelDef) -> int:
    """How many 1-D tensors have a `quantized_dimension` other than 0, which stock refuses."""
    return sum(_is_misplaced(tensor) for graph in root.subgraphs for tensor in graph.tensors)


def with_axes_mended(root: ModelDef) -> ModelDef:
    def mended(tensor: TensorDef) -> TensorDef:
        if not (tensor.quantization and _is_misplaced(tensor)):
            return tensor
        return replace(tensor, quantization=replace(tensor.quantization, quantized_dimension=0))

    subgraphs = [replace(g, tensors=list(map(mended, g.tensors))) for g in root.subgraphs]
    return replace(root, subgraphs=subgraphs)


def reuses_a_result(graph: SubgraphDef) -> bool:
    """Whether two nodes write one tensor. A delegate may then run them in the wrong order."""
    return any(not graph.tensors[i].is_variable for i, n in _writes(graph).items() if n > 1)


def with_results_apart(graph: SubgraphDef) -> SubgraphDef:
    """A tensor keeps its last value, and each earlier one gets a tensor of its own."""
    tensors, remaining = list(graph.tensors), _writes(graph)
    nodes: list[OperatorDef] = []
    current: dict[int, int] = {}
    for node in graph.nodes:
        inputs = tuple(current.get(index, index) for index in node.inputs)
        for index in node.outputs:
            remaining[index] -= 1
            current[index] = index
            if remaining[index] and not tensors[index].is_variable:
                current[index] = len(tensors)
                tensors.append(replace(tensors[index], name=f"{tensors[index].name}/{len(nodes)}"))
        nodes.append(replace(node, inputs=inputs, outputs=tuple(current[i] for i in node.outputs)))
    return replace(graph, tensors=tensors, nodes=nodes)


def _writes(graph: SubgraphDef) -> Counter[int]:
    return Counter(index for node in graph.nodes for index in node.outputs)


def _is_misplaced(tensor: TensorDef) -> bool:
    stored = tensor.quantization
    if stored is None or stored.quantized_dimension == 0 or len(tensor.shape) != 1:
        return False
    return stored.scale is not None and stored.scale.size > 0
