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
    has_dot_product: bool = False
    """Whether one instruction sums the products of four bytes."""
    byte_offset: int = 128
    """What that instruction needs added to one signed operand."""
    panel_vectors: int = 2
    """How many vectors wide the registers let a tile of a matrix product be."""
    extends: str | None = None
    """For a set that adds only the dot product, the one that has all its other kernels."""


AVX512 = InstructionSet("avx512", 64, has_byte_lookup=True, has_dot_product=True, panel_vectors=4)
AVX2 = InstructionSet("avx2", 32, has_byte_lookup=False)
SSE2 = InstructionSet("baseline", 16, has_byte_lookup=False)
NEON = InstructionSet("baseline", 16, has_byte_lookup=True, byte_offset=0, panel_vectors=4)
AVX_VNNI = AVX2._replace(name="avxvnni", has_dot_product=True, extends="avx2")
NEON_DOT = NEON._replace(name="dotprod", has_dot_product=True, extends="baseline")
NAMES = tuple(isa.name for isa in (AVX512, AVX2, SSE2, AVX_VNNI, NEON_DOT))


def supported() -> tuple[InstructionSet, ...]:
    """What this machine runs, widest first; nothing without the compiled kernels."""
    kernels = library.load()
    if kernels is None:
        return ()
    is_arm = platform.machine() in ("aarch64", "arm64")
    widest, has_dot_product = kernels.tfx_widest_vector_bytes(), kernels.tfx_has_dot_product()
    return tuple(
        isa
        for isa in ((NEON_DOT, NEON) if is_arm else (AVX512, AVX_VNNI, AVX2, SSE2))
        if isa.vector_bytes <= widest and (has_dot_product or not isa.extends)
    )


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
