"""The outputs of a stream, stacked in a temporary file so that memory stays flat."""

from __future__ import annotations

import mmap
import weakref
from collections.abc import Iterator

import numpy as np

from tflite_ext.core.errors import RunError, printable
from tflite_ext.core.flatbuffer import release_pages
from tflite_ext.core.tensor import Array
from tflite_ext.core.text import as_text, fixed_width

BLOCK_VALUES = 2**17


class Stack:
    """One output's values, a frame at a time."""

    def __init__(self, name: str) -> None:
        self._name, self._count = name, 0
        import tempfile  # slow to import, and only streams need it

        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - `array` closes it
        weakref.finalize(self, self._file.close)  # a stream that fails never gets that far
        self._strings: list[Array] = []
        self._first: Array | None = None

    def append(self, values: Array) -> None:
        self._first = values if self._first is None else self._first
        if values.shape != self._first.shape:
            raise RunError(
                f"output '{printable(self._name)}' has shape {list(values.shape)} in frame "
                f"{self._count} but had {list(self._first.shape)}, so the frames cannot be stacked"
            )
        self._count += 1
        if values.dtype.kind in "OS":
            self._strings.append(as_text(values))
            return
        try:
            self._file.write(values.tobytes())
        except OSError as error:
            raise RunError(f"cannot keep the outputs in a temporary file: {error}") from None

    def array(self) -> Array:
        """All frames along a new first axis. Its pages take memory only while they are read."""
        assert self._first is not None
        with self._file as file:
            if self._strings:
                return fixed_width(np.stack(self._strings))
            file.flush()
            pages = mmap.mmap(file.fileno(), 0) if self._first.size else b""
            return np.ndarray((self._count, *self._first.shape), self._first.dtype, pages)


def in_blocks(array: Array) -> Iterator[Array]:
    """Consecutive parts along the first axis, each of which leaves memory after its turn."""
    if not isinstance(array.base, mmap.mmap) or not array.ndim:
        yield array
        return
    rows = BLOCK_VALUES * len(array) // array.size + 1
    for start in range(0, len(array), rows):
        yield array[start : start + rows]
        release_pages(array.base)
