"""The instruction sets that the kernels are compiled for, and the choice among them."""

from __future__ import annotations

import os
import platform
from typing import NamedTuple

from tflite_ext.backends.cpu import library
from tflite_ext.core.errors import UsageError

VARIABLE = "TFLITE_EXT_ISA"


class InstructionSet(NamedTuple):
    name: str
    vector_bytes: int
    has_byte_lookup: bool
    """Whether a table of 256 bytes can be read from registers."""


AVX512 = InstructionSet("avx512", 64, has_byte_lookup=True)
AVX2 = InstructionSet("avx2", 32, has_byte_lookup=False)
SSE2 = InstructionSet("baseline", 16, has_byte_lookup=False)
NEON = InstructionSet("baseline", 16, has_byte_lookup=True)
NAMES = tuple(isa.name for isa in (AVX512, AVX2, SSE2))


def supported() -> tuple[InstructionSet, ...]:
    """What this machine runs, widest first; nothing without the compiled kernels."""
    kernels = library.load()
    if kernels is None:
        return ()
    if platform.machine() in ("aarch64", "arm64"):
        return (NEON,)
    widest = kernels.tfx_widest_vector_bytes()
    return tuple(isa for isa in (AVX512, AVX2, SSE2) if isa.vector_bytes <= widest)


def choose(name: str | None = None) -> InstructionSet | None:
    """The named set, else the one that the environment names, else the widest."""
    source = "the instruction set" if name else VARIABLE
    name = name or os.environ.get(VARIABLE)
    if name and name not in NAMES:
        raise UsageError(f"{source} is {name!r}; it must be one of {', '.join(NAMES)}")
    available = supported()
    for isa in available:
        if not name or isa.name == name:
            return isa
    if available:
        names = ", ".join(isa.name for isa in available)
        raise UsageError(f"{source} is {name!r}, which this processor lacks; it has {names}")
    return None
