"""`CKernel`: an op's kernel as C source."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np

from tflite_ext.core.contract import Node, element_counts
from tflite_ext.core.errors import OpError

SIGNATURE = "int kernel(void *const *inputs, void *const *outputs, const void *params)"
NOT_CODE = r'(?s)/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|(?<![^\n])[ \t]*#(?:\\\n|[^\n])*'
LOCAL_INCLUDE = rb'(?m)^[ \t]*#[ \t]*include[ \t]*"([^"\n]+)"'
DEFINITION = r"([\w\s]*)\bint(?:32_t)?\s+(\w+)\s*\((?:[^(),]*[*\[][^(),]*[,)]){3}\s*\{"


class CKernel:
    """C source that stands in for `Op.eval`. Return one from `Op.prepare`.

    `source` is the text, or the path of a `.c` file. It defines
    `int kernel(void *const *inputs, void *const *outputs, const void *params)`, which returns 0
    for success. If only one function has that form and is not static, it can have any name.

    `params` is an array, a ctypes object or bytes. It is copied as constant data, so it can hold
    no pointer. It defaults to the element counts of the inputs and then the outputs, as int64.
    """

    def __init__(self, source: str | os.PathLike[str], params: Any = None) -> None:
        if not isinstance(source, str | os.PathLike):
            raise OpError(f"a CKernel's source is {source!r}; it must be C text or a file's path")
        self.source, self.params = source, params
        is_path = not isinstance(source, str) or re.fullmatch(r"[^\n{]*\.c", source)
        self.path = Path(source).absolute() if is_path else None
        self.include_folder = self.path.parent if self.path else None
        self.text = _read(self.path) if self.path else str(source).removeprefix("\ufeff")
        self.made_in = sys._getframe(1).f_code.co_filename
        self._constant = None if params is None else _constant_data(params)

    @property
    def function(self) -> str:
        """The name of the C function to call."""
        return _entry_point(self.text)

    def params_bytes(self, node: Node) -> bytes:
        return element_counts(node).tobytes() if self._constant is None else self._constant


def own_headers(kernel: CKernel) -> dict[Path, bytes]:
    """The user's headers that the kernel includes, at any depth.

    A header may name another by its path from the kernel's folder. For that name there is also a
    file that leads on to it, so that the whole compiles with no search path.
    """
    root = kernel.include_folder or Path("/")
    headers: dict[Path, bytes] = {}
    seen: set[Path] = set()
    pending = [(root, kernel.text.encode())]
    while pending:
        folder, text = pending.pop()
        for name in map(os.fsdecode, re.findall(LOCAL_INCLUDE, text)):
            path = beside = folder / name
            if not beside.is_file() and (root / name).is_file():
                path = root / name
                way = os.path.relpath(path, beside.parent)
                headers[beside] = os.fsencode(f'#include "{way}"\n')
            if path.is_file() and path.resolve() not in seen:
                seen.add(path.resolve())
                headers[path] = path.read_bytes()
                pending.append((path.parent, headers[path]))
    return headers


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", "replace")
    except OSError as error:
        raise OpError(f"cannot read the kernel {path}: {error.strerror}") from None


@functools.lru_cache(64)
def _entry_point(text: str) -> str:
    found = re.findall(DEFINITION, re.sub(NOT_CODE, ";", text))
    names = {name for words, name in found if "static" not in words.split()}
    if "kernel" in names:
        return "kernel"
    if len(names) > 1:
        raise OpError(f"its C source has {' and '.join(sorted(names))}; name one of them `kernel`")
    if not names:
        raise OpError(f"its C source must define `{SIGNATURE}`, and not as static")
    return str(names.pop())


def _constant_data(params: Any) -> bytes:
    if isinstance(params, np.ndarray | np.generic):
        has_pointer = params.dtype.hasobject
    elif isinstance(params, ctypes.Structure | ctypes.Union | ctypes.Array | ctypes._SimpleCData):
        has_pointer = _has_pointer(type(params))
    elif isinstance(params, bytes | bytearray):
        has_pointer = False
    else:
        raise OpError(
            f"a CKernel's params are a {type(params).__name__}; they must be an array, a ctypes "
            "object or bytes, so that C knows their layout"
        )
    if has_pointer:
        raise OpError("a CKernel's params hold a pointer; put the values themselves in an array")
    return params.tobytes() if isinstance(params, np.ndarray | np.generic) else bytes(params)


def _has_pointer(c_type: Any) -> bool:
    if issubclass(c_type, ctypes.Structure | ctypes.Union):
        fields = (field for base in c_type.__mro__ for field in vars(base).get("_fields_", ()))
        return any(_has_pointer(field[1]) for field in fields)
    if issubclass(c_type, ctypes.Array):
        return _has_pointer(c_type._type_)
    return not issubclass(c_type, ctypes._SimpleCData) or c_type._type_ in "PzZO"
