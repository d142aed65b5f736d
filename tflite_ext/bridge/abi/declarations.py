"""The model file behind a live interpreter, for what the interpreter does not keep.

The runtime drops the version of a custom op that it cannot resolve, a resize overwrites shapes,
and a builtin's options become a C struct of its own.
"""

from __future__ import annotations

import ctypes
from pathlib import Path

from tflite_ext.core.flatbuffer import Reader
from tflite_ext.model.model import Model
from tflite_ext.model.schema import FILE_IDENTIFIER, ModelDef

MEMORY_MAP = Path("/proc/self/maps")


class Declarations:
    """Reads the file when it is first asked for, since many models never need it."""

    def __init__(self, content: bytes | None, model: Model | None = None) -> None:
        self._content = content
        self._model = model  # while it lives, other interpreters of the file share its bytes
        self._root = model.root if model else None

    def root(self, name_address: int) -> ModelDef | None:
        """None if the file cannot be found.

        An interpreter made from a path keeps no path, but its names point into the mapped file.
        """
        if self._root is None:
            model = self._content or _mapping_around(name_address)
            if model is not None and model[4:8] == FILE_IDENTIFIER:
                self._root = Reader(model).root(ModelDef)
        return self._root


def _mapping_around(address: int) -> memoryview | None:
    for line in MEMORY_MAP.read_bytes().splitlines() if MEMORY_MAP.exists() else ():
        start, end = (int(bound, 16) for bound in line.split()[0].split(b"-"))
        if start <= address < end:
            return memoryview((ctypes.c_ubyte * (end - start)).from_address(start)).cast("B")
    return None
