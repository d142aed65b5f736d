"""What the model file says and a live interpreter no longer does.

The runtime drops the version of a custom op that it cannot resolve, and a resize overwrites shapes.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tflite_ext.model import flatbuffer as fb
from tflite_ext.model.schema import FILE_IDENTIFIER, OperatorCode

MEMORY_MAP = Path("/proc/self/maps")


@dataclass(eq=False, repr=False)
class _Operator(fb.Table):
    opcode_index: int = fb.scalar("I")


@dataclass(eq=False, repr=False)
class _Tensor(fb.Table):
    shape: tuple[int, ...] = fb.integers()


@dataclass(eq=False, repr=False)
class _Subgraph(fb.Table):
    tensors: Sequence[_Tensor] = fb.tables(_Tensor)
    inputs: int = fb.scalar("I")  # read as bare offsets, which skips them
    outputs: int = fb.scalar("I")
    nodes: Sequence[_Operator] = fb.tables(_Operator)


@dataclass(eq=False, repr=False)
class Declarations(fb.Table):
    version: int = fb.scalar("I")
    operator_codes: Sequence[OperatorCode] = fb.tables(OperatorCode)
    subgraphs: Sequence[_Subgraph] = fb.tables(_Subgraph)


def declarations(content: bytes | None, name_address: int) -> Declarations | None:
    """None if the model cannot be found.

    An interpreter made from a path keeps no path, but an op's name points into the mapped file.
    """
    model = content or _mapping_around(name_address)
    if model is None or model[4:8] != FILE_IDENTIFIER:
        return None
    return fb.Reader(model).root(Declarations)


def _mapping_around(address: int) -> memoryview | None:
    for line in MEMORY_MAP.read_bytes().splitlines() if MEMORY_MAP.exists() else ():
        start, end = (int(bound, 16) for bound in line.split()[0].split(b"-"))
        if start <= address < end:
            return memoryview((ctypes.c_ubyte * (end - start)).from_address(start)).cast("B")
    return None
