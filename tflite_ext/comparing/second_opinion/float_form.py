"""Nodes computed with none of the code that stock's builtin kernel sets share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.comparing.criteria import real_values, stored_values
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.model.editor import ModelEditor
from tflite_ext.model.entry import Entry
from tflite_ext.model.model import StoredNode
from tflite_ext.model.schema import DTYPES, TYPE_NAMES
from tflite_ext.ops.base import is_quantized

MOST_WEIGHTS = 2**24


def operands(node: StoredNode) -> list[Tensor]:
    indices = (*node.operator.inputs, *node.operator.outputs)
    return [node.model.tensor(node.subgraph, index) for index in indices if index >= 0]


def is_plain(node: StoredNode) -> bool:
    """Whether all its tensors are arrays that NumPy can read and dequantise."""
    tensors = [node.graph.tensors[x.index] for x in operands(node)]
    return all(
        x.type in DTYPES and not x.sparsity and not (x.quantization and x.quantization.details)
        for x in tensors
    )


def has_float_form(node: StoredNode) -> bool:
    """Whether it is quantised, in a way that we can undo."""
    quantized = [x for x in operands(node) if is_quantized(x)]
    is_small = all(x.size <= MOST_WEIGHTS for x in quantized if x.is_constant)
    return is_plain(node) and is_small and bool(quantized) and not node.called_subgraphs


class InFloat(Session):
    """Runs an entry's nodes on real values. It takes and gives the entry's own types."""

    def __init__(self, entry: Entry, setup: Setup) -> None:
        self._ports = entry.inputs, entry.outputs
        super().__init__(Entry.of(_in_float(entry).model()), setup)

    def run(self, inputs: Sequence[Array], around: object = None) -> list[Array]:
        results = super().run(list(map(real_values, self._ports[0], inputs)))
        return list(map(stored_values, self._ports[1], results))


class MatrixProducts(Session):
    """Runs an entry of BATCH_MATMUL nodes on NumPy, with no interpreter."""

    def __init__(self, entry: Entry, setup: Setup) -> None:
        self.entry = entry

    def run(self, inputs: Sequence[Array], around: object = None) -> list[Array]:
        values = {port.index: x for port, x in zip(self.entry.inputs, inputs, strict=True)}
        for node in self.entry.model.nodes(0):
            *factors, y = operands(node)
            real = [real_values(x, x.data if x.is_constant else values[x.index]) for x in factors]
            options = node.builtin_options
            a, b = (
                x.swapaxes(-1, -2) if options[adjoint] else x
                for x, adjoint in zip(real, ("adj_x", "adj_y"), strict=True)
            )
            with np.errstate(all="ignore"):
                values[y.index] = stored_values(y, a @ b)
        return [values[y.index] for y in self.entry.outputs]


def _in_float(entry: Entry) -> ModelEditor:
    model, editor = entry.model, ModelEditor(entry.model)
    graph = editor.graphs[0]
    graph.nodes = []
    for node in model.nodes(0):
        if node.name in ("QUANTIZE", "DEQUANTIZE"):
            x, y = operands(node)
            graph.add_builtin("CAST", [x], [y])
        elif node.name == "FULLY_CONNECTED":  # whose options can name the type of its bias
            inputs = [model.tensor(0, i) if i >= 0 else None for i in node.operator.inputs]
            options = {k: v for k, v in node.builtin_options.items() if "quantiz" not in k}
            graph.add_builtin(node.name, inputs, operands(node)[-1:], options, node.code.version)
        else:
            graph.nodes.append(node.operator)
    for index, stored in enumerate(list(graph.tensors)):
        x = model.tensor(0, index)
        is_bias = x.is_constant and x.dtype.kind == "i" and x.dtype.itemsize > 2
        if x.quantization and (is_quantized(x) or is_bias):
            buffer = 0
            if x.is_constant:
                graph.constant(np.asarray(x.quantization.dequantize(x.data), np.float32))
                buffer = graph.tensors.pop().buffer
            kind = TYPE_NAMES.index("float32")
            graph.tensors[index] = replace(stored, type=kind, quantization=None, buffer=buffer)
    return editor
