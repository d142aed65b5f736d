"""The outputs of a stream, stacked in a temporary file so that memory stays flat."""

from __future__ import annotations

import math
import mmap
import weakref
from collections.abc import Iterator
from types import EllipsisType

import numpy as np

from tflite_ext.core.errors import InputError, RunError, note, printable
from tflite_ext.core.flatbuffer import release_pages
from tflite_ext.core.tensor import Array, Shape
from tflite_ext.core.text import as_text, fixed_width

BLOCK_VALUES = 2**17
FRAME_SHAPES = "/frame_shapes"
"""After an output's name, it names the table of its frames' shapes."""
NO_AXIS = -1


class Stack:
    """One output's values, a frame at a time."""

    def __init__(self, name: str) -> None:
        import tempfile  # slow to import, and only streams need it

        self._name, self._dtype = name, np.dtype(object)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - `arrays` closes it
        weakref.finalize(self, self._file.close)  # a stream that fails never gets that far
        self._strings: list[bytes] = []
        self._shapes: list[Shape] = []
        self._counts: list[int] = []
        """How many frames in a row had each of the shapes."""

    def append(self, values: Array) -> None:
        if self._shapes[-1:] != [values.shape]:
            self._shapes.append(values.shape)
            self._counts.append(0)
        self._counts[-1] += 1
        if values.dtype.kind in "OS":
            self._strings += as_text(values).flat
            return
        try:
            self._dtype = values.dtype
            self._file.write(values.tobytes())
        except OSError as error:
            raise RunError(f"cannot keep the outputs in a temporary file: {error}") from None

    def arrays(self) -> dict[str, Array]:
        """All frames along a new first axis, or if their shapes vary their rows and the shapes."""
        name, (row, *others) = self._name, self._shapes
        if not others:
            return {name: self._values((*self._counts, *row))}
        for shape in others:
            while row and shape[-len(row) :] != row:
                row = row[1:]
        rows = sum(
            count * math.prod(shape[: len(shape) - len(row)])
            for shape, count in zip(self._shapes, self._counts, strict=True)
        )
        rank = max(map(len, self._shapes))
        table = [(*shape, *[NO_AXIS] * (rank - len(shape))) for shape in self._shapes]
        note(
            f"output '{printable(name)}' varies in shape, so its frames are laid end to end, "
            f"and '{printable(name)}{FRAME_SHAPES}' has the shape of each"
        )
        return {
            name: self._values((rows, *row)),
            name + FRAME_SHAPES: np.repeat(table, self._counts, axis=0),
        }

    def _values(self, shape: Shape) -> Array:
        """Its pages take memory only while they are read."""
        with self._file as file:
            if self._dtype.hasobject:
                return fixed_width(as_text(self._strings).reshape(shape))
            file.flush()
            pages = mmap.mmap(file.fileno(), 0) if file.tell() else b""
            return np.ndarray(shape, self._dtype, pages)


class VaryingFrames:
    """Frames that were laid end to end. They are counted and indexed as stacked ones are."""

    ndim = 1

    def __init__(self, name: str, values: Array, shapes: Array) -> None:
        is_table = shapes.ndim == 2 and shapes.dtype.kind in "iu" and (shapes >= NO_AXIS).all()
        sizes = shapes.prod(axis=1, where=shapes != NO_AXIS) if is_table else None
        if sizes is None or sizes.sum() != values.size:
            raise InputError(
                printable(f"'{name}{FRAME_SHAPES}' does not fit the values of '{name}'")
            )
        self._frames, self._shapes = np.split(values.ravel(), np.cumsum(sizes)[:-1]), shapes

    def __len__(self) -> int:
        return len(self._shapes)

    def __getitem__(self, index: int | tuple[int, EllipsisType]) -> Array:
        frame = index[0] if isinstance(index, tuple) else index
        return self._frames[frame].reshape([n for n in self._shapes[frame] if n != NO_AXIS])


def in_blocks(array: Array) -> Iterator[Array]:
    """Consecutive parts along the first axis, each of which leaves memory after its turn."""
    if not isinstance(array.base, mmap.mmap) or not array.ndim:
        yield array
        return
    rows = BLOCK_VALUES * len(array) // array.size + 1
    for start in range(0, len(array), rows):
        yield array[start : start + rows]
        release_pages(array.base)
