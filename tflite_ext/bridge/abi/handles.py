"""Python objects as the runtime carries them: each is a number in a variant or resource tensor."""

from __future__ import annotations

import ctypes
from collections.abc import Collection
from dataclasses import dataclass

from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.abi.graph import LiveGraph
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import HANDLE_TYPES
from tflite_ext.core.version_log import MAX_VERSIONS, VersionLog

HANDLE_BYTES = 4
HANDLE_CODES = [code for code, name in structs.TYPE_NAMES.items() if name in HANDLE_TYPES]
RESTART_BELOW = -(2**30)


@dataclass(frozen=True)
class StockResource:
    """One of stock's own variables or hash tables. An op can pass it on, but not look inside."""

    number: int


class Handles(dict[int, object]):
    """The objects that one interpreter's tensors carry, until the call ends and clears them.

    Our numbers are negative, which keeps them apart from stock's resources. They count on from
    call to call, so that a stale one is an error rather than another object.
    """

    __slots__ = ("_logs", "_lowest")

    def __init__(self) -> None:
        self._lowest = 0
        self._logs: dict[int, VersionLog] = {}

    def add(self, value: object) -> int:
        """The handle under which a tensor is to carry the object."""
        if type(value) is StockResource:
            return value.number
        self._lowest = handle = self._lowest - 1
        if isinstance(value, VersionLog):
            self._lowest = handle = (handle // MAX_VERSIONS - 1) * MAX_VERSIONS
            self._logs[handle] = value
            value.begin(handle)
            value = value.value(0)
        self[handle] = value
        return handle

    def __missing__(self, handle: int) -> object:
        step = handle % MAX_VERSIONS
        if log := self._logs.get(handle - step):
            return log.value(step)
        raise OpError("an input carries no object: no op of ours wrote one to it during this call")

    def keep_only(self, carried: Collection[int]) -> None:
        """Drop every object but those of these handles."""
        kept = {
            *carried,
            *(n - n % MAX_VERSIONS for n in carried if n - n % MAX_VERSIONS in self._logs),
        }
        for handle in self.keys() - kept:
            del self[handle]
            self._logs.pop(handle, None)

    def clear(self) -> None:
        super().clear()
        self._logs.clear()
        if self._lowest < RESTART_BELOW:
            self._lowest = 0


def carriers_in(graph: LiveGraph) -> set[int]:
    """The variant and resource tensors."""
    return graph.variants.union(*(graph.tensors_with("type", code) for code in HANDLE_CODES))


def handles_in(graph: LiveGraph, index: int) -> list[int]:
    struct = graph.tensor_struct(index)
    words = ctypes.cast(struct.data, ctypes.POINTER(ctypes.c_int32))
    return list(words[: struct.bytes // HANDLE_BYTES]) if struct.data else []


def retype_variants(graphs: Collection[LiveGraph]) -> None:
    """Make the runtime take every variant tensor for int32, which has room for a handle.

    A variant is a dynamic tensor, and one of those makes WHILE prepare its body at every step.
    """
    if any(map(_moves_a_variant, graphs)):
        return
    for graph in graphs:
        for index in graph.tensors_with("type", structs.VARIANT):
            struct = graph.tensor_struct(index)
            if not struct.data:
                graph.variants.add(index)
                struct.type, struct.allocation_type = structs.INT32, structs.ARENA
                struct.bytes = HANDLE_BYTES * graph.describe(index).size


def _moves_a_variant(graph: LiveGraph) -> bool:
    """Whether this may be a loop's body that returns a variant input in another position.

    WHILE copies int32 results one by one over the body's inputs, so it could lose such a value.
    """
    if graph.file is None:
        return True
    stored = graph.file.subgraphs[graph.number]
    variants = graph.tensors_with("type", structs.VARIANT).intersection(stored.inputs)
    return len(stored.inputs) == len(stored.outputs) and any(
        result in variants and result != given
        for given, result in zip(stored.inputs, stored.outputs, strict=True)
    )
