"""Adding tensors and nodes to a model, whether it is new or was read from a file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import numpy.typing as npt

from tflite_ext.core.contract import Options
from tflite_ext.core.errors import UsageError
from tflite_ext.core.tensor import Array, Quantization, Shape, Tensor
from tflite_ext.core.text import as_text, pack_text
from tflite_ext.model import builtins
from tflite_ext.model.builtin_options import with_options
from tflite_ext.model.load import edited, load_model
from tflite_ext.model.model import Model
from tflite_ext.model.options import encode_options
from tflite_ext.model.schema import (
    CUSTOM,
    SCHEMA_VERSION,
    TYPE_NAMES,
    BufferDef,
    ModelDef,
    OperatorCode,
    OperatorDef,
    QuantizationDef,
    SubgraphDef,
    TensorDef,
)
from tflite_ext.model.write import DATA_ALIGNMENT, write_model


class ModelEditor:
    """A model being built or changed. The `original` is left as it is; `write` gives the file."""

    def __init__(self, original: Model | None = None) -> None:
        self._original = original
        self._root = original.root if original else ModelDef(version=SCHEMA_VERSION)
        self.buffers = list(self._root.buffers) or [BufferDef()]
        self.signatures = list(self._root.signatures)
        self.graphs = [GraphEditor(self, subgraph) for subgraph in self._root.subgraphs]
        self._codes = list(self._root.operator_codes)
        self._code_indices = {
            (code.code, code.custom_code, code.version): index
            for index, code in enumerate(self._codes)
        }

    def add_graph(self, name: str) -> GraphEditor:
        self.graphs.append(GraphEditor(self, SubgraphDef(name=name)))
        return self.graphs[-1]

    def code_index(self, code: int, custom_name: str, version: int) -> int:
        index = self._code_indices.setdefault((code, custom_name, version), len(self._codes))
        if index == len(self._codes):
            self._codes.append(OperatorCode(min(code, 127), custom_name, version, code))
        return index

    def model(self, label: str | None = None) -> Model:
        """The result as a checked model, which shares the original's bytes."""
        if self._original is None:
            return load_model(self.write(), label=label or "the model")
        return edited(self._original, self._finished(), label)

    def write(self, alignment: int = DATA_ALIGNMENT) -> bytes:
        original = self._original.file.data if self._original else b""
        return write_model(self._finished(), original, alignment)

    def _finished(self) -> ModelDef:
        return replace(
            self._root,
            operator_codes=self._codes,
            subgraphs=[graph.finished() for graph in self.graphs],
            buffers=self.buffers,
            signatures=self.signatures,
        )


