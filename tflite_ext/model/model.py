"""A checked model, and questions about it."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from tflite_ext.contract import Node, Options, node_label
from tflite_ext.hosts import Profile
from tflite_ext.model.builtins import builtin_name, pool_options
from tflite_ext.model.options import decode_options
from tflite_ext.model.schema import (
    CUSTOM,
    DTYPES,
    PADDINGS,
    TYPE_NAMES,
    BufferDef,
    ModelDef,
    OperatorCode,
    OperatorDef,
    Pool2DOptions,
    SubgraphDef,
    TensorDef,
)
from tflite_ext.ops.registry import op_name_of
from tflite_ext.tensor import Array, Quantization, Tensor

NodeKey = tuple[int, int]
"""A subgraph's index, and a node's index within it."""


@dataclass(frozen=True, eq=False)
class Model:
    """`label` names the model in messages."""

    content: bytes
    root: ModelDef
    label: str

    def nodes(self, subgraph: int | None = None) -> Iterator[StoredNode]:
        """The nodes of one subgraph, or of all."""
        for number in range(len(self.root.subgraphs)) if subgraph is None else [subgraph]:
            for index in range(len(self.root.subgraphs[number].nodes)):
                yield StoredNode(self, number, index)

    def node(self, key: NodeKey) -> StoredNode:
        return StoredNode(self, *key)

    @functools.cached_property
    def is_stateful(self) -> bool:
        """Whether one run can change the next."""
        tensors = (tensor for graph in self.root.subgraphs for tensor in graph.tensors)
        return any(t.is_variable or TYPE_NAMES[t.type] == "resource" for t in tensors)

    def buffer_bytes(self, buffer: BufferDef) -> Array:
        if buffer.offset > 1:
            return np.frombuffer(self.content, np.uint8, buffer.size, buffer.offset)
        return np.empty(0, np.uint8) if buffer.data is None else buffer.data

    def is_constant(self, tensor: TensorDef) -> bool:
        stored = tensor.buffer and self.buffer_bytes(self.root.buffers[tensor.buffer]).size
        return bool(stored or tensor.external_buffer)

    def tensor(self, subgraph: int, index: int) -> Tensor:
        """A tensor as the file declares it."""
        stored = self.root.subgraphs[subgraph].tensors[index]
        constant = None
        if self.is_constant(stored) and stored.type in DTYPES and not stored.sparsity:
            dtype = DTYPES[stored.type]
            data = self.buffer_bytes(self.root.buffers[stored.buffer])
            size = int(np.prod(stored.shape)) * dtype.itemsize
            constant = data[:size].view(dtype).reshape(stored.shape) if data.size else None
        tensor = Tensor(
            stored.shape,
            TYPE_NAMES[stored.type],
            quantization_of(stored),
            name=stored.name,
            constant=constant,
            index=index,
        )
        if len(stored.shape_signature) == tensor.ndim:
            tensor.shape_signature = stored.shape_signature
        return tensor


def tensor_readers(inputs_by_node: Iterable[Iterable[int]]) -> dict[int, list[int]]:
    """For each tensor of a subgraph, the nodes that read it. Any other tensor has none."""
    readers = defaultdict(list)
    for node, inputs in enumerate(inputs_by_node):
        for index in inputs:
            readers[index].append(node)
    return readers


def quantization_of(tensor: TensorDef) -> Quantization | None:
    stored = tensor.quantization
    if stored is None or stored.scale is None or not stored.scale.size:
        return None
    assert stored.zero_point is not None
    return Quantization.stored(stored.scale, stored.zero_point, stored.quantized_dimension)


@dataclass(frozen=True, eq=False)
class StoredNode:
    """One node as the file has it."""

    model: Model
    subgraph: int
    index: int

    @property
    def key(self) -> NodeKey:
        return self.subgraph, self.index

    @property
    def graph(self) -> SubgraphDef:
        return self.model.root.subgraphs[self.subgraph]

    @property
    def operator(self) -> OperatorDef:
        return self.graph.nodes[self.index]

    @property
    def code(self) -> OperatorCode:
        return self.model.root.operator_codes[self.operator.opcode_index]

    @property
    def is_custom(self) -> bool:
        return self.code.code == CUSTOM

    @property
    def name(self) -> str:
        """The custom name, or the schema's name of a builtin."""
        return self.code.custom_code if self.is_custom else builtin_name(self.code.code)

    @property
    def raw_options(self) -> bytes:
        operator = self.operator
        if (start := operator.large_custom_options_offset) > 1:
            return self.model.content[start : start + operator.large_custom_options_size]
        return b"" if operator.custom_options is None else operator.custom_options.tobytes()

    def options(self) -> Options:
        pool = self.operator.builtin_options
        if self.is_custom or not isinstance(pool, Pool2DOptions):
            return decode_options(self.raw_options) if self.is_custom else {}
        return pool_options(
            PADDINGS[pool.padding] if pool.padding < len(PADDINGS) else str(pool.padding),
            pool.stride_w,
            pool.stride_h,
            pool.filter_width,
            pool.filter_height,
            pool.fused_activation_function,
        )

    def described(self, host: Profile) -> Node:
        """The node as an op sees it, with the shapes that the file declares."""
        tensor = functools.partial(self.model.tensor, self.subgraph)
        return Node(
            self.name if self.is_custom else op_name_of(self.name),
            [tensor(index) if index >= 0 else None for index in self.operator.inputs],
            [tensor(index) for index in self.operator.outputs],
            self.options,
            raw_options=self.raw_options,
            version=self.code.version,
            index=self.index,
            subgraph=self.subgraph,
            host=host,
        )

    def __str__(self) -> str:
        return node_label(self.name, self.index, self.subgraph)
