"""Running a builtin node's own stock kernel on values of our choosing."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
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


class StockKernel:
    """The kernel that stock chose for a node, with the node's options and quantisation.

    A table that is filled from it is exact by construction, on every runtime and kernel set. It
    runs on copies of the node and its tensors, so the interpreter is left as it was.
    """

    def __init__(
        self, graph: LiveGraph, index: int, registration: structs.TfLiteRegistration
    ) -> None:
        self.identity = int(registration.invoke)
        self._graph = graph
        self._index = index
        self._registration = registration

    def __call__(self, *inputs: Array) -> Array | None:
        """The first output, given an array for each input that is not constant; None if refused."""
        given = iter(inputs)
        indices = read_ints(self._graph.structs_of(self._index)[0].inputs)
        return self._first_output([next(given) if self._is_fed(i) else None for i in indices])

    def on(
        self, inputs: Sequence[Tensor], output: Quantization | None, *, has_options: bool
    ) -> Array | None:
        """The same with other data, shapes and scales; without its options, they are all zero."""
        quantizations = [*(x.quantization for x in inputs), output]
        return self._first_output([x.data for x in inputs], quantizations, has_options)

    def _is_fed(self, index: int) -> bool:
        return index >= 0 and self._graph.tensor_struct(index).allocation_type != structs.READ_ONLY

    def _first_output(
        self,
        inputs: Sequence[Array | None],
        quantizations: Sequence[Quantization | None] = (),
        has_options: bool = True,
    ) -> Array | None:
        real, _ = self._graph.structs_of(self._index)
        read = read_ints(real.inputs)
        indices, first_output = [*read, *read_ints(real.outputs)], len(read)
        tensors = (TfLiteTensor * (len(indices) + MAX_SCRATCH_TENSORS))()
        places = [place if index >= 0 else -1 for place, index in enumerate(indices)]
        node = structs.TfLiteNode(
            new_int_array(places[:first_output]),
            new_int_array(places[first_output:]),
            new_int_array([]),
            new_int_array([]),
            builtin_data=real.builtin_data if has_options else ctypes.addressof(NO_OPTIONS),
        )
        try:
            buffers = [
                self._copy(index, tensors, place, values)
                for place, (index, values) in enumerate(itertools.zip_longest(indices, inputs))
                if index >= 0
            ]
            for tensor, quantization in zip(tensors, quantizations, strict=False):
                if quantization:
                    tensor.scale, tensor.zero_point = quantization.scale, quantization.zero_point
            with self._showing(tensors, len(indices)):
                succeeded = self._run(node, tensors, buffers)
            return _values(tensors[first_output]) if succeeded else None
        finally:
            for array in (node.inputs, node.outputs, node.intermediates, node.temporaries):
                libc.free(array)
            for tensor in tensors:
                if tensor.dims:
                    libc.free(tensor.dims)
                if tensor.allocation_type in ALLOCATED_BY_STOCK:
                    libc.free(tensor.data)

    def _copy(self, index: int, tensors: Any, place: int, given: Array | None) -> Array | None:
        """Copy a tensor of the model, with the given values if there are any."""
        tensors[place] = self._graph.tensor_struct(index)
        tensor = tensors[place]
        shape, tensor.dims = read_ints(tensor.dims), None
        buffer = None
        if tensor.allocation_type != structs.READ_ONLY:
            tensor.allocation_type, tensor.data = structs.ARENA, None
        if given is not None:
            values = np.asarray(given, structs.DTYPES[tensor.type])
            shape, tensor.bytes = values.shape, values.nbytes
            buffer = _give_memory(tensor)
            buffer[: values.nbytes] = values.reshape(-1).view(np.uint8)
        tensor.dims = new_int_array(shape)
        return buffer

    @contextlib.contextmanager
    def _showing(self, tensors: Any, used: int) -> Iterator[None]:
        """Let the context stand for the copies, and keep the kernel's messages from the user."""

        def add_tensors(_: int, count: int, first: Any) -> int:
            nonlocal used
            first[0], used = used, used + count
            return structs.OK if used <= len(tensors) else structs.FAILED

        adder, context = structs.AddTensors(add_tensors), self._graph.context
        before = context.tensors, context.tensor_count, context.add_tensors, context.report_error
        try:
            context.tensors, context.tensor_count = ctypes.addressof(tensors), len(tensors)
            context.add_tensors = address_of(adder)
            context.report_error = address_of(libc.clock)  # it ignores its arguments
            yield
        finally:
            context.tensors, context.tensor_count = before[:2]
            context.add_tensors, context.report_error = before[2:]

    def _run(self, node: structs.TfLiteNode, tensors: Any, buffers: list[Array | None]) -> bool:
        kernel, context = self._registration, self._graph.address
        arguments = context, ctypes.addressof(node)
        if kernel.init:
            node.user_data = structs.Init(kernel.init)(context, node.builtin_data, 0)
        try:
            if kernel.prepare and structs.NodeFunction(kernel.prepare)(*arguments) != structs.OK:
                return False
            for tensor in tensors:
                if tensor.dims and not (
                    tensor.data or tensor.allocation_type in ALLOCATED_BY_STOCK
                ):
                    buffers.append(_give_memory(tensor))
            return bool(structs.NodeFunction(kernel.invoke)(*arguments) == structs.OK)
        finally:
            if kernel.free:
                structs.Free(kernel.free)(context, node.user_data)


def _give_memory(tensor: TfLiteTensor) -> Array:
    buffer = np.zeros(tensor.bytes + SLACK, np.uint8)
    tensor.data = buffer.ctypes.data
    return buffer


def _values(tensor: TfLiteTensor) -> Array:
    content = bytearray(ctypes.string_at(tensor.data, tensor.bytes))
    return np.ndarray(read_ints(tensor.dims), structs.DTYPES[tensor.type], content)
