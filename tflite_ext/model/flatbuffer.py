"""Flatbuffer tables as dataclasses, read with every offset checked.

The generated Python classes trust the file, and stock's own loader crashes on a damaged one.
"""

from __future__ import annotations

import dataclasses
import functools
import struct
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tflite_ext.errors import ModelError


@dataclasses.dataclass(eq=False, repr=False)
class Table:
    """Fields follow the schema's order. `dataclasses.replace` gives a table with no position."""

    position: int | None = dataclasses.field(default=None, init=False)
    has_unknown_fields: bool = dataclasses.field(default=False, kw_only=True)


class Slot(NamedTuple):
    kind: str
    of: Any = None
    default: Any = None
    limit: int | None = None


def _field(slot: Slot) -> Any:
    return dataclasses.field(default=slot.default, metadata={"slot": slot})


def scalar(code: str, default: int = 0) -> Any:
    return _field(Slot("scalar", struct.Struct("<" + code), default))


def integers() -> Any:
    """A short vector of int32, as a tuple."""
    return _field(Slot("integers", default=()))


def array(dtype: str) -> Any:
    """A vector of any length, as a view of the file; None if absent."""
    return _field(Slot("array", np.dtype(dtype)))


def string() -> Any:
    return _field(Slot("string", default=""))


def table(cls: type[Table]) -> Any:
    return _field(Slot("table", cls))


def tables(cls: type[Table], limit: int | None = None) -> Any:
    """A vector of tables. The limit is on their number in the whole file."""
    return _field(Slot("tables", cls, (), limit))


def union(members: Mapping[int, type[Table]]) -> Any:
    """A table whose type is in the field before. Of unlisted types only the outline is checked."""
    return _field(Slot("union", members))


@functools.cache
def slots(cls: type) -> list[tuple[str, Slot]]:
    return [(f.name, f.metadata["slot"]) for f in dataclasses.fields(cls) if f.metadata]


T = TypeVar("T", bound=Table)
_UINT = struct.Struct("<I")
_INT = struct.Struct("<i")
_USHORT = struct.Struct("<H")


class Reader:
    def __init__(self, content: bytes | memoryview) -> None:
        self._content = content
        self._counts: Counter[str] = Counter()
        self._vtables: dict[int, tuple[int, ...]] = {}
        # Offsets can share a target, so a small file could ask for endless work.
        self._budget = 8 * len(content) + 2**20

    def root(self, cls: type[T]) -> T:
        return self._table(cls, self._follow(0))

    def _table(self, cls: type[T], position: int) -> T:
        offsets = self._vtable(position - self._read(_INT, position))
        fields = slots(cls)  # type: ignore[arg-type]
        self._spend(4 + len(offsets))
        if offsets:
            self._require(position, max(offsets) + 1)
        present = [
            (*field, position + at) for field, at in zip(fields, offsets, strict=False) if at
        ]
        for name, slot, at in present:
            if slot.limit:
                self._count(name, self._read(_UINT, self._follow(at)), slot.limit)
        values: dict[str, Any] = {}
        for name, slot, at in present:
            if slot.kind == "scalar":
                values[name] = self._read(slot.of, at)
            elif slot.kind == "union":
                member = slot.of.get(values.get(f"{name}_type"), Table)
                values[name] = self._table(member, self._follow(at))
            else:
                values[name] = self._referenced(slot, self._follow(at))
        result = cls(**values, has_unknown_fields=any(offsets[len(fields) :]))
        result.position = position
        return result

    def _referenced(self, slot: Slot, position: int) -> Any:
        if slot.kind == "table":
            return self._table(slot.of, position)
        length, start = self._read(_UINT, position), position + 4
        if slot.kind == "array":
            self._require(start, length * slot.of.itemsize)
            return np.frombuffer(self._content, slot.of, length, start)
        self._require(start, length + 1 if slot.kind == "string" else 4 * length)
        self._spend(length)
        if slot.kind == "string":
            return str(self._content[start : start + length], errors="backslashreplace")
        if slot.kind == "integers":
            return struct.unpack_from(f"<{length}i", self._content, start)
        return tuple(self._table(slot.of, self._follow(start + 4 * i)) for i in range(length))

    def _vtable(self, position: int) -> tuple[int, ...]:
        if position not in self._vtables:
            size = self._read(_USHORT, position)
            self._require(position, size)
            count = max(0, size // 2 - 2)
            self._vtables[position] = struct.unpack_from(f"<{count}H", self._content, position + 4)
        return self._vtables[position]

    def _follow(self, position: int) -> int:
        return position + self._read(_UINT, position)

    def _read(self, layout: struct.Struct, position: int) -> int:
        self._require(position, layout.size)
        value: int = layout.unpack_from(self._content, position)[0]
        return value

    def _require(self, position: int, size: int) -> None:
        if position < 0 or position + size > len(self._content):
            raise ModelError(
                f"is truncated or damaged: it has {len(self._content):,} bytes, "
                f"but refers to byte {position + size if position >= 0 else position:,}"
            )

    def _count(self, name: str, added: int, limit: int) -> None:
        self._counts[name] += added
        if self._counts[name] > limit:
            found = f"{self._counts[name]:,} {name}"
            if 4 * added > len(self._content):
                raise ModelError(f"is truncated or damaged: it claims {found}")
            raise ModelError(f"has {found}; the limit is {limit:,}")

    def _spend(self, work: int) -> None:
        self._budget -= work
        if self._budget < 0:
            raise ModelError("is damaged: its tables refer to far more data than the file holds")
