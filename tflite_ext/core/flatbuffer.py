"""Flatbuffer tables as dataclasses, read with every offset checked.

The generated Python classes trust the file, and stock's own loader crashes on a damaged one.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import mmap
import operator
import struct
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tflite_ext.core.errors import ModelError


@dataclasses.dataclass(eq=False, repr=False)
class Table:
    """One table of a flatbuffer, whose fields a subclass lists in the schema's order.

    `position` is where it lies in its file. `dataclasses.replace` gives a table with none.
    """

    position: int | None = dataclasses.field(default=None, init=False)
    has_unknown_fields: bool = dataclasses.field(default=False, kw_only=True)


class Slot(NamedTuple):
    """How one field is stored. `of` is its layout, element type or class, by `kind`."""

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


def strings() -> Any:
    """A vector of strings, as a tuple of bytes."""
    return _field(Slot("strings", default=()))


def table(cls: type[Table]) -> Any:
    return _field(Slot("table", cls))


def tables(cls: type[Table], limit: int | None = None) -> Any:
    """A vector of tables. The limit is on their number in the whole file."""
    return _field(Slot("tables", cls, (), limit))


def union(member: Callable[[int], type[Table]]) -> Any:
    """A table whose class `member` chooses, from the number in the field before."""
    return _field(Slot("union", member))


def table_class(name: str, fields: Mapping[str, Slot]) -> type[Table]:
    """A kind of table that is known only at run time. A dataclass would take a millisecond."""
    defaults = {field: slot.default for field, slot in fields.items()}
    return type(name, (Table,), defaults | {"_slots": list(fields.items())})


@functools.cache
def slots(cls: type) -> list[tuple[str, Slot]]:
    """The fields of a kind of table, in the schema's order."""
    declared = [(f.name, f.metadata["slot"]) for f in dataclasses.fields(cls) if f.metadata]
    return getattr(cls, "_slots", declared)


T = TypeVar("T", bound=Table)
_unpack_uint = struct.Struct("<I").unpack_from
_unpack_int = struct.Struct("<i").unpack_from


