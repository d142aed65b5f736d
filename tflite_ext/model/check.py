"""What must hold in a model for a runtime to load it safely.

Each message continues a sentence that starts with the model's name. Every load pays for these
checks, so a message is put together only when there is something to say.
"""

from __future__ import annotations

import graphlib
import math
from collections.abc import Iterable, Sequence

from tflite_ext.core.errors import ModelError, printable
from tflite_ext.core.limits import MAX_RANK, max_tensor_bytes, shape_problem
from tflite_ext.core.tensor import Shape
from tflite_ext.model.builtin_options import CALLS, stored_table
from tflite_ext.model.composites import COMPOSITE
from tflite_ext.model.model import Model, StoredNode
from tflite_ext.model.schema import (
    CUSTOM,
    DTYPES,
    SCHEMA_VERSION,
    TYPE_NAMES,
    QuantizationDef,
    TensorDef,
)

ITEM_SIZES = {code: dtype.itemsize for code, dtype in DTYPES.items()}
# The builtins whose kernels look for an input of -1, which leaves it out, with the position of
# the first input that may be. The others would read a tensor that does not exist.
FIRST_OPTIONAL_INPUT = {
    **dict.fromkeys(("LSH_PROJECTION", "SVDF"), 1),
    **dict.fromkeys(("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN"), 1),
    **dict.fromkeys(("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM"), 1),
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "CONV_3D", "FULLY_CONNECTED"), 2),
    **dict.fromkeys(("PAD", "PADV2"), 2),
    **dict.fromkeys(("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE"), 3),
}
# These may leave out an input that the subgraphs which they call make no use of.
PASS_INPUTS_ON = ("IF", "STABLEHLO_CASE", "STABLEHLO_COMPOSITE")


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
        if buffer.offset > 1:
            _check_extent(model, buffer.offset + buffer.size)
    for signature in root.signatures:
        owner = f"signature '{printable(signature.key)}'"
        _check_indices(owner, [signature.subgraph], "subgraph", root.subgraphs)
        indices = [entry.index for entry in (*signature.inputs, *signature.outputs)]
        _check_indices(owner, indices, "tensor", root.subgraphs[signature.subgraph].tensors)
    calls: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter()
    for number, subgraph in enumerate(root.subgraphs):
        ends = (*subgraph.inputs, *subgraph.outputs)
        _check_indices(f"subgraph {number}", ends, "tensor", subgraph.tensors)
        _check_tensors(model, subgraph.tensors)
        calls.add(number, *_check_nodes(model, number))
        _check_dataflow(model, number)
    try:
        calls.prepare()
    except graphlib.CycleError as error:
        raise _damaged(f"subgraph {error.args[1][0]} calls itself") from None


def _damaged(what: str) -> ModelError:
    return ModelError(f"is damaged: {what}")


def _named(index: int, tensor: TensorDef) -> str:
    return f"tensor {index} '{printable(tensor.name)}'"


def _check_indices(owner: object, indices: Iterable[int], kind: str, of: Sequence[object]) -> None:
    for index in indices:
        if not 0 <= index < len(of):
            raise _damaged(f"{owner} refers to {kind} {index}, but there are {len(of)}")


def _check_extent(model: Model, end: int) -> None:
    if end > len(model.file):
        raise ModelError(
            f"is truncated or damaged: it has {len(model.file):,} bytes, "
            f"but its data ends at byte {end:,}"
        )


def _check_tensors(model: Model, tensors: Sequence[TensorDef]) -> None:
    sizes, limit = model.buffer_sizes, max_tensor_bytes()
    good_shapes: set[tuple[Shape, int]] = set()
    for index, tensor in enumerate(tensors):
        if tensor.type >= len(TYPE_NAMES):
            problem = f"{_named(index, tensor)} has the unknown type {tensor.type}"
            raise ModelError(f"is damaged or too new: {problem}")
        if tensor.buffer >= len(sizes):
            _check_indices(_named(index, tensor), [tensor.buffer], "buffer", model.root.buffers)
        shape, found = tensor.shape, sizes[tensor.buffer]
        is_stored = (found or tensor.external_buffer) and not tensor.sparsity
        # A constant's size is bounded by the file's.
        counted = 0 if is_stored and len(shape) <= MAX_RANK else ITEM_SIZES.get(tensor.type, 1)
        if (shape, counted) not in good_shapes:
            if excess := shape_problem(shape, counted, limit):
                raise ModelError(f"cannot be loaded: {_named(index, tensor)} {excess}")
            good_shapes.add((shape, counted))
        fault = _data_fault(model, tensor) if is_stored and not tensor.external_buffer else None
        if not fault and tensor.quantization:
            fault = _quantization_fault(tensor.quantization, shape, len(tensors))
        if fault:
            raise _damaged(f"{_named(index, tensor)} {fault}")


def _data_fault(model: Model, tensor: TensorDef) -> str | None:
    found = model.buffer_sizes[tensor.buffer]
    if found < (needed := math.prod(tensor.shape) * ITEM_SIZES.get(tensor.type, 0)):
        return f"needs {needed:,} bytes, but its buffer has {found:,}"
    return None


