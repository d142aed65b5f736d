"""Mending the one fault of published models that has only one possible meaning."""

from __future__ import annotations

from dataclasses import replace

from tflite_ext.model.schema import ModelDef, TensorDef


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


def _is_misplaced(tensor: TensorDef) -> bool:
    stored = tensor.quantization
    if stored is None or stored.quantized_dimension == 0 or len(tensor.shape) != 1:
        return False
    return stored.scale is not None and stored.scale.size > 0
