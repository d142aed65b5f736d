"""A kernel before it is loaded: its name in C, and its parameters."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import numpy.typing as npt

from tflite_ext.backends.cpu.instruction_sets import InstructionSet
from tflite_ext.ops.fixed_point import Multiplier
from tflite_ext.ops.window import Axis
from tflite_ext.tensor import Array

Field: TypeAlias = int | float | Array | None
"""Eight bytes of a C struct: an int64, a double, or a pointer, which None makes NULL."""

CACHE_LINE = 64
WORK_PER_THREAD = 2**19
"""In bytes copied, or the like: about 15 microseconds, which is what waking a thread costs."""


@dataclass(frozen=True)
class Recipe:
    """`fields` are those of the kernel's parameter struct, in order and with structs flattened."""

    symbol: str
    fields: tuple[Field, ...] = ()
    threads: int = 1

    def pack(self) -> ctypes.Array[ctypes.c_uint64]:
        """The struct, which keeps the arrays that it points to alive."""
        words = (ctypes.c_uint64 * max(len(self.fields), 1))(*map(word_of, self.fields))
        vars(words)["recipe"] = self
        return words


NOTHING = Recipe("tfx_nothing")


@dataclass(frozen=True)
class Target:
    """What a kernel may use."""

    isa: InstructionSet
    threads: int
    work_per_thread: int = WORK_PER_THREAD

    def threads_for(self, work: float) -> int:
        return max(1, min(self.threads, int(work // self.work_per_thread)))

    def symbol(self, kernel: str) -> str:
        return f"tfx_{kernel}_{self.isa.name}"


def word_of(field: Field) -> int:
    if isinstance(field, np.ndarray):
        return int(field.ctypes.data)
    if isinstance(field, float):
        return int.from_bytes(struct.pack("<d", field), "little")
    return int(field or 0) % 2**64


def table(values: npt.ArrayLike, dtype: npt.DTypeLike = np.int64) -> Array:
    return np.array(values, dtype, order="C").ravel()


def scratch(count: int, dtype: npt.DTypeLike = np.float32) -> Array:
    """Zeros that start on a cache line."""
    size = count * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(dtype)


def round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def axis_fields(axes: Iterable[Axis]) -> Iterator[Field]:
    """`Axis` in common.h."""
    for axis in axes:
        whole = np.flatnonzero(axis.count == axis.filter)
        yield from (axis.size, axis.filter, axis.stride, axis.dilation, axis.before, axis.output)
        yield from (int(whole[0]), int(whole[-1]) + 1) if whole.size else (0, 0)
        yield from (table(axis.first), table(axis.count))


def rescale_fields(input_zero: int, output_zero: int, multiplier: Multiplier) -> tuple[int, ...]:
    """`Rescale` in common.h."""
    return input_zero, output_zero, multiplier.mantissa.item(), multiplier.exponent.item()
