"""The checksums by which an exported library knows its model. plugin/matching.c mirrors them."""

from __future__ import annotations

import zlib

import numpy as np

from tflite_ext.core.tensor import Tensor
from tflite_ext.model.schema import SubgraphDef


def wiring_crc(graph: SubgraphDef) -> int:
    """Of the tensors that each node reads and writes, which renaming a node leaves as they are."""
    lists = (indices for node in graph.nodes for indices in (node.inputs, node.outputs))
    words = [word for indices in lists for word in (*(i for i in indices if i >= 0), -1)]
    return zlib.crc32(np.array(words, np.int32).tobytes())


def shapes_crc(graph: SubgraphDef) -> int:
    """Of the declared shapes of what each node reads, to tell subgraphs that are wired alike."""
    read = (graph.tensors[index] for node in graph.nodes for index in node.inputs if index >= 0)
    words = [word for tensor in read for word in (*tensor.shape, -1)]
    return zlib.crc32(np.array(words, np.int32).tobytes())


def quantization_crc(tensor: Tensor) -> int:
    if (quantization := tensor.quantization) is None:
        return 0
    scale_bits = np.array(quantization.scales, np.float32).view(np.int32)
    pairs = np.stack([scale_bits, np.array(quantization.zero_points)], axis=1)
    return zlib.crc32(np.append(pairs, quantization.axis).astype(np.int32).tobytes())


def content_crc(tensor: Tensor) -> int:
    return zlib.crc32(tensor.data.tobytes()) if tensor.is_constant else 0
