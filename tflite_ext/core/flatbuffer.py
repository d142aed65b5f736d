"""Flatbuffer tables as dataclasses, read with every offset checked.

The generated Python classes trust the file, and stock's own loader crashes on a damaged one.
"""

from __future__ import annotations

import dataclasses
import functools
import mmap
import struct
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias, TypeVar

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

_Scalar: TypeAlias = tuple[str, int, Callable[..., tuple[Any, ...]]]
_Reference: TypeAlias = tuple[str, int, str, Any, int | None]
_Layout: TypeAlias = tuple[list[_Scalar], list[_Reference], int]
"""Where the fields lie in the tables of a class that share a vtable, and the last unknown one."""


class Reader:
    """Reads a file's tables. `struct` and NumPy refuse whatever would pass the end of the file."""

    def __init__(self, content: bytes | memoryview | mmap.mmap) -> None:
        self._content = content
        self._counts: Counter[str] = Counter()
        self._layouts: dict[tuple[type, int], _Layout] = {}
        # Offsets can share a target, so a small file could ask for endless work.
        self._budget = 8 * len(content) + 2**20

    def root(self, cls: type[T]) -> T:
        try:
            return self._table(cls, _unpack_uint(self._content)[0])
        except ModelError:
            raise
        except (struct.error, ValueError, IndexError, OverflowError):
            raise ModelError(
                f"is truncated or damaged: it has {len(self._content):,} bytes, "
                "but refers to data outside them"
            ) from None

    def _table(self, cls: type[T], position: int) -> T:
        """Loading spends most of its time here, so the usual kinds of field are read in line."""
        content = self._content
        key = cls, position - _unpack_int(content, position)[0]
        scalars, references, unknown = self._layouts.get(key) or self._layout(*key)
        values: dict[str, Any] = {"position": position}
        for name, offset, unpack in scalars:
            values[name] = unpack(content, position + offset)[0]
        for name, offset, kind, of, limit in references:
            at = position + offset
            at += _unpack_uint(content, at)[0]
            if kind == "table":
                values[name] = self._table(of, at)
                continue
            if kind == "union":
                values[name] = self._table(of(values.get(name + "_type", 0)), at)
                continue
            (length,) = _unpack_uint(content, at)
            at += 4
            if kind == "array":
                values[name] = np.frombuffer(content, of, length, at)
                if length > 2**16:  # reading its length may have mapped megabytes around it
                    release_pages(content)
                continue
            if kind == "integers":
                values[name] = struct.unpack_from(f"<{length}i", content, at)
            elif kind == "string":
                content[at + length]  # its final NUL must be in the file too
                values[name] = str(content[at : at + length], "utf-8", "backslashreplace")
            elif kind == "strings":
                values[name] = self._strings(at, length)
            else:
                values[name] = self._tables(of, at, length, name, limit)
            self._budget -= length
            if self._budget < 0:
                raise _endless()
        if unknown:
            content[position + unknown]
            values["has_unknown_fields"] = True
        result = object.__new__(cls)  # absent fields are the class's defaults
        result.__dict__ = values
        return result

    def _tables(
        self, cls: type[T], start: int, length: int, name: str, limit: int | None
    ) -> tuple[T, ...]:
        offsets = struct.unpack_from(f"<{length}I", self._content, start)
        if limit:
            self._counts[name] += length
            if self._counts[name] > limit:
                raise ModelError(f"has {self._counts[name]:,} {name}; the limit is {limit:,}")
        self._budget -= 16 * length
        return tuple([self._table(cls, start + 4 * n + to) for n, to in enumerate(offsets)])

    def _strings(self, start: int, length: int) -> tuple[bytes, ...]:
        strings: list[bytes] = []
        for n, to in enumerate(struct.unpack_from(f"<{length}I", self._content, start)):
            at = start + 4 * n + to
            (size,) = _unpack_uint(self._content, at)
            self._budget -= size
            if self._budget < 0:
                raise _endless()
            strings += struct.unpack_from(f"{size}s", self._content, at + 4)
        return tuple(strings)

    def _layout(self, cls: type, vtable: int) -> _Layout:
        if vtable < 0:
            raise IndexError(vtable)
        (size,) = struct.unpack_from("<H", self._content, vtable)
        offsets = struct.unpack_from(f"<{size // 2}H", self._content, vtable)[2:]
        self._budget -= size
        if self._budget < 0:
            raise _endless()
        fields = slots(cls)
        scalars: list[_Scalar] = []
        references: list[_Reference] = []
        for (name, slot), offset in zip(fields, offsets, strict=False):
            if offset and slot.kind == "scalar":
                scalars.append((name, offset, slot.of.unpack_from))
            elif offset:
                references.append((name, offset, slot.kind, slot.of, slot.limit))
        layout = scalars, references, max(offsets[len(fields) :], default=0)
        self._layouts[cls, vtable] = layout
        return layout


class EditReader(Reader):
    """Reads new tables that point into an original, as if that came right after them.

    Only the original's tables get a position, so the new ones are written again by the next edit.
    """

    def __init__(self, front: bytes, original: bytes | mmap.mmap) -> None:
        super().__init__(front)
        self._original = Reader(original)

    def _table(self, cls: type[T], position: int) -> T:
        if position >= len(self._content):
            return self._original._table(cls, position - len(self._content))
        table = super()._table(cls, position)
        table.position = None
        return table


def release_pages(data: object) -> None:
    """Let go of what was read through a mapped file. It stays in the system's cache."""
    if isinstance(data, mmap.mmap) and hasattr(data, "madvise"):  # Windows trims it by itself
        data.madvise(mmap.MADV_DONTNEED)


def _endless() -> ModelError:
    return ModelError("is damaged: its tables refer to far more data than the file holds")
