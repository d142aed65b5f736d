"""Live tensors whose data is an object array: text, variants and resources.

The runtime's memory cannot be viewed as such an array. So an input is converted when the op first
reads it, and an output when Eval has ended.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.abi.handles import HANDLE_BYTES, StockResource
from tflite_ext.bridge.abi.live_tensor import EVAL, LiveTensor
from tflite_ext.core.errors import OpError
from tflite_ext.core.limits import shape_problem
from tflite_ext.core.tensor import Array
from tflite_ext.core.text import pack_text, unpack_text

SLACK = 16  # stock allocates this much beyond a dynamic tensor, and its kernels may read it


class ObjectTensor(LiveTensor):
    """Subclasses say how the objects are stored."""

    is_view = False

    def map(self) -> None:
        self.forget()

    def forget(self) -> None:
        """Drop the array, so that the next one is made from the tensor as it is then."""
        self._data = None

    @property
    def data(self) -> Array:
        values = self._data
        if values is None:
            if self._scope.phase is not EVAL and not self.is_constant:
                return super().data
            if self._is_output:
                values = np.empty(self.shape, object)
            else:
                values = self._read(self._scope.graph.tensor_struct(self.index))
                values.setflags(write=False)
            self._data = values
        return values

    @data.setter
    def data(self, value: Array) -> None:
        self._require_own_array(value)

    def is_held(self) -> bool:
        return False  # the array is a copy, which an op may keep

    def store(self) -> None:
        """After Eval, hand what the op wrote to the runtime, if this is an output."""
        if self._is_output:
            self._store()

    def _store(self) -> None:
        raise NotImplementedError

    def _read(self, struct: structs.TfLiteTensor) -> Array:
        raise NotImplementedError

    def _write(self, content: bytes) -> None:
        struct = self._scope.graph.tensor_struct(self.index)
        if struct.allocation_type == structs.DYNAMIC:
            if not (address := structs.libc.realloc(struct.data, len(content) + SLACK)):
                raise MemoryError
            struct.data, struct.bytes = address, len(content)
        elif struct.bytes != len(content) or (content and not struct.data):
            raise OpError(f"the runtime gave {self.label} no memory")
        ctypes.memmove(struct.data, content, len(content))


class TextTensor(ObjectTensor):
    """Its items are `bytes`. An op may also write `str`, which becomes UTF-8."""

    def _store(self) -> None:
        try:
            content = pack_text(self.data)
        except (TypeError, ValueError) as error:
            is_unwritten = any(item is None for item in self.data.flat)
            problem = "some of its strings are left unwritten" if is_unwritten else error
            raise OpError(f"{self.label}: {problem}") from None
        if too_large := shape_problem([len(content)], 1):
            raise OpError(f"the text of {self.label} {too_large}")
        self._write(content)

    def _read(self, struct: structs.TfLiteTensor) -> Array:
        content = ctypes.string_at(struct.data, struct.bytes) if struct.data else b""
        try:
            return unpack_text(content, self.shape)
        except ValueError as error:
            raise OpError(f"{self.label} {error}") from None


class HandleTensor(ObjectTensor):
    """A variant or resource. Its items are any Python objects, and it is nearly always a scalar."""

    def _store(self) -> None:
        handles, struct = self._scope.handles, self._scope.graph.tensor_struct(self.index)
        if not self.shape and struct.bytes == HANDLE_BYTES and (address := struct.data):
            ctypes.c_int32.from_address(address).value = handles.add(self.data[()])
        else:
            self._write(np.array([*map(handles.add, self.data.flat)], np.int32).tobytes())

    def _read(self, struct: structs.TfLiteTensor) -> Array:
        values = np.empty(self.shape, object)
        if self.is_constant:
            raise OpError(f"{self.label} is a constant {self.type_name}, which has no known format")
        if values.size and (not struct.data or struct.bytes < HANDLE_BYTES * values.size):
            raise OpError(f"nothing wrote {self.label}")
        for offset, position in enumerate(np.ndindex(self.shape) if self.shape else [()]):
            handle = ctypes.c_int32.from_address(struct.data + HANDLE_BYTES * offset).value
            is_stocks = handle >= 0 and self.type_name == "resource"
            values[position] = StockResource(handle) if is_stocks else self._scope.handles[handle]
        return values


CLASSES = {"string": TextTensor, "variant": HandleTensor, "resource": HandleTensor}


def live_tensor(shape: Sequence[int], dtype: Any, *others: Any, **keywords: Any) -> LiveTensor:
    """A live tensor of the class that its type needs. The arguments are those of `Tensor`."""
    kind = CLASSES.get(dtype, LiveTensor) if isinstance(dtype, str) else LiveTensor
    return kind(shape, dtype, *others, **keywords)


def converted(tensors: Iterable[LiveTensor | None]) -> list[ObjectTensor]:
    """Those of a node's tensors that must be converted in each Eval."""
    return [t for t in tensors if isinstance(t, ObjectTensor) and not t.is_constant]
