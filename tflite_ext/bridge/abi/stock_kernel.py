"""Running a builtin node's own stock kernel on values of our choosing."""

from __future__ import annotations

import array
import ctypes
import functools
import itertools
from collections.abc import Sequence
from struct import pack
from typing import Any

import numpy as np

from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.abi.graph import LiveGraph
from tflite_ext.bridge.abi.structs import TfLiteTensor, address_of, libc, new_int_array, read_ints
from tflite_ext.core.errors import UnevenKernelError
from tflite_ext.core.tensor import Array, Quantization, Tensor

MAX_TENSORS = 64
"""An LSTM has the most: 24 inputs, its output, 5 intermediates and 16 for scratch."""
MAX_PIECES = 74
"""Enough for every 8-bit value, and for about 500 of the 16-bit ones."""
SLACK = bytes(64)
"""Comes after each buffer, since some of stock's kernels read a whole vector past the end."""
NO_OPTIONS = ctypes.create_string_buffer(256)
ALLOCATED_BY_STOCK = (structs.DYNAMIC, structs.COMPUTED_IN_PREPARE)
TYPE_CODES = {name: code for code, name in structs.TYPE_NAMES.items()}
_Tensors = TfLiteTensor * MAX_TENSORS


@structs.AddTensors  # type: ignore[untyped-decorator]
def _add_tensors(address: int, count: int, first: Any) -> int:
    context = structs.TfLiteContext.from_address(address)
    if context.tensor_count + count > MAX_TENSORS:
        return structs.FAILED
    first[0] = context.tensor_count
    context.tensor_count += count
    return structs.OK


_ADD_TENSORS = address_of(_add_tensors)
_IGNORE_ERROR = address_of(libc.clock)  # it ignores its arguments


class StockKernel:
    """The kernel that stock chose for a node, with the node's options and threads.

    It runs on tensors of its own, so the interpreter is left as it was.
    """

    def __init__(
        self,
        graph: LiveGraph,
        registration: structs.TfLiteRegistration,
        options: int | None,
        intermediates: Sequence[Tensor],
    ) -> None:
        self._graph = graph
        self._registration = registration
        self._options = options
        self._intermediates = intermediates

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
        kernel, context, address = self._registration, self._graph.context, self._graph.address
        options = self._options if has_options else ctypes.addressof(NO_OPTIONS)
        trial = _Trial(kernel, address, inputs, [output, *self._intermediates], options)
        before = context.tensors, context.tensor_count, context.add_tensors, context.report_error
        try:
            context.tensors, context.tensor_count = ctypes.addressof(trial.tensors), trial.given
            context.add_tensors, context.report_error = _ADD_TENSORS, _IGNORE_ERROR
            if kernel.init:
                trial.node.user_data = structs.Init(kernel.init)(address, options, 0)
            results = trial.whole()
            if results is not None and piece and not trial.repeats_in_pieces(results, piece):
                raise UnevenKernelError("stock's result depends on where in a tensor a value lies")
            return results
        finally:
            if kernel.free and trial.node.user_data:
                structs.Free(kernel.free)(address, trial.node.user_data)
            used = context.tensor_count
            context.tensors, context.tensor_count, context.add_tensors = before[:3]
            context.report_error = before[3]
            trial.free(used)


