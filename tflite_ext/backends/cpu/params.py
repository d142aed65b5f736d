"""The parameters of a kernel: named fields in Python, and a struct of the same name in C."""

from __future__ import annotations

import ctypes
import functools
import typing
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, TypeAlias, dataclass_transform

import numpy as np
import numpy.typing as npt

from tflite_ext.core.tensor import Array

CACHE_LINE = 64
_STORED_AS_GIVEN = frozenset({int, bool, float, type(None)})


@dataclass(frozen=True, eq=False)
class Scratch:
    """Memory that a kernel writes, so no two interpreters may share it.

    It starts on a cache line, and holds zeros before the first call.
    """

    bytes: int

    def allocate(self) -> Array:
        memory = np.zeros(self.bytes + CACHE_LINE, np.uint8)
        start = -memory.ctypes.data % CACHE_LINE
        return memory[start : start + self.bytes]


class KeptScratch(Scratch):
    """Scratch that the recipes for one node's shapes share, so that a resize keeps its contents."""

    def allocate(self) -> Array:
        return self._memory

    @functools.cached_property
    def _memory(self) -> Array:
        return super().allocate()


Value: TypeAlias = int | float | Array | Scratch | None


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Params:
    """Mirrors the C struct that has the subclass's name, field by field.

    - `int` is an `int64_t`, and `float` a `double`.
    - `Array` points to a constant table; with `| None`, it can be NULL.
    - `Scratch` points to memory that the kernel writes.
    - Another `Params` is that struct.
    - `Annotated[tuple[Item, ...], length]` is an array of structs, with zeros after the last item.

    It is no dataclass, because making those would slow down every start.
    """

    __slots__ = ("__dict__", "_converted")
    _names: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        cls._names += tuple(cls.__annotations__)

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)
        self._converted: tuple[Any, ...] = ()

    def values(self, prefix: str = "") -> Iterator[tuple[str, Value]]:
        """Every number and pointer, with its C designator, such as `.rows.first`."""
        for name in self._names:
            value = getattr(self, name)
            if isinstance(value, Params):
                yield from value.values(f"{prefix}.{name}")
            elif isinstance(value, tuple):
                for index, item in enumerate(value):
                    yield from item.values(f"{prefix}.{name}[{index}]")
            else:
                yield f"{prefix}.{name}", value

    def pack(self) -> ctypes.Structure:
        """The struct, with fresh scratch memory. It keeps all that it points to alive."""
        memory: list[object] = [self]
        layout = struct_type(type(self))  # type: ignore[arg-type]
        struct = layout(*self._stored_fields(memory))
        vars(struct)["memory"] = memory
        return struct

    def _stored_fields(self, memory: list[object]) -> tuple[Any, ...]:
        """The fields as ctypes takes them. New scratch memory is added to `memory`."""
        if self._converted:
            return self._converted
        fields, had = map(vars(self).__getitem__, self._names), len(memory)
        stored = tuple([f if type(f) in _STORED_AS_GIVEN else _stored(f, memory) for f in fields])
        if len(memory) == had:  # with no scratch, a part that outlives a resize can be used again
            self._converted = stored
        return stored


def table(values: npt.ArrayLike, dtype: npt.DTypeLike = np.int64) -> Array:
    """Values as C reads them through a pointer."""
    return np.ascontiguousarray(values, dtype).ravel()


@functools.cache
def struct_type(params: type[Params], pointer: Any = ctypes.c_void_p) -> type[ctypes.Structure]:
    """The layout, by this platform's rules; `pointer` can be another platform's."""

    def c_type(hint: Any) -> Any:
        if typing.get_origin(hint) is Annotated:
            items, length = typing.get_args(hint)
            return c_type(typing.get_args(items)[0]) * length
        if hint in (int, float):
            return ctypes.c_int64 if hint is int else ctypes.c_double
        return struct_type(hint, pointer) if Params in getattr(hint, "__mro__", ()) else pointer

    hints = typing.get_type_hints(params, include_extras=True)
    fields = [(name, c_type(hints[name])) for name in params._names]
    return type(params.__name__, (ctypes.Structure,), {"_fields_": fields})


def _stored(value: Any, memory: list[object]) -> Any:
    if isinstance(value, Params):
        return value._stored_fields(memory)
    if isinstance(value, tuple):
        return tuple([item._stored_fields(memory) for item in value])
    if isinstance(value, Scratch):
        memory.append(value := value.allocate())
    return value.__array_interface__["data"][0] if isinstance(value, np.ndarray) else value
