"""Tensors whose data is the interpreter's own memory."""

from __future__ import annotations

import enum
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.abi.graph import LiveGraph
from tflite_ext.bridge.abi.handles import Handles
from tflite_ext.core.errors import OpError, printable
from tflite_ext.core.tensor import Array, Shape, Tensor


class Phase(enum.Enum):
    """What a node is doing, which decides what its op may do with its tensors."""

    IDLE, PREPARE, EVAL = range(3)


IDLE, PREPARE, EVAL = Phase


class Scope:
    """What a node's tensors share: where they live, and what the node is doing.

    `owner` is whatever must stay alive for the memory to stay valid. `handles` has the objects
    that the interpreter's variant and resource tensors carry.
    """

    __slots__ = ("graph", "handles", "owner", "phase")

    def __init__(self, graph: LiveGraph, owner: object, handles: Handles) -> None:
        self.graph = graph
        self.handles = handles
        self.owner = owner
        self.phase = IDLE


class _Memory:
    """The base of a view. Through it, a view that outlives the interpreter keeps it alive."""

    def __init__(self, interface: dict[str, Any], owner: object) -> None:
        self.__array_interface__ = interface
        self._owner = owner


class LiveTensor(Tensor):
    """An input or output of a node in a running interpreter, as the node's op sees it.

    It is made anew for each Prepare. Only `data`, `resize` and `mark_dynamic` reach the runtime.
    """

    is_view = True
    """Whether `data` is the runtime's memory itself, rather than converted from and to it."""

    _mapped: tuple[int | None, Shape] | None = None

    @property
    def label(self) -> str:
        return f"tensor '{printable(self.name)}'"

    def attach(self, scope: Scope, *, is_output: bool) -> None:
        """Join the node's scope, or refuse a tensor that no op could read."""
        struct = scope.graph.tensor_struct(self.index)
        if (self.dtype.hasobject and self.is_view) or struct.sparsity:
            what = "sparse" if struct.sparsity else f"{self.type_name}, a type that NumPy lacks"
            raise OpError(f"{self.label} is {what}")
        self._scope = scope
        self._is_output = is_output
        self.is_constant = struct.allocation_type == structs.READ_ONLY
        self.is_resized = False
        if self.is_constant:
            self.map()

    def map(self) -> None:
        """Point the view at the memory as it is now."""
        struct = self._scope.graph.tensor_struct(self.index)
        if not self.size:
            self._data, self._mapped = np.empty(self.shape, self.dtype), None
            return
        if not struct.data or struct.bytes < self.size * self.dtype.itemsize:
            raise OpError(f"the runtime gave {self.label} no memory")
        if self._data is not None and self._mapped == (struct.data, self.shape):
            return
        self._mapped = struct.data, self.shape
        interface = {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": (struct.data, not (self._is_output or self.is_variable)),
        }
        self._data = np.asarray(_Memory(interface, self._scope.owner))

    @property
    def data(self) -> Array:
        if self._scope.phase is EVAL or self.is_constant:
            return self._data  # type: ignore[return-value]
        raise OpError(f"{self.label} is not constant, so it has data only in Eval")

    @data.setter
    def data(self, value: Array) -> None:
        self._require_own_array(value)

    def resize(self, shape: Iterable[int]) -> None:
        phase = self._scope.phase
        sizes = tuple(shape)
        if self._is_output and phase is EVAL and sizes == self.shape:
            return
        sizes = self._checked(sizes)
        if not self._is_output or phase is IDLE or (phase is EVAL and not self.is_dynamic):
            raise OpError("only outputs can be resized: in Prepare, or in Eval once marked dynamic")
        if phase is EVAL and self.is_held():
            raise OpError("an output is resized while a view of its old data is still held")
        self._scope.graph.resize(self.index, sizes)
        self.shape, self.is_resized = sizes, True
        if phase is EVAL:
            self.map()

    def mark_dynamic(self) -> None:
        if not self._is_output or self._scope.phase is not PREPARE:
            raise OpError("only outputs can be marked dynamic, and only in Prepare")
        self._scope.graph.mark_dynamic(self.index)
        self.is_dynamic, self.is_resized = True, False

    def is_held(self) -> bool:
        """Whether anyone else has the view, or a view of it."""
        return self._data is not None and sys.getrefcount(self._data) > 2

    def _require_own_array(self, value: Array) -> None:
        if value is not self._data:  # `data += 1` assigns the same view back
            raise OpError("data cannot be replaced; write into it, as in data[...] = values")
