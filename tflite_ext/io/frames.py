"""Cutting a long array, which may come in blocks, into the frames that an input takes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tflite_ext.core.errors import InputError, note, printable
from tflite_ext.core.tensor import Array, Shape, Tensor


class Framing(NamedTuple):
    """A frame is `length` steps along one `axis` of the long array, reshaped to `shape`."""

    axis: int
    length: int
    shape: Shape

    def arranged(self, steps: Array) -> Array:
        return (np.moveaxis(steps, 0, self.axis) if self.axis else steps).reshape(self.shape)


def framing(port: Tensor, given: Shape, hop: int | None) -> Framing:
    """How an array of the `given` shape divides into frames. Axes of size 1 do not count.

    A first size of -1 stands for a number of rows that is not known yet.
    """
    label = f"input '{printable(port.name)}'"
    shape = _frame_shape(port, hop, label)
    axes = [axis for axis, size in enumerate(given) if size != 1]
    have, want = [given[axis] for axis in axes], [size for size in shape if size != 1]
    if have == want:
        return Framing(axes[0] if axes else 0, want[0] if want else 1, shape)
    if have and (have[1:] == want or have[1:] == [math.prod(want)]):  # a stack of whole frames
        return Framing(axes[0], 1, shape)
    unequal = [n for n, (a, b) in enumerate(zip(have, want, strict=False)) if a != b]
    if len(have) == len(want) and len(unequal) == 1:
        return Framing(axes[unequal[0]], want[unequal[0]], shape)
    row = math.prod(have[1:])
    if have and len(want) == 1 and row and want[0] % row == 0:  # rows that lie end to end
        if row > 1:
            note(f"{label}: a frame is {want[0] // row:,} rows of {row:,} values, laid end to end")
        return Framing(axes[0], want[0] // row, shape)
    shown = ", ".join("rows" if size < 0 else str(size) for size in given)
    raise InputError(
        f"{label} takes frames of {list(port.shape_signature)}, which "
        f"[{shown}] does not divide into; all axes but one must agree"
    )


def _frame_shape(port: Tensor, hop: int | None, label: str) -> Shape:
    """A dynamic batch is 1, and a frame of dynamic length is as long as the hop."""
    shape = [*port.shape_signature]
    if len(shape) > 1 and shape[0] == -1 and (max(shape) != 1 or hop is None):
        shape[0] = 1
    if -1 in shape:
        if hop is None:
            raise InputError(f"{label} takes frames of any length; choose one with `hop`")
        shape[len(shape) - 1 - shape[::-1].index(-1)] = hop
    return tuple(1 if size == -1 else size for size in shape)


class Cutter:
    """Yields the frames of blocks of steps. Afterwards, `dropped` steps were in no whole frame."""

    def __init__(self, blocks: Iterable[Array], length: int, hop: int) -> None:
        self._blocks, self._length, self._hop = blocks, length, hop
        self.dropped = 0

    def __iter__(self) -> Iterator[Array]:
        held: list[Array] = []
        start = end = count = 0  # of the next frame, of the last one, and of all held steps
        for block in self._blocks:
            held.append(np.array(block))  # a live source may fill the same array again
            count += len(block)
            if count < start + self._length:
                continue
            steps = np.concatenate(held) if len(held) > 1 else held[0]
            while (stop := start + self._length) <= count:
                yield steps[start:stop]
                start, end = start + self._hop, stop
            used = min(start, count)
            held, start, end, count = [steps[used:]], start - used, end - used, count - used
        self.dropped = max(0, count - max(start, end))
