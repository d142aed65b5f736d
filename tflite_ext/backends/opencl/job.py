"""What a plan asks of a device, described without OpenCL itself."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources
from typing import TypeAlias

import numpy as np

from tflite_ext.backends.opencl.devices import Device
from tflite_ext.ops.fixed_point import Rescale
from tflite_ext.tensor import Array, DType

Setting: TypeAlias = int | tuple[int, ...]

SPECIALIZE_FROM = 2**20  # elements; a smaller tensor would never earn back its own build
MAX_ELEMENTS = 2**31 - 2**16  # kernels index with an int, and may look a little past the end
MAX_PACK_BYTES = 16
C_TYPES = {
    "int8": "char",
    "uint8": "uchar",
    "int16": "short",
    "int32": "int",
    "uint32": "uint",
    "int64": "long",
    "float16": "ushort",  # only its bits: arithmetic on half would need cl_khr_fp16
    "float32": "float",
    "float64": "double",
}
WORDS = {1: "uchar", 2: "ushort", 4: "uint", 8: "uint2", 16: "uint4"}


@dataclass(frozen=True)
class Program:
    """Source files, and the macros that they are written in terms of.

    `defines` are always compiled in. `settings` are too if the program is `specialized`;
    otherwise the kernels read them from a buffer, so that one build serves every node of a type.
    A setting that is a tuple is read as NAME(index).
    """

    files: tuple[str, ...]
    defines: Mapping[str, str | int]
    settings: Mapping[str, Setting]
    specialized: bool

    def source(self) -> str:
        macros = [f"{name} {value}" for name, value in self.defines.items()]
        for slot, (name, value) in enumerate(self.settings.items()):
            macros.append(_fixed(name, value) if self.specialized else _stored(name, value, slot))
        prelude = "".join(f"#define {macro}\n" for macro in macros)
        return prelude + "".join(map(_read, ("common.cl", *self.files)))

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
    """One run of a kernel, whose arguments are `items`, the settings and then `buffers`."""

    kernel: str
    items: int
    buffers: tuple[str, ...]


@dataclass(frozen=True)
class Job:
    """The steps of one node.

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
            and (device.has_int64 or not self.needs_int64)
        )

    @property
    def needs_int64(self) -> bool:
        """Integers are rescaled and summed in `long`, and a double's sign is flipped in one."""
        return self.dtype.name not in ("float16", "float32")


def widest_lanes(dtype: DType, run: int) -> int:
    """The most elements that one access can move, if packs must tile a run of this length."""
    return math.gcd(run, MAX_PACK_BYTES // dtype.itemsize)


def element_defines(dtype: DType, lanes: int) -> dict[str, str | int]:
    """What common.cl needs to know."""
    return {
        "ELEMENT": C_TYPES[dtype.name],
        "FLOAT_BITS": 8 * dtype.itemsize if dtype.kind == "f" else 0,
        "LANES": lanes,
        "WORD": WORDS[lanes * dtype.itemsize],
    }


def rescale_settings(rescale: Rescale | None) -> dict[str, Setting]:
    return {
        "RESCALES": rescale is not None,
        "ZERO_POINT": rescale.input_zero_point if rescale else 0,
        "OUTPUT_ZERO_POINT": rescale.output_zero_point if rescale else 0,
        "MANTISSA": int(rescale.multiplier.mantissa) if rescale else 0,
        "EXPONENT": int(rescale.multiplier.exponent) if rescale else 0,
    }


def _fixed(name: str, value: Setting) -> str:
    if isinstance(value, tuple):
        choices = "".join(f"(i) == {index} ? {entry} : " for index, entry in enumerate(value))
        return f"{name}(i) ({choices}0)"
    return f"{name} ((int){value:d})"


def _stored(name: str, value: Setting, slot: int) -> str:
    if isinstance(value, tuple):
        return f"{name}(i) settings[settings[{slot}] + (i)]"
    return f"{name} settings[{slot}]"


@functools.cache
def _read(file: str) -> str:
    """With a marker, so that a compiler's messages name the file and its own lines."""
    return f'#line 1 "{file}"\n' + resources.files(__package__).joinpath(file).read_text("utf-8")
