"""A checked model, and questions about it."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tflite_ext.core.contract import Node, Options, node_label
from tflite_ext.core.errors import ModelError, printable
from tflite_ext.core.flatbuffer import EditReader, Reader, release_pages
from tflite_ext.core.tensor import Array, Quantization, Tensor
from tflite_ext.core.text import unpack_text
from tflite_ext.hosts import Profile
from tflite_ext.model.builtin_options import builtin_options, called_subgraphs, op_options
from tflite_ext.model.builtins import builtin_name
from tflite_ext.model.composites import NamedOp, named_op
from tflite_ext.model.file import ModelFile
from tflite_ext.model.options import decode_options
from tflite_ext.model.schema import (
    CUSTOM,
    DTYPES,
    TYPE_NAMES,
    BufferDef,
    ModelDef,
    OperatorCode,
    OperatorDef,
    SubgraphDef,
    TensorDef,
)
from tflite_ext.ops.registry import op_name_of

NodeKey = tuple[int, int]
"""A subgraph's index, and a node's index within it."""
WORTH_DETACHING = 2**21
"""Fewer unused bytes than this are quicker to copy than the tables are to write again."""


@dataclass(frozen=True, eq=False)
class Model:
    """A model that has been read and checked. `label` names it in messages.

    An edit holds only its changed tables, the `front`, and shares the `file` of its original.
    `is_part` says that it needs little of that file.
    """

    file: ModelFile
    root: ModelDef
    label: str
    front: bytes = b""
    is_part: bool = False
    _shared_with: Model | None = None  # kept alive, so that further loads find it too

    @classmethod
    def read(cls, file: ModelFile, label: str, front: bytes = b"", is_part: bool = False) -> Model:
        """Not yet checked."""
        reader = EditReader(front, file.data) if front else Reader(file.data)
        return cls(file, reader.root(ModelDef), label, front, is_part)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model.read, (self.file, self.label, self.front, self.is_part)

    @property
    def content(self) -> bytes:
        """The model in one piece. That is a copy, unless it was read whole and not changed."""
        self.file.require_unchanged()
        content = self._joined() if self.front else bytes(self.file.data)
        release_pages(self.file.data)
        return content

    def for_stock(self) -> dict[str, Any]:
        """The argument that gives a stock interpreter this model with the least copying."""
        path = self.file.path
        if path and not self.front and path.isascii():  # stock's paths are narrow on Windows
            self.file.require_unchanged()
            return {"model_path": path}
        return {"model_content": self.content}

    def hollow(self) -> Model:
        """For an interpreter that will not run: it finds zeros in place of the large weights."""
        tensors = (tensor for graph in self.root.subgraphs for tensor in graph.tensors)
        large = {t.buffer for t in tensors if self.buffer_sizes[t.buffer] > 2**16}
        weights = [self.buffer_bytes(self.root.buffers[index]) for index in large]
        return self if self.front else replace(self, file=self.file.without(weights))

    def detached(self) -> bytes:
        """The model in one piece, with nothing of the original that it does not use."""
        from tflite_ext.model.write import write_detached, write_model

        try:
            return write_detached(self._without_offsets())
        except ModelError:  # fields that we do not know can only stay where they are
            return write_model(self.root, self.file.data)

    def _joined(self) -> bytes:
        from tflite_ext.model.write import has_offsets, write_model

        if self.is_part and len(self.file) - sum(self.buffer_sizes) > WORTH_DETACHING:
            return self.detached()
        if has_offsets(self.root):
            return write_model(self.root, self.file.data)
        return b"".join([self.front, self.file.data])

    def _without_offsets(self) -> ModelDef:
        def inline(node: StoredNode) -> OperatorDef:
            if node.operator.large_custom_options_offset <= 1:
                return node.operator
            options = np.frombuffer(node.raw_options, np.uint8)
            return replace(node.operator, custom_options=options, large_custom_options_offset=0)

        graphs = self.root.subgraphs
        return replace(
            self.root,
            buffers=[
                BufferDef(self.buffer_bytes(b)) if b.offset > 1 else b for b in self.root.buffers
            ],
            subgraphs=[
                replace(g, nodes=[*map(inline, self.nodes(n))]) for n, g in enumerate(graphs)
            ],
        )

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

    @functools.cached_property
    def op_names(self) -> list[str]:
        """For each of the file's op codes, the custom name or the schema's name of the builtin."""
        return [
            code.custom_code if code.code == CUSTOM else builtin_name(code.code)
            for code in self.root.operator_codes
        ]

    @functools.cached_property
    def buffer_sizes(self) -> list[int]:
        """The bytes in each buffer. Buffer 0 stands for no data, whatever it holds."""
        sizes = [
            buffer.size if buffer.offset > 1 else 0 if buffer.data is None else len(buffer.data)
            for buffer in self.root.buffers
        ]
        return [0, *sizes[1:]]

    def buffer_bytes(self, buffer: BufferDef) -> Array:
        if buffer.offset > 1:
            return np.frombuffer(self.file.data, np.uint8, buffer.size, buffer.offset)
        return np.empty(0, np.uint8) if buffer.data is None else buffer.data

    def is_constant(self, tensor: TensorDef) -> bool:
        return bool(self.buffer_sizes[tensor.buffer] or tensor.external_buffer)

    def tensor(self, subgraph: int, index: int) -> Tensor:
        """A tensor as the file declares it."""
        stored = self.root.subgraphs[subgraph].tensors[index]
        tensor = Tensor(
            stored.shape,
            TYPE_NAMES[stored.type],
            quantization_of(stored),
            name=stored.name,
            constant=self._constant(stored),
            index=index,
        )
        if len(stored.shape_signature) == tensor.ndim:
            tensor.shape_signature = stored.shape_signature
        return tensor

    def _constant(self, stored: TensorDef) -> Array | None:
        if stored.sparsity or not self.buffer_sizes[stored.buffer]:
            return None
        data = self.buffer_bytes(self.root.buffers[stored.buffer])
        if stored.type in DTYPES:
            values = np.frombuffer(data, DTYPES[stored.type], math.prod(stored.shape))
            return values.reshape(stored.shape)
        if TYPE_NAMES[stored.type] != "string":
            return None
        try:
            return unpack_text(data.tobytes(), stored.shape)
        except ValueError as error:
            name = printable(stored.name)
            raise ModelError(f"{self.label} is damaged: tensor '{name}' {error}") from None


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
    return Quantization.stored(
        stored.scale.tolist(), stored.zero_point.tolist(), stored.quantized_dimension
    )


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
    def builtin(self) -> str:
        """The schema's name of the node's op, which is CUSTOM for a plain custom node."""
        is_custom = self.code.code == CUSTOM
        return "CUSTOM" if is_custom else self.model.op_names[self.operator.opcode_index]

    @property
    def named(self) -> NamedOp | None:
        """The op that a composite or a custom call stands for."""
        operator = self.operator
        return named_op(self.builtin, operator) if operator.builtin_options_2 else None

    @property
    def is_custom(self) -> bool:
        """Whether its op has a name of its own. That holds for a composite too."""
        return self.code.code == CUSTOM or self.named is not None

    @property
    def name(self) -> str:
        """The op's own name, or the schema's name of a builtin."""
        named = self.named
        return named.name if named else self.model.op_names[self.operator.opcode_index]

    @property
    def version(self) -> int:
        return (self.named or self.code).version

    @property
    def decomposition(self) -> int | None:
        """The subgraph that computes this node, if it is a composite."""
        named = self.named
        return named.decomposition if named else None

    @property
    def raw_options(self) -> bytes:
        if named := self.named:
            return named.raw_options
        operator = self.operator
        if (start := operator.large_custom_options_offset) > 1:
            return self.model.file.data[start : start + operator.large_custom_options_size]
        return b"" if operator.custom_options is None else operator.custom_options.tobytes()

    @property
    def builtin_options(self) -> Options:
        """A builtin's options in the schema's terms, which `ModelBuilder.builtin` takes."""
        return builtin_options(self.builtin, self.operator)

    def options(self) -> Options:
        """The options as an op reads them."""
        if self.is_custom:
            return decode_options(self.raw_options)
        return op_options(self.name, self.operator)

    @property
    def called_subgraphs(self) -> tuple[int, ...]:
        """The subgraphs that this node runs, such as the branches of an IF."""
        return called_subgraphs(self.builtin, self.operator)

    def described(self, host: Profile) -> Node:
        """The node as an op sees it, with the shapes that the file declares."""
        tensor = functools.partial(self.model.tensor, self.subgraph)
        return Node(
            self.name if self.is_custom else op_name_of(self.name),
            [tensor(index) if index >= 0 else None for index in self.operator.inputs],
            [tensor(index) for index in self.operator.outputs],
            self.options,
            raw_options=self.raw_options,
            version=self.version,
            index=self.index,
            subgraph=self.subgraph,
            host=host,
        )

    def __str__(self) -> str:
        return node_label(self.name, self.index, self.subgraph)
