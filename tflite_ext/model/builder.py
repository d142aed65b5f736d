"""Making a model without TensorFlow."""

from __future__ import annotations

import copy
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from tflite_ext.core.contract import Options
from tflite_ext.core.errors import UsageError
from tflite_ext.core.tensor import Quantization, Tensor
from tflite_ext.model.composites import COMPOSITE
from tflite_ext.model.editor import ModelEditor
from tflite_ext.model.options import encode_options
from tflite_ext.model.schema import NamedIndex, SignatureDef
from tflite_ext.system.files import write_atomically


class ModelBuilder:
    """Builds a small model, node by node.

    >>> builder = ModelBuilder()
    >>> x = builder.input("x", [1, 4])
    >>> builder.output(builder.builtin("ADD", [builder.custom("Abs", [x]), x]), "y")
    >>> builder.build()[4:8]
    b'TFL3'

    A node's output is like its first input, unless `output` gives a `tensor()` or a list of them.
    A dimension of -1 or None is dynamic, and starts as 1. A `dtype` is NumPy's, or the name of a
    type that NumPy lacks: "string", "variant", "resource", "bfloat16" or "int4".
    """

    def __init__(self) -> None:
        self._model = ModelEditor()
        self._graph = self._model.add_graph("main")

    @property
    def index(self) -> int:
        """This subgraph's number, for the options of WHILE and IF."""
        return self._model.graphs.index(self._graph)

    def input(
        self,
        name: str,
        shape: Sequence[int],
        dtype: npt.DTypeLike = np.float32,
        quantization: Quantization | None = None,
    ) -> Tensor:
        """Add an input of the subgraph."""
        tensor = self._graph.tensor(shape, dtype, quantization, name)
        self._graph.inputs.append(tensor.index)
        return tensor

    def tensor(
        self,
        shape: Sequence[int],
        dtype: npt.DTypeLike = np.float32,
        quantization: Quantization | None = None,
    ) -> Tensor:
        """A tensor for a node to write."""
        return self._graph.tensor(shape, dtype, quantization)

    def constant(self, values: npt.ArrayLike, quantization: Quantization | None = None) -> Tensor:
        """Add a constant. An array keeps its type, and Python numbers become float32 or int32."""
        return self._graph.constant(values, quantization)

    def custom(
        self,
        name: str,
        inputs: Sequence[Tensor | None],
        output: Tensor | Sequence[Tensor] | None = None,
        *,
        options: Options | bytes | None = None,
        version: int = 1,
    ) -> Any:
        """Add a custom node and return its output. A mapping is stored as a flexbuffer."""
        outputs = self._graph.outputs_or_default(inputs, output)
        self._graph.add_custom(name, inputs, outputs, options, version)
        return outputs[0] if output is None else output

    def builtin(
        self,
        name: str,
        inputs: Sequence[Tensor | None],
        output: Tensor | Sequence[Tensor] | None = None,
        *,
        options: Options | None = None,
        version: int | None = None,
    ) -> Any:
        """Add a builtin node and return its output. Names are the schema's: CONV_2D, stride_w."""
        outputs = self._graph.outputs_or_default(inputs, output)
        self._graph.add_builtin(name, inputs, outputs, options, version)
        return outputs[0] if output is None else output

    def composite(
        self,
        name: str,
        inputs: Sequence[Tensor | None],
        decomposition: ModelBuilder,
        output: Tensor | Sequence[Tensor] | None = None,
        *,
        options: Options | None = None,
    ) -> Any:
        """Add a composite and return its output.

        `decomposition` is a `subgraph()` that computes it, and `options` are its attributes.
        """
        if not isinstance(decomposition, ModelBuilder) or decomposition._model is not self._model:
            raise UsageError("a composite's decomposition must be a subgraph() of the same builder")
        stored = {
            "name": name,
            "decomposition_subgraph_index": decomposition.index,
            "composite_attributes": encode_options(options or {}),
        }
        return self.builtin(COMPOSITE, inputs, output, options=stored)

    def output(self, tensor: Tensor, name: str | None = None) -> None:
        """Make a tensor an output of the subgraph."""
        self._graph.require_own(tensor)
        if name is not None:
            tensor.name = self._graph.tensors[tensor.index].name = name
        self._graph.outputs.append(tensor.index)

    def subgraph(self, name: str = "") -> ModelBuilder:
        """A builder for a further subgraph of the same model."""
        builder = copy.copy(self)
        builder._graph = self._model.add_graph(name)
        return builder

    def signature(self, key: str) -> None:
        """Publish this subgraph's inputs and outputs so far, by their names, as a signature."""
        inputs, outputs = (
            [NamedIndex(self._graph.tensors[index].name, index) for index in indices]
            for indices in (self._graph.inputs, self._graph.outputs)
        )
        self._model.signatures.append(SignatureDef(inputs, outputs, key, subgraph=self.index))

    def build(self) -> bytes:
        """The content of the .tflite file."""
        return self._model.write()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the .tflite file."""
        with write_atomically(path) as file:
            file.write(self.build())
