"""The model file behind a live interpreter, for what the interpreter does not keep.

The runtime drops the version of a custom op that it cannot resolve, a resize overwrites shapes,
and a builtin's options become a C struct of its own.
"""

from __future__ import annotations

import ctypes
import itertools

from tflite_ext.core.flatbuffer import Reader
from tflite_ext.model.model import Model
from tflite_ext.model.schema import FILE_IDENTIFIER, ModelDef
from tflite_ext.system import host_os

WORD = ctypes.sizeof(ctypes.c_void_p)
ALLOCATION_WORDS = 6


class Declarations:
    """Reads the file when it is first asked for, since many models never need it."""

    def __init__(self, interpreter: object, model: Model | None = None) -> None:
        self._content = getattr(interpreter, "_model_content", None)
        self._wrapper = None if self._content else getattr(interpreter, "_interpreter", None)
        self.model = model  # while it lives, other interpreters of the file share its bytes
        self._root = model.root if model else None

    def root(self) -> ModelDef | None:
        """None if the file cannot be found."""
        if self._root is None and (content := self._content or _loaded_file(self._wrapper)):
            self._root = Reader(content).root(ModelDef)
        return self._root


def release_mapped_file(wrapper: object) -> None:
    """Let go of the pages that the runtime has read. It must have been given a path."""
    if content := _loaded_file(wrapper):
        host_os.release_file_pages(ctypes.addressof(content.obj), len(content))  # type: ignore[arg-type]


def _loaded_file(wrapper: object) -> memoryview | None:
    """The bytes that the runtime holds for an interpreter made from a path, which it forgets.

    The pybind11 object points to an InterpreterWrapper, which begins with its FlatBufferModel. That
    points to the root table and to an Allocation, in which the address comes before the size.
    """
    (native,) = _words(id(wrapper) + object.__basicsize__, 1)
    (model,) = _words(native, 1)
    root, _error_reporter, allocation = _words(model, 3)
    for start, size in itertools.pairwise(_words(allocation, ALLOCATION_WORDS)):
        if start < root < start + size and host_os.are_readable(start, start + 7, start + size - 1):
            content = memoryview((ctypes.c_ubyte * size).from_address(start)).cast("B")
            if content[:8] == (root - start).to_bytes(8, "little")[:4] + FILE_IDENTIFIER:
                return content
    return None


def _words(address: int, count: int) -> list[int]:
    """Zeros where they cannot be read, as in a runtime that is laid out otherwise."""
    if not host_os.are_readable(address, address + count * WORD - 1):
        return [0] * count
    return list((ctypes.c_size_t * count).from_address(address))
