"""Running a builtin node's own stock kernel on values of our choosing."""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.abi.graph import LiveGraph
from tflite_ext.bridge.abi.structs import TfLiteTensor, address_of, libc, new_int_array, read_ints
from tflite_ext.core.tensor import Array, Quantization, Tensor

MAX_SCRATCH_TENSORS = 16
SLACK = 64
"""Bytes after each buffer, since some of stock's kernels read a whole vector past the end."""
NO_OPTIONS = ctypes.create_string_buffer(256)
ALLOCATED_BY_STOCK = (structs.DYNAMIC, structs.COMPUTED_IN_PREPARE)
TYPE_CODES = {name: code for code, name in structs.TYPE_NAMES.items()}


class StockKernel:
    """The kernel that stock chose for a node, with the node's options and threads.

    It runs on tensors of its own, so the interpreter is left as it was.
    """

    def __init__(
        self, graph: LiveGraph, index: int, registration: structs.TfLiteRegistration
    ) -> None:
        self._graph = graph
        self._index = index
        self._registration = registration

    @property
    def identity(self) -> tuple[int, int]:
        return self._registration.invoke, self.threads

    @property
    def threads(self) -> int:
        return max(1, int(self._graph.context.threads))

    def on(
        self,
        inputs: Sequence[Tensor | None],
        output: Tensor,
        *,
        has_options: bool = True,
        piece: int | None = None,
    ) -> Array | None:
        """The result for these inputs, or None if the kernel refuses them. See `StockRun`."""
        own = self._graph.structs_of(self._index)[0]
        given = [*inputs, output, *map(self._graph.describe, read_ints(own.intermediates))]
        tensors = (TfLiteTensor * (len(given) + MAX_SCRATCH_TENSORS))()
        used = tensors[: len(given)]
        node = structs.TfLiteNode(
            new_int_array([place if x else -1 for place, x in enumerate(inputs)]),
            new_int_array([len(inputs)]),
            new_int_array(range(len(inputs) + 1, len(given))),
            new_int_array([]),
            builtin_data=own.builtin_data if has_options else ctypes.addressof(NO_OPTIONS),
        )
        try:
            memory = [_describe(struct, x) for struct, x in zip(used, given, strict=True) if x]
            memory += [
                _fill(struct, x, piece) for struct, x in zip(used, inputs, strict=False) if x
            ]
            with self._started(node, tensors, used):
                count = -(-inputs[0].size // piece) if piece and inputs[0] else 1
                results = self._run(node, used, len(inputs), count)
        finally:
            for array in (node.inputs, node.outputs, node.intermediates, node.temporaries):
                libc.free(array)
            for struct in used:
                if struct.dims:
                    libc.free(struct.dims)
                    if struct.allocation_type in ALLOCATED_BY_STOCK:
                        libc.free(struct.data)
        if results is None or not (piece and inputs[0]):
            return results
        return results.ravel()[: inputs[0].size].reshape(inputs[0].shape)

    @contextlib.contextmanager
    def _started(self, node: structs.TfLiteNode, tensors: Any, used: list[Any]) -> Iterator[None]:
        """Let the context stand for our tensors, and keep the kernel's messages from the user.

        `used` grows by the scratch tensors that the kernel asks for.
        """

        def add_tensors(_: int, count: int, first: Any) -> int:
            first[0] = start = len(used)
            used.extend(tensors[start : start + count])
            return structs.OK if start + count <= len(tensors) else structs.FAILED

        adder, context = structs.AddTensors(add_tensors), self._graph.context
        kernel, address = self._registration, self._graph.address
        before = context.tensors, context.tensor_count, context.add_tensors, context.report_error
        try:
            context.tensors, context.tensor_count = ctypes.addressof(tensors), len(tensors)
            context.add_tensors = address_of(adder)
            context.report_error = address_of(libc.clock)  # it ignores its arguments
            if kernel.init:
                node.user_data = structs.Init(kernel.init)(address, node.builtin_data, 0)
            try:
                yield
            finally:
                if kernel.free:
                    structs.Free(kernel.free)(address, node.user_data)
        finally:
            context.tensors, context.tensor_count = before[:2]
            context.add_tensors, context.report_error = before[2:]

    def _run(self, node: structs.TfLiteNode, tensors: Any, inputs: int, count: int) -> Array | None:
        """Prepare once, and run on `count` pieces that follow each other in memory."""
        kernel, arguments = self._registration, (self._graph.address, ctypes.addressof(node))
        if kernel.prepare and structs.NodeFunction(kernel.prepare)(*arguments) != structs.OK:
            return None
        invoke, y = structs.NodeFunction(kernel.invoke), tensors[inputs]
        if count > 1 and y.allocation_type in ALLOCATED_BY_STOCK:
            return None
        memory = [  # noqa: F841 - it must outlive the runs
            _give_memory(struct, struct.bytes * (count if struct is y else 1))
            for struct in tensors[inputs:]
            if struct.dims and not (struct.data or struct.allocation_type in ALLOCATED_BY_STOCK)
        ]
        moving = [(x, x.bytes) for x in tensors[: inputs + 1] if x.data and count > 1]
        first = y.data
        for _ in range(count):
            if invoke(*arguments) != structs.OK:
                return None
            for x, step in moving:
                x.data += step
        results = bytearray(ctypes.string_at(first if moving else y.data, count * y.bytes))
        shape = read_ints(y.dims) if count == 1 else -1
        return np.frombuffer(results, structs.DTYPES[y.type]).reshape(shape)


def _describe(struct: TfLiteTensor, tensor: Tensor) -> object:
    """Give a struct the tensor's type and scales. Returns what must outlive it."""
    struct.type, struct.allocation_type = TYPE_CODES[tensor.type_name], structs.ARENA
    struct.name, struct.dims = b"sample", new_int_array(())
    struct.is_variable = tensor.is_variable
    if (quantization := tensor.quantization) is None:
        return None
    if not quantization.is_per_axis:
        struct.scale, struct.zero_point = quantization.scale, quantization.zero_point
    affine = _affine(quantization)
    struct.quantization_type, struct.quantization = structs.AFFINE, ctypes.addressof(affine)
    return affine


@functools.lru_cache(64)
def _affine(quantization: Quantization) -> structs.TfLiteAffineQuantization:
    count = len(quantization.scales)
    words = np.array([count, *[0] * count, count, *quantization.zero_points], np.int32)
    words.view(np.float32)[1 : 1 + count] = quantization.scales
    start = words.ctypes.data
    affine = structs.TfLiteAffineQuantization(start, start + 4 * (1 + count), quantization.axis)
    vars(affine)["words"] = words
    return affine


def _fill(struct: TfLiteTensor, tensor: Tensor, piece: int | None) -> object:
    """Give a struct the values of an input, or of its first piece. Returns their memory."""
    values = tensor.data
    if piece:
        values = np.resize(values, (-(-values.size // piece), piece))
    libc.free(struct.dims)
    struct.dims = new_int_array([piece] if piece else values.shape)
    struct.bytes = piece * values.itemsize if piece else values.nbytes
    if tensor.is_constant and not piece:
        struct.allocation_type = structs.READ_ONLY
        if tensor.index >= 0:  # the model's own weights need no copy
            struct.data = values.ctypes.data
            return values
    memory = _give_memory(struct, values.nbytes)
    ctypes.memmove(memory, values.tobytes(), values.nbytes)
    return memory


def _give_memory(struct: TfLiteTensor, size: int) -> Any:
    memory = bytearray(size + SLACK)
    first = ctypes.c_char.from_buffer(memory)
    struct.data = ctypes.addressof(first)
    return ctypes.byref(first)