class GraphEditor:
    """One subgraph being built or changed. Tensors are known by their `index`."""

    def __init__(self, model: ModelEditor, subgraph: SubgraphDef) -> None:
        self._model = model
        self._subgraph = subgraph
        self.tensors = list(subgraph.tensors)
        self.nodes = list(subgraph.nodes)
        self.inputs = list(subgraph.inputs)
        self.outputs = list(subgraph.outputs)

    def finished(self) -> SubgraphDef:
        return replace(
            self._subgraph,
            tensors=self.tensors,
            nodes=self.nodes,
            inputs=tuple(self.inputs),
            outputs=tuple(self.outputs),
        )

    def tensor(
        self,
        shape: Sequence[int],
        dtype: npt.DTypeLike = np.float32,
        quantization: Quantization | None = None,
        name: str | None = None,
    ) -> Tensor:
        type_name = Tensor((), dtype).type_name
        if type_name not in TYPE_NAMES:
            raise UsageError(f"TFLite has no tensors of type {type_name}")
        index = len(self.tensors)
        signature = tuple(-1 if size is None else int(size) for size in shape)
        tensor = Tensor(
            [1 if size == -1 else size for size in signature],
            type_name,
            quantization,
            name=f"tensor_{index}" if name is None else name,
            index=index,
        )
        tensor.shape_signature, tensor._graph = signature, self
        self.tensors.append(
            TensorDef(
                shape=tensor.shape,
                type=TYPE_NAMES.index(type_name),
                name=tensor.name,
                quantization=_stored_quantization(quantization),
                shape_signature=signature if -1 in signature else (),
                has_rank=True,
            )
        )
        return tensor

    def constant(
        self,
        values: npt.ArrayLike,
        quantization: Quantization | None = None,
        name: str | None = None,
    ) -> Tensor:
        data, stored = _constant_data(values)
        tensor = self.tensor(data.shape, data.dtype, quantization, name)
        self.tensors[-1].buffer = len(self._model.buffers)
        self._model.buffers.append(BufferDef(np.frombuffer(stored, np.uint8)))
        tensor.is_constant, tensor._data = True, data
        return tensor

    def declare_shape(self, index: int, shape: Shape) -> None:
        """Some stock kernels trust an output's declared shape, where a custom op sets its own."""
        stored = self.tensors[index]
        if stored.shape != shape:
            signature = [
                -1 if old == -1 else new
                for old, new in zip(stored.shape_signature, shape, strict=False)
            ]
            kept = tuple(signature) if len(stored.shape_signature) == len(shape) else ()
            self.tensors[index] = replace(stored, shape=shape, shape_signature=kept)

    def add_builtin(
        self,
        name: str,
        inputs: Sequence[Tensor | None],
        outputs: Sequence[Tensor],
        options: Options | None = None,
        version: int | None = None,
    ) -> None:
        version = version or builtins.default_version(name, inputs[0] if inputs else None)
        node = self._node(builtins.builtin_code(name), "", version, inputs, outputs)
        self.nodes.append(with_options(node, name, options or {}))

    def add_custom(
        self,
        name: str,
        inputs: Sequence[Tensor | None],
        outputs: Sequence[Tensor],
        options: Options | bytes | None = None,
        version: int = 1,
    ) -> None:
        node = self._node(CUSTOM, name, version, inputs, outputs)
        if options:
            raw = options if isinstance(options, bytes | bytearray) else encode_options(options)
            node.custom_options = np.frombuffer(raw, np.uint8)
        self.nodes.append(node)

    def outputs_or_default(
        self, inputs: Sequence[Tensor | None], output: Tensor | Sequence[Tensor] | None
    ) -> Sequence[Tensor]:
        if isinstance(inputs, Tensor):
            raise UsageError("a node's inputs must be a list, such as [x]")
        if output is not None:
            return [output] if isinstance(output, Tensor) else output
        if not inputs or inputs[0] is None:
            raise UsageError("a node with no first input needs its output given")
        first = inputs[0]
        self.require_own(first)
        shape = first.shape_signature if first.shape == first.declared_shape else first.shape
        return [self.tensor(shape, first.type_name, first.quantization)]

    def require_own(self, tensor: Tensor) -> None:
        if not isinstance(tensor, Tensor) or tensor.index < 0:
            raise UsageError(f"{tensor!r} is no tensor of the model; use constant() for data")
        if tensor._graph not in (None, self):
            raise UsageError(f"tensor {tensor.name!r} belongs to another subgraph or model")

    def _node(
        self,
        code: int,
        custom_name: str,
        version: int,
        inputs: Sequence[Tensor | None],
        outputs: Sequence[Tensor],
    ) -> OperatorDef:
        for tensor in (*inputs, *outputs):
            if tensor is not None:
                self.require_own(tensor)
        return OperatorDef(
            opcode_index=self._model.code_index(code, custom_name, version),
            inputs=tuple(-1 if tensor is None else tensor.index for tensor in inputs),
            outputs=tuple(tensor.index for tensor in outputs),
        )


def _constant_data(values: npt.ArrayLike) -> tuple[Array, bytes]:
    """A constant's values, and the bytes that hold them in a model."""
    is_array = isinstance(values, np.ndarray | np.generic)
    items = np.asarray(values) if is_array else np.asarray(values, object)
    is_text = isinstance(items.flat[0], str | bytes) if items.size else is_array
    if is_text and items.dtype.kind in "OSU":
        try:
            text = as_text(values)
            return text, pack_text(text)
        except (TypeError, ValueError) as error:
            raise UsageError(f"a constant is numbers or text: {error}") from None
    data = np.array(values)
    if data.dtype.name in ("int4", "uint4", "int2") or data.dtype.kind in "OSU":
        raise UsageError(f"a constant is numbers or text in whole bytes, not {data.dtype.name}")
    if not is_array:
        data = np.array(values, {"f": np.float32, "i": np.int32}.get(data.dtype.kind, data.dtype))
    data = data.astype(data.dtype.newbyteorder("="))
    return data, data.tobytes()


def _stored_quantization(quantization: Quantization | None) -> QuantizationDef | None:
    if quantization is None:
        return None
    return QuantizationDef(
        scale=np.array(quantization.scales),
        zero_point=np.array(quantization.zero_points),
        quantized_dimension=quantization.axis,
    )
