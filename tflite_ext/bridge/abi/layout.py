"""Checking our idea of the C structs against the runtime, before anything is written to them.

Each field is compared with what the runtime's Python API says of it. A pointer is followed only
once it is known to be readable, so that a runtime that differs is refused and not crashed.
"""

from __future__ import annotations

import ctypes
import itertools
from ctypes import sizeof
from typing import Any

from tflite_ext.backends.cpu import library
from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.abi.graph import LiveGraph
from tflite_ext.bridge.abi.structs import read_ints, read_pointer
from tflite_ext.bridge.stock.failures import Failure
from tflite_ext.core.errors import UsageError
from tflite_ext.model.builtins import builtin_name
from tflite_ext.model.schema import CUSTOM
from tflite_ext.system import host_os

LARGEST_SUBGRAPH_OBJECT = 4096
"""In bytes. A context is a member of the C++ object that its `impl` points to."""
DELEGATE = 51
MARK = -0x7F1E5EED


def check_entry_points() -> None:
    """The compiled entry points must read the structs as Python does."""
    if (kernels := library.load()) is None:
        return
    tensor, node, binding = structs.TfLiteTensor, structs.TfLiteNode, structs.Binding
    ours = [
        sizeof(tensor),
        *_offsets(tensor, "data", "dims", "allocation_type", "bytes"),
        *_offsets(structs.TfLiteContext, "tensors"),
        *_offsets(node, "inputs", "outputs", "user_data", "custom_data"),
        sizeof(binding),
        *_offsets(binding, *(field[0] for field in binding._fields_)),
    ]
    layout = getattr(kernels, "tfx_layout", None)
    if layout:
        layout.restype = ctypes.POINTER(ctypes.c_size_t)
    if not layout or layout()[: len(ours)] != ours:
        raise UsageError(
            "the compiled kernels lay out the C structs differently from this package's Python; "
            "install the package again"
        )


def check_context(address: int) -> None:
    context = structs.TfLiteContext.from_address(address)
    functions = (
        *(context.get_execution_plan, context.resize_tensor, context.report_error),
        *(context.add_tensors, context.get_node_and_registration, context.replace_nodes),
        *(context.get_external_context, context.set_external_context),
        # It lies between two null pointers, so it shows a field too many or too few before it.
        context.preview_partitioning,
    )
    _require(
        0 <= address - (context.impl or 0) < LARGEST_SUBGRAPH_OBJECT
        and -1 <= context.threads < 2**20
        and host_os.are_readable(*functions),
        "TfLiteContext",
    )


def subgraph_number(wrapper: Any, address: int, known: dict[int, LiveGraph]) -> int:
    """Which subgraph of the model a context belongs to. This checks its tensors too.

    The order of the offers cannot tell, since the runtime skips some subgraphs.
    """
    context = structs.TfLiteContext.from_address(address)
    after = next(reversed(known), -1) + 1
    later = itertools.takewhile(lambda n: _has_subgraph(wrapper, n), itertools.count(after))
    for number in itertools.chain(later, range(after)):
        if number not in known and _is_subgraph(wrapper, context, number):
            return number
    raise _refusal("TfLiteTensor")


