"""What a plan asks of a device, described without any API."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources
from typing import TypeAlias

import numpy as np

from tflite_ext.backends.gpu.devices import Device
from tflite_ext.core.tensor import Array, DType

Setting: TypeAlias = int | tuple[int, ...]

SPECIALIZE_FROM = 2**20  # elements; a smaller tensor would never earn back its own build
MAX_ELEMENTS = 2**31 - 2**16  # kernels index with an int, and may look a little past the end
MAX_PACK_BYTES = 16
UNIVERSAL_TYPES = ("float16", "float32")  # any other needs 64-bit integers


@dataclass(frozen=True)
class Program:
    """Source files, and the names in capitals that they are written in terms of.

    `defines` are always compiled in. `settings` are too if the program is `specialized`;
    otherwise the kernels read them from a buffer, so that one build serves every node of a type.
    A setting that is a tuple is read as NAME(index).
    """

    files: tuple[str, ...]
    defines: Mapping[str, str | int]
    settings: Mapping[str, Setting]
    specialized: bool

    def stored_settings(self) -> Array:
        """One slot for each setting. A tuple's slot says where its entries start."""
        slots: list[int] = []
        entries: list[int] = []
        for value in self.settings.values():
            if isinstance(value, tuple):
                slots.append(len(self.settings) + len(entries))
                entries += value
            else:
                slots.append(value)
        return np.array(slots + entries, np.int64).astype(np.int32)


@dataclass(frozen=True)
class Step:
    """One run of a kernel over `items`, each of which is LANES neighbouring elements or more."""

    kernel: str
    items: int
    buffers: tuple[str, ...]


@dataclass(frozen=True)
class Recipe:
    """All that is needed to run a plan on a device: a program, and the steps to take with it.

    Steps name their buffers: "x" and "alpha" are the node's inputs, "y" is its output, "scratch"
    carries values from one step to the next, and any other name is one of `tables`.
    """

    program: Program
    steps: tuple[Step, ...]
    dtype: DType
    largest_tensor: int
    tables: Mapping[str, Array] = field(default_factory=dict)
    scratch_bytes: int = 0
    needs_float64: bool = False

    def fits(self, device: Device) -> bool:
        sizes = [self.largest_tensor * self.dtype.itemsize, self.scratch_bytes]
        sizes += [table.nbytes for table in self.tables.values()]
        return (
            max(self.largest_tensor, self.scratch_bytes // 4) <= MAX_ELEMENTS
            and max(sizes) <= device.max_buffer_bytes
            and (device.has_float64 or not self.needs_float64)
            and (device.has_int64 or self.dtype.name in UNIVERSAL_TYPES)
        )


@functools.cache
def source_file(package: str, file: str) -> str:
    return resources.files(package).joinpath(file).read_text("utf-8")
