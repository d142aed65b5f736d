"""What must hold in a model for a runtime to load it safely.

Each message continues a sentence that starts with the model's name.
"""

from __future__ import annotations

import graphlib
import math
from collections.abc import Iterable, Sequence

from tflite_ext.errors import ModelError, printable
from tflite_ext.limits import MAX_RANK, shape_problem
from tflite_ext.model.fatal import fatal_problem
from tflite_ext.model.model import Model, StoredNode
from tflite_ext.model.schema import (
    CUSTOM,
    DTYPES,
    SCHEMA_VERSION,
    TYPE_NAMES,
    CalledSubgraphs,
    TensorDef,
)

OPS_WITH_OPTIONAL_INPUTS = ("CONV", "FULLY_CONNECTED", "LSTM", "RNN", "SVDF", "LSH", "STABLEHLO")
CALLS = {"IF": 2, "WHILE": 2, "CALL_ONCE": 1}


def check_model(model: Model) -> None:
    root = model.root
    if root.version != SCHEMA_VERSION:
        raise ModelError(f"has schema version {root.version}; runtimes read {SCHEMA_VERSION}")
    if not root.subgraphs:
        raise _damaged("it has no subgraph")
    for code in root.operator_codes:
        if code.code < 0 or (code.code == CUSTOM and not code.custom_code):
            raise _damaged("it lists an op that has neither a code nor a name")
    for buffer in root.buffers:
        _check_extent(model, buffer.offset, buffer.size)
    _check_indices("metadata", [entry.index for entry in root.metadata], "buffer", root.buffers)
    for signature in root.signatures:
        owner = f"signature '{printable(signature.key)}'"
        _check_indices(owner, [signature.subgraph], "subgraph", root.subgraphs)
        indices = [entry.index for entry in (*signature.inputs, *signature.outputs)]
        _check_indices(owner, indices, "tensor", root.subgraphs[signature.subgraph].tensors)
    for number, subgraph in enumerate(root.subgraphs):
        ends = (*subgraph.inputs, *subgraph.outputs)
        _check_indices(f"subgraph {number}", ends, "tensor", subgraph.tensors)
        for index, tensor in enumerate(subgraph.tensors):
            _check_tensor(model, f"tensor {index} '{printable(tensor.name)}'", tensor)
        _check_dataflow(model, number)
    _check_calls(model)


def _damaged(what: str) -> ModelError:
    return ModelError(f"is damaged: {what}")


def _check_indices(owner: object, indices: Iterable[int], kind: str, of: Sequence[object]) -> None:
    for index in indices:
        if not 0 <= index < len(of):
            raise _damaged(f"{owner} refers to {kind} {index}, but there are {len(of)}")


def _check_extent(model: Model, offset: int, size: int) -> None:
    if offset > 1 and offset + size > len(model.content):
        raise ModelError(
            f"is truncated or damaged: it has {len(model.content):,} bytes, "
            f"but its data ends at byte {offset + size:,}"
        )


def _check_tensor(model: Model, owner: str, tensor: TensorDef) -> None:
    if tensor.type >= len(TYPE_NAMES):
        raise ModelError(f"is damaged or too new: {owner} has the unknown type {tensor.type}")
    if tensor.buffer:
        _check_indices(owner, [tensor.buffer], "buffer", model.root.buffers)
    item_size = DTYPES[tensor.type].itemsize if tensor.type in DTYPES else 1
    # A constant's size is bounded by the file's.
    stored = model.is_constant(tensor) and len(tensor.shape) <= MAX_RANK and not tensor.sparsity
    if problem := shape_problem(tensor.shape, 0 if stored else item_size):
        raise ModelError(f"cannot be loaded: {owner} {problem}")
    if stored and tensor.type in DTYPES and not tensor.external_buffer:
        found = model.buffer_bytes(model.root.buffers[tensor.buffer]).size
        if found < (needed := math.prod(tensor.shape) * item_size):
            raise _damaged(f"{owner} needs {needed:,} bytes, but its buffer has {found:,}")
    _check_quantization(owner, tensor)


def _check_quantization(owner: str, tensor: TensorDef) -> None:
    stored = tensor.quantization
    if stored is None or stored.scale is None or not stored.scale.size:
        return
    scales = stored.scale.size
    zero_points = 0 if stored.zero_point is None else stored.zero_point.size
    if zero_points not in (1, scales):
        raise _damaged(f"{owner} has {scales} scales but {zero_points} zero points")
    axis = stored.quantized_dimension
    if scales > 1 and len(tensor.shape) == 1:
        axis = 0  # the only meaning that it can have; see `repair`
    if scales > 1 and not (0 <= axis < len(tensor.shape) and tensor.shape[axis] == scales):
        raise _damaged(f"{owner} has {scales} scales on axis {axis} of {list(tensor.shape)}")


def _check_dataflow(model: Model, number: int) -> None:
    """Stock reads stale memory, or crashes, where a tensor has no single source before its use."""
    subgraph = model.root.subgraphs[number]
    tensors = subgraph.tensors
    fixed = {index for index, tensor in enumerate(tensors) if model.is_constant(tensor)}
    if number == 0 and (both := fixed.intersection(subgraph.inputs)):
        raise _damaged(f"tensor {min(both)} is both an input and a constant")
    written = fixed | set(subgraph.inputs)

    def check_read(reader: object, index: int) -> None:
        tensor = tensors[index]
        needs_source = not tensor.is_variable and 0 not in tensor.shape and tensor.type in DTYPES
        if needs_source and index not in written:
            name = printable(tensor.name)
            raise _damaged(f"{reader} reads tensor {index} '{name}' before anything writes it")

    for node in model.nodes(number):
        _check_node(node)
        # Old converters gave RESHAPE a shape input with no data, beside its options.
        for index in node.operator.inputs[: 1 if node.name == "RESHAPE" else None]:
            if index >= 0:
                check_read(node, index)
        for index in node.operator.outputs:
            if index in written:
                raise _damaged(f"{node} writes tensor {index}, which already has a source")
            written.add(index)
    for index in subgraph.outputs:
        check_read(f"subgraph {number}'s result", index)


def _check_node(node: StoredNode) -> None:
    operator, tensors = node.operator, node.graph.tensors
    codes = node.model.root.operator_codes
    _check_indices(f"node {node.index}", [operator.opcode_index], "op code", codes)
    inputs = operator.inputs
    if -1 in inputs:
        optional = any(part in node.name for part in OPS_WITH_OPTIONAL_INPUTS) and inputs[0] != -1
        if node.is_custom or optional:
            inputs = tuple(index for index in inputs if index != -1)
    _check_indices(node, (*inputs, *operator.outputs, *operator.intermediates), "tensor", tensors)
    _check_extent(
        node.model, operator.large_custom_options_offset, operator.large_custom_options_size
    )
    if problem := fatal_problem(node):
        raise _damaged(f"{node} {problem}")


def _called_subgraphs(node: StoredNode) -> tuple[int, ...]:
    if node.is_custom or node.name not in CALLS:
        return ()
    options = node.operator.builtin_options
    if not isinstance(options, CalledSubgraphs):
        raise _damaged(f"{node} does not say which subgraph it calls")
    return (options.first, options.second)[: CALLS[node.name]]


def _check_calls(model: Model) -> None:
    calls: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter()
    for node in model.nodes():
        if called := _called_subgraphs(node):
            _check_indices(node, called, "subgraph", model.root.subgraphs)
            calls.add(node.subgraph, *called)
    try:
        calls.prepare()
    except graphlib.CycleError as error:
        raise _damaged(f"subgraph {error.args[1][0]} calls itself") from None
