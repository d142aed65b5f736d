"""A stored model as the table of stock's faults sees it."""

from __future__ import annotations

import functools

from tflite_ext.core.errors import printable
from tflite_ext.core.tensor import Array, Quantization
from tflite_ext.hosts import Fault, Profile, Site, Subgraph
from tflite_ext.hosts.site import Wires
from tflite_ext.model.model import Model, quantization_of
from tflite_ext.model.schema import CUSTOM, TYPE_NAMES

UPGRADE = "use the latest LiteRT: pip install -U ai-edge-litert"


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
    tensor = functools.cache(functools.partial(StoredOperand, model, number))
    return Subgraph(
        nodes,
        tensor,
        lambda index: model.node((number, index)).builtin_options,
        model.root.subgraphs[number].outputs,
        lambda: {each: stored_subgraph(model, each) for each in range(len(model.root.subgraphs))},
    )


def fatal_fault(site: Site, host: Profile) -> Fault | None:
    """The fault from which no shapes can save this node."""
    for fault in host.faults.get(site.name, ()):
        if fault.is_fatal and fault.occurs(site):
            return fault
    return None


def refusal(model: Model, host: Profile) -> str | None:
    """Why this runtime must not be given the model, continuing a sentence after its name."""
    names = {name for name in model.op_names if any(f.is_fatal for f in host.faults.get(name, ()))}
    for number, subgraph in enumerate(model.root.subgraphs):
        for tensor in () if host.has_block_scales else subgraph.tensors:
            if tensor.quantization and tensor.quantization.block_scales:
                return (
                    f"is newer than {host.name}, which lacks the blockwise quantisation of "
                    f"{TYPE_NAMES[tensor.type]} tensor '{printable(tensor.name)}'; {UPGRADE}"
                )
        if not names:
            continue
        graph = stored_subgraph(model, number)
        for index, node in enumerate(graph.nodes):
            if node.name in names and (fault := fatal_fault(site := graph.site(index), host)):
                label = model.node((number, index))
                return f"would {fault.harm} {host.name}: {label} {fault.message(site)}"
    return None
