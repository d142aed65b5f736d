"""Mending the one fault of published models that has only one possible meaning."""

from __future__ import annotations

from dataclasses import replace

from tflite_ext.model.model import Model
from tflite_ext.model.schema import ModelDef, TensorDef


def with_quantized_axes_mended(model: Model) -> tuple[ModelDef, int]:
    """Set `quantized_dimension` to 0 on 1-D tensors. Also returns how many needed it."""
    count = 0

    def mended(tensor: TensorDef) -> TensorDef:
        nonlocal count
        stored = tensor.quantization
        if len(tensor.shape) != 1 or stored is None or stored.quantized_dimension == 0:
            return tensor
        if stored.scale is None or not stored.scale.size:
            return tensor
        count += 1
        return replace(tensor, quantization=replace(stored, quantized_dimension=0))

    subgraphs = [
        replace(subgraph, tensors=[mended(tensor) for tensor in subgraph.tensors])
        for subgraph in model.root.subgraphs
    ]
    return replace(model.root, subgraphs=subgraphs), count