def _quantization_fault(stored: QuantizationDef, shape: Shape, tensor_count: int) -> str | None:
    if (blocks := stored.block_scales) and not (
        0 <= blocks.scales < tensor_count and blocks.zero_points < tensor_count
    ):
        return "has its scales or zero points in a tensor that does not exist"
    if stored.scale is None or not (scales := len(stored.scale)):
        return None
    zero_points = 0 if stored.zero_point is None else len(stored.zero_point)
    if zero_points not in (1, scales):
        return f"has {scales} scales but {zero_points} zero points"
    # On a vector, axis 0 is the only meaning that it can have; see `repair`.
    axis = 0 if len(shape) == 1 else stored.quantized_dimension
    if scales > 1 and not (0 <= axis < len(shape) and shape[axis] == scales):
        return f"has {scales} scales on axis {axis} of {list(shape)}"
    return None


def _check_nodes(model: Model, number: int) -> set[int]:
    """Checks what each node refers to, and returns the subgraphs that they call."""
    subgraph, names = model.root.subgraphs[number], model.op_names
    existing = set(range(len(subgraph.tensors)))
    called: set[int] = set()
    for index, operator in enumerate(subgraph.nodes):
        if operator.opcode_index >= len(names):
            _check_indices(f"node {index}", [operator.opcode_index], "op code", names)
        if (start := operator.large_custom_options_offset) > 1:
            _check_extent(model, start + operator.large_custom_options_size)
        if names[operator.opcode_index] in CALLS:
            called.update(_checked_calls(StoredNode(model, number, index)))
        if not existing.issuperset(operator.inputs + operator.outputs + operator.intermediates):
            _check_operands(StoredNode(model, number, index))
    return called


def _check_operands(node: StoredNode) -> None:
    operator = node.operator
    given = [x for n, x in enumerate(operator.inputs) if x != -1 or not _may_leave_out(node, n)]
    operands = (*given, *operator.outputs, *operator.intermediates)
    _check_indices(node, operands, "tensor", node.graph.tensors)


def _may_leave_out(node: StoredNode, position: int) -> bool:
    count = len(node.operator.inputs)
    if node.builtin not in PASS_INPUTS_ON:
        return node.is_custom or position >= FIRST_OPTIONAL_INPUT.get(node.name, count)
    for number in node.called_subgraphs:
        callee = node.model.root.subgraphs[number]
        if count - position > len(callee.inputs):  # the condition
            return False
        port = callee.inputs[position - count]
        if port in callee.outputs or any(port in inner.inputs for inner in callee.nodes):
            return False
    return True


def _checked_calls(node: StoredNode) -> tuple[int, ...]:
    if node.builtin in CALLS and not stored_table(node.builtin, node.operator):
        raise _damaged(f"{node} does not say which subgraph it calls")
    called = node.called_subgraphs
    _check_indices(node, called, "subgraph", node.model.root.subgraphs)
    if node.builtin == COMPOSITE:
        callee, operator = node.model.root.subgraphs[called[0]], node.operator
        if (len(callee.inputs), len(callee.outputs)) != (
            len(operator.inputs),
            len(operator.outputs),
        ):
            raise _damaged(f"{node} and its decomposition differ in their inputs or outputs")
    return called


def _check_dataflow(model: Model, number: int) -> None:
    """Stock reads stale memory, or crashes, where a tensor has no source before its use.

    It can also crash where a node writes an input or a constant. A result may be written again.
    """
    subgraph, sizes = model.root.subgraphs[number], model.buffer_sizes
    tensors = subgraph.tensors
    fixed = {
        n for n, tensor in enumerate(tensors) if sizes[tensor.buffer] or tensor.external_buffer
    }
    written = {-1, *fixed, *subgraph.inputs}
    results = {index for operator in subgraph.nodes for index in operator.outputs}

    def check_reads(reader: object, indices: Iterable[int]) -> None:
        for index in indices:
            tensor = tensors[index]
            needs_source = not tensor.is_variable and 0 not in tensor.shape
            if index not in written and needs_source and tensor.type in DTYPES:
                raise _damaged(f"{reader} reads {_named(index, tensor)} before anything writes it")

    for position, operator in enumerate(subgraph.nodes):
        if not written.issuperset(operator.inputs):
            node = StoredNode(model, number, position)
            if (
                node.builtin == "CUSTOM"
            ):  # an accelerator's scratch memory is an input that nothing writes
                check_reads(node, results.intersection(operator.inputs))
            else:  # old converters gave RESHAPE a shape input with no data, beside its options
                check_reads(node, operator.inputs[: 1 if node.name == "RESHAPE" else None])
        for index in operator.outputs:
            if index in fixed or (
                index in written
                and not tensors[index].is_variable
                and index in (*subgraph.inputs, *operator.inputs)
            ):
                node = StoredNode(model, number, position)
                raise _damaged(f"{node} writes tensor {index}, which already has a source")
            written.add(index)
    check_reads(f"subgraph {number}'s result", subgraph.outputs)