class _Trial:
    """A node and its tensors, which stand in a context for the time of one call."""

    def __init__(
        self,
        kernel: structs.TfLiteRegistration,
        context: int,
        inputs: Sequence[Tensor | None],
        results: Sequence[Tensor],
        options: int | None,
    ) -> None:
        self.tensors, self.given = _Tensors(), len(inputs) + len(results)
        wiring = _wiring(tuple([x is not None for x in inputs]), self.given)
        self.node = structs.TfLiteNode(*wiring, new_int_array(()), None, options)
        self._kernel, self._arguments = kernel, (context, ctypes.addressof(self.node))
        self._invoke = structs.NodeFunction(kernel.invoke)
        self._memory: list[object] = []
        self._inputs = [self._input(self.tensors[n], x) for n, x in enumerate(inputs) if x]
        self._first_result = len(inputs)
        for place, tensor in enumerate(results, len(inputs)):
            self._describe(self.tensors[place], tensor, ())
        self._output = self.tensors[len(inputs)]

    def whole(self) -> Array | None:
        y = self._output
        if not self._prepare() or self._invoke(*self._arguments) != structs.OK:
            return None
        values = bytearray(ctypes.string_at(y.data, y.bytes))
        return np.ndarray(read_ints(y.dims), structs.DTYPES[y.type], values)

    def repeats_in_pieces(self, results: Array, piece: int) -> bool:
        """Whether so many values at a time give the same. Of many, an even spread is tried."""
        y, count, item = self._output, results.size, results.itemsize
        sources = [(x, x.data, x.bytes // count) for x in self._inputs]
        for x, _, size in sources:
            libc.free(x.dims)
            x.dims, x.bytes = new_int_array((piece,)), piece * size
        if not self._prepare() or y.allocation_type in ALLOCATED_BY_STOCK:
            return False
        step = max(piece, count // MAX_PIECES)
        starts = [*range(0, count - piece, step), count - piece]
        first_result = self._hold(bytes(len(starts) * piece * item))
        invoke, (context, node) = self._invoke, self._arguments
        for start, y.data in zip(starts, itertools.count(first_result, piece * item)):
            for x, first, size in sources:
                x.data = first + start * size
            if invoke(context, node):
                return False
        whole = results.tobytes()
        expected = b"".join([whole[start * item : (start + piece) * item] for start in starts])
        return ctypes.string_at(first_result, len(expected)) == expected

    def free(self, used: int) -> None:
        libc.free(self.node.temporaries)
        for struct in self.tensors[:used]:
            libc.free(struct.dims)
            if struct.allocation_type in ALLOCATED_BY_STOCK:
                libc.free(struct.data)

    def _prepare(self) -> bool:
        prepare = self._kernel.prepare
        if prepare and structs.NodeFunction(prepare)(*self._arguments) != structs.OK:
            return False
        used = structs.TfLiteContext.from_address(self._arguments[0]).tensor_count
        for struct in self.tensors[self._first_result : used]:
            if struct.dims and not (struct.data or struct.allocation_type in ALLOCATED_BY_STOCK):
                struct.data = self._hold(bytes(struct.bytes))
        return True

    def _input(self, struct: TfLiteTensor, tensor: Tensor) -> TfLiteTensor:
        values = tensor.data
        self._describe(struct, tensor, values.shape)
        struct.bytes = values.nbytes
        if tensor.is_constant:
            struct.allocation_type = structs.READ_ONLY
        is_a_weight = tensor.is_constant and tensor.index >= 0  # which needs no copy
        struct.data = values.ctypes.data if is_a_weight else self._hold(values.tobytes())
        return struct

    def _describe(self, struct: TfLiteTensor, tensor: Tensor, shape: Sequence[int]) -> None:
        struct.type, struct.allocation_type = TYPE_CODES[tensor.type_name], structs.ARENA
        struct.name, struct.dims = b"sample", new_int_array(shape)
        struct.is_variable = tensor.is_variable
        if quantization := tensor.quantization:
            if not quantization.is_per_axis:
                struct.scale, struct.zero_point = quantization.scale, quantization.zero_point
            struct.quantization_type = structs.AFFINE
            struct.quantization = self._affine(quantization)

    def _affine(self, quantization: Quantization) -> int:
        n = len(scales := quantization.scales)
        start = self._hold(pack(f"i{n}fi{n}i", n, *scales, n, *quantization.zero_points))
        affine = structs.TfLiteAffineQuantization(start, start + 4 * (1 + n), quantization.axis)
        self._memory.append(affine)
        return ctypes.addressof(affine)

    def _hold(self, content: bytes) -> int:
        """The address of a copy that lasts as long as the trial."""
        self._memory.append(memory := array.array("B", content + SLACK))
        return memory.buffer_info()[0]


@functools.cache
def _wiring(is_given: tuple[bool, ...], tensors: int) -> tuple[int, int, int]:
    """A node's inputs, output and intermediates. Kernels only read them, so trials share them."""
    inputs = [place if given else -1 for place, given in enumerate(is_given)]
    output = len(inputs)
    return new_int_array(inputs), new_int_array([output]), new_int_array(range(output + 1, tensors))
