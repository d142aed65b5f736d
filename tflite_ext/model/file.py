"""The bytes that a model, its edits and its parts all share."""

from __future__ import annotations

import ctypes
import mmap
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tflite_ext.core.errors import ModelError, printable
from tflite_ext.core.flatbuffer import release_pages
from tflite_ext.core.tensor import Array

LARGE = 2**24
"""From this size on, a copy of a file costs more than the rest of a job."""


@dataclass(frozen=True, eq=False)
class ModelFile:
    """A file's bytes: in memory, or mapped from `path` and so read only where they are used.

    A mapped file is pickled as its path. `stamp` tells whether it is still the same file.
    """

    data: bytes | mmap.mmap
    path: str | None = None
    stamp: tuple[int, ...] = ()

    @classmethod
    def mapped(cls, path: str) -> ModelFile:
        with Path(path).open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            return cls(data, os.path.realpath(path), _stamp(Path(path)))

    def __len__(self) -> int:
        return len(self.data)

    def __reduce__(self) -> tuple[Any, ...]:
        return (_mapped_again, (self.path, self.stamp)) if self.path else (ModelFile, (self.data,))

    def require_unchanged(self) -> None:
        if self.path and not (Path(self.path).exists() and _stamp(Path(self.path)) == self.stamp):
            raise ModelError(f"{printable(self.path)} was changed while it was in use")

    def without(self, arrays: Iterable[Array]) -> ModelFile:
        """A copy with zeros in place of these views of it. Zeros take no memory until written."""
        copy = bytes(len(self))
        source, target = (np.frombuffer(data, np.uint8).ctypes.data for data in (self.data, copy))
        holes = sorted((array.ctypes.data - source, array.nbytes) for array in arrays)
        start = 0
        for offset, size in [*holes, (len(self), 0)]:
            ctypes.memmove(target + start, source + start, max(offset - start, 0))
            release_pages(self.data)
            start = max(start, offset + size)
        return ModelFile(copy)


def _mapped_again(path: str, stamp: tuple[int, ...]) -> ModelFile:
    ModelFile(b"", path, stamp).require_unchanged()
    return ModelFile.mapped(path)


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
