"""A stored model as the table of stock's faults sees it."""

from __future__ import annotations

import functools

from tflite_ext.core.tensor import Array, Quantization
from tflite_ext.hosts import Subgraph
from tflite_ext.hosts.site import Wires
from tflite_ext.model.model import Model, quantization_of
from tflite_ext.model.schema import CUSTOM, TYPE_NAMES


class StoredOperand:
    """A tensor as the file declares it. Most patterns need only its type, so the rest waits."""

    def __init__(self, model: Model, subgraph: int, index: int) -> None:
        self._model, self._place = model, (subgraph, index)
        self._stored = model.root.subgraphs[subgraph].tensors[index]
        self.type_name = TYPE_NAMES[self._stored.type]
        self.shape = self._stored.shape

    @functools.cached_property
    def quantization(self) -> Quantization | None:
        return quantization_of(self._stored)

    @property
    def is_constant(self) -> bool:
        if self.type_name == "int4":  # which NumPy cannot hold
            return bool(self._model.buffer_sizes[self._stored.buffer])
        return self._model.tensor(*self._place).is_constant

    @property
    def data(self) -> Array:
        return self._model.tensor(*self._place).data


def stored_subgraph(model: Model, number: int) -> Subgraph:
    """With the shapes that the file declares."""
    names, is_custom = model.op_names, [code.code == CUSTOM for code in model.root.operator_codes]
    nodes = [
        Wires(names[node.opcode_index], is_custom[node.opcode_index], node.inputs, node.outputs)
        for node in model.root.subgraphs[number].nodes
    ]
    tensor = functools.partial(StoredOperand, model, number)
    return Subgraph(
        nodes,
        tensor,
        functools.cache(lambda index: model.node((number, index)).builtin_options),
        model.root.subgraphs[number].outputs,
        lambda: {each: stored_subgraph(model, each) for each in range(len(model.root.subgraphs))},
    )