def check_nodes(wrapper: Any, graph: LiveGraph) -> None:
    """For the first subgraph, the only one whose nodes the Python API shows."""
    alignment = ctypes.alignment(structs.TfLiteRegistration)
    node_size = -(-sizeof(structs.TfLiteNode) // alignment) * alignment
    end_of_previous = 0
    for index in range(min(2, wrapper.NumNodes())):
        node, registration = graph.structs_of(index)
        start, middle = ctypes.addressof(node), ctypes.addressof(registration)
        # The runtime keeps each node and its registration side by side, in one array.
        _require(middle - start == node_size and _node_agrees(wrapper, index, node), "TfLiteNode")
        _require(
            start >= end_of_previous and _registration_agrees(wrapper, index, registration),
            "TfLiteRegistration",
        )
        end_of_previous = middle + sizeof(registration)


def _node_agrees(wrapper: Any, index: int, node: structs.TfLiteNode) -> bool:
    optional = (node.builtin_data, node.custom_data, node.delegate)
    return (
        _holds(node.inputs, wrapper.NodeInputs(index))
        and _holds(node.outputs, wrapper.NodeOutputs(index))
        and host_os.are_readable(node.intermediates, node.temporaries, *filter(None, optional))
        and node.custom_data_size >= 0
        and (node.custom_data is not None or node.custom_data_size == 0)
    )


def _registration_agrees(wrapper: Any, index: int, found: structs.TfLiteRegistration) -> bool:
    optional = (found.init, found.free, found.prepare, found.invoke, found.external)
    if not host_os.are_readable(*filter(None, optional)):
        return False
    if found.builtin_code == DELEGATE:
        return True
    custom_name = read_pointer(found, "custom_name")
    if found.builtin_code == CUSTOM:
        return host_os.are_readable(custom_name)
    name = builtin_name(found.builtin_code)
    is_newer_than_our_schema = name.startswith("BUILTIN_") and 0 < found.builtin_code < 1000
    return (
        (is_newer_than_our_schema or name == wrapper.NodeName(index))
        and bool(found.invoke or found.external)
        and not custom_name
        and 0 < found.version < 100
    )


def _has_subgraph(wrapper: Any, number: int) -> bool:
    """Most of the API would crash on a subgraph that is not there. This call checks first."""
    try:
        wrapper.GetTensor(-1, number)
    except ValueError as error:
        return Failure(error).kind != "no such subgraph"
    return True


def _is_subgraph(wrapper: Any, context: structs.TfLiteContext, number: int) -> bool:
    count = wrapper.NumTensors(number)
    if context.tensor_count != count or not count:
        return bool(context.tensor_count == count)
    stride = sizeof(structs.TfLiteTensor)
    for index in {count - 1, min(1, count - 1), 0}:
        address = (context.tensors or 0) + index * stride
        if not host_os.are_readable(address, address + stride - 1):
            return False
        if not _tensor_agrees(wrapper, structs.TfLiteTensor.from_address(address), index, number):
            return False
    # Two subgraphs can be alike in every way, but a mark shows in only one.
    first = structs.TfLiteTensor.from_address(context.tensors)
    zero_point, first.zero_point = first.zero_point, MARK
    try:
        return bool(wrapper.TensorQuantization(0, number)[1] == MARK)
    finally:
        first.zero_point = zero_point


def _tensor_agrees(wrapper: Any, tensor: structs.TfLiteTensor, index: int, number: int) -> bool:
    if not (0 <= tensor.type < 64 and 0 <= tensor.allocation_type < 16):
        return False
    if tensor.type not in structs.DTYPES or not tensor.dims:  # a kernel's unused scratch tensor
        return True
    if not (
        structs.DTYPES[tensor.type] == wrapper.TensorType(index, number)
        and tensor.zero_point == wrapper.TensorQuantization(index, number)[1]
        and _holds(tensor.dims, wrapper.TensorSize(index, number))
        and 0 <= tensor.quantization_type < 16
    ):
        return False
    optional = read_pointer(tensor, "name"), tensor.sparsity, tensor.dims_signature
    if not host_os.are_readable(*filter(None, optional)):
        return False
    signature = read_ints(tensor.dims_signature) or read_ints(tensor.dims)
    if signature != tuple(wrapper.TensorSizeSignature(index, number)):
        return False
    if tensor.quantization_type != structs.AFFINE:
        return True
    if not host_os.are_readable(tensor.quantization):
        return False
    affine = structs.TfLiteAffineQuantization.from_address(tensor.quantization)
    scales, _, axis = wrapper.TensorQuantizationParameters(index, number)[:3]
    return bool(affine.axis == axis) and _holds(affine.scales, scales.view("i4"))


def _holds(address: int | None, items: Any) -> bool:
    """Whether there is a TfLiteIntArray of these items at the address."""
    return (
        host_os.are_readable(address)
        and ctypes.c_int.from_address(address or 0).value == len(items)
        and read_ints(address) == tuple(items.tolist())
    )


def _offsets(struct: type[ctypes.Structure], *fields: str) -> list[int]:
    return [getattr(struct, field).offset for field in fields]


def _require(agrees: bool, struct: str) -> None:
    if not agrees:
        raise _refusal(struct)


def _refusal(struct: str) -> UsageError:
    return UsageError(
        f"this runtime lays out its C struct {struct} in an unknown way; "
        "use tflite-runtime 2.14 or ai-edge-litert 2.4"
    )