class Reader:
    """Reads a file's tables. `struct` and NumPy refuse whatever would pass the end of the file.

    Loading spends much of its time here. So the tables that have one layout are read together, a
    field at a time.
    """

    def __init__(self, content: bytes | memoryview | mmap.mmap) -> None:
        self._content = content
        self._counts: Counter[str] = Counter()
        # Offsets can share a target, so a small file could ask for endless work.
        self._budget = 8 * len(content) + 2**20

    def root(self, cls: type[T]) -> T:
        try:
            return self._tables(cls, _unpack_uint(self._content))[0]
        except ModelError:
            raise
        except (struct.error, ValueError, IndexError, OverflowError):
            raise ModelError(
                f"is truncated or damaged: it has {len(self._content):,} bytes, "
                "but refers to data outside them"
            ) from None

    def _tables(self, cls: type[T], positions: Sequence[int]) -> list[T]:
        content, new = self._content, object.__new__
        tables = [new(cls) for _ in positions]  # absent fields are the class's defaults
        by_vtable = defaultdict(list)
        for table, position in zip(tables, positions, strict=True):
            table.position = position
            by_vtable[position - _unpack_int(content, position)[0]].append(table)
        kind: type = cls
        for vtable, alike in by_vtable.items():
            self._fill(alike, slots(kind), vtable)
        return tables

    def _fill(self, tables: list[Any], fields: list[tuple[str, Slot]], vtable: int) -> None:
        content = self._content
        if vtable < 0:
            raise IndexError(vtable)
        (size,) = struct.unpack_from("<H", content, vtable)
        offsets = struct.unpack_from(f"<{size // 2}H", content, vtable)[2:]
        self._spend(size)
        for (name, slot), offset in zip(fields, offsets, strict=False):
            if offset and slot.kind == "scalar":
                unpack = slot.of.unpack_from
                for table in tables:
                    setattr(table, name, unpack(content, table.position + offset)[0])
            elif offset:
                places = (table.position + offset for table in tables)
                targets = [at + _unpack_uint(content, at)[0] for at in places]
                values = self._referred_to(tables, name, slot, targets)
                for table, value in zip(tables, values, strict=True):
                    setattr(table, name, value)
        if unknown := max(offsets[len(fields) :], default=0):
            for table in tables:
                content[table.position + unknown]
                table.has_unknown_fields = True

    def _referred_to(self, owners: list[Any], name: str, slot: Slot, at: list[int]) -> list[Any]:
        content = self._content
        if slot.kind == "table":
            return self._tables(slot.of, at)
        if slot.kind == "union":
            return self._members([getattr(owner, name + "_type") for owner in owners], slot, at)
        if slot.kind == "array":
            return [self._array(slot.of, start) for start in at]
        lengths = [_unpack_uint(content, start)[0] for start in at]
        self._spend(sum(lengths))
        spans = zip([start + 4 for start in at], lengths, strict=True)
        if slot.kind == "integers":
            return [struct.unpack_from(f"<{length}i", content, start) for start, length in spans]
        if slot.kind == "string":
            content[max(map(operator.add, at, lengths)) + 4]  # each has a final NUL in the file
            return [str(content[s : s + n], "utf-8", "backslashreplace") for s, n in spans]
        if slot.kind == "strings":
            return [tuple(map(self._bytes, self._offsets(*span))) for span in spans]
        # A length that passes the end of the file is damage, and no count to report.
        content[max(start + 4 * n for start, n in zip(at, lengths, strict=True))]
        self._counts[name] += sum(lengths)
        if slot.limit and self._counts[name] > slot.limit:
            raise ModelError(f"has {self._counts[name]:,} {name}; the limit is {slot.limit:,}")
        self._spend(16 * sum(lengths))
        return [tuple(self._tables(slot.of, self._offsets(*span))) for span in spans]

    def _members(self, members: list[int], union: Slot, positions: list[int]) -> list[Table]:
        by_member = defaultdict(list)
        for member, position in zip(members, positions, strict=True):
            by_member[member].append(position)
        read = {m: iter(self._tables(union.of(m), found)) for m, found in by_member.items()}
        return [next(read[member]) for member in members]

    def _array(self, dtype: np.dtype[Any], start: int) -> Any:
        (length,) = _unpack_uint(self._content, start)
        if length > 2**16:  # reading its length may have mapped megabytes around it
            release_pages(self._content)
        return np.frombuffer(self._content, dtype, length, start + 4)

    def _offsets(self, start: int, length: int) -> list[int]:
        """Where a vector's offsets lead."""
        offsets = struct.unpack_from(f"<{length}I", self._content, start)
        return list(map(operator.add, offsets, itertools.count(start, 4)))

    def _bytes(self, start: int) -> bytes:
        (size,) = _unpack_uint(self._content, start)
        self._spend(size)
        found: bytes = struct.unpack_from(f"{size}s", self._content, start + 4)[0]
        return found

    def _spend(self, work: int) -> None:
        self._budget -= work
        if self._budget < 0:
            raise ModelError("is damaged: its tables refer to far more data than the file holds")


class EditReader(Reader):
    """Reads new tables that point into an original, as if that came right after them.

    Only the original's tables get a position, so the new ones are written again by the next edit.
    """

    def __init__(self, front: bytes, original: bytes | mmap.mmap) -> None:
        super().__init__(front)
        self._original = Reader(original)

    def _tables(self, cls: type[T], positions: Sequence[int]) -> list[T]:
        end = len(self._content)
        new = super()._tables(cls, [at for at in positions if at < end])
        for table in new:
            table.position = None
        old = self._original._tables(cls, [at - end for at in positions if at >= end])
        sides = iter(new), iter(old)
        return [next(sides[at >= end]) for at in positions]


def release_pages(data: object) -> None:
    """Let go of what was read through a mapped file. It stays in the system's cache."""
    if isinstance(data, mmap.mmap) and hasattr(data, "madvise"):  # Windows trims it by itself
        data.madvise(mmap.MADV_DONTNEED)
