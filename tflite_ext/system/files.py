"""Reading and writing the user's files, so that a failure has a cause and loses nothing."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import BinaryIO, TypeAlias

from tflite_ext.core.errors import InputError, RunError, printable
from tflite_ext.core.limits import beyond_limit, max_tensor_bytes

LARGEST_HEADER = 2**16
StrPath: TypeAlias = str | os.PathLike[str]
FILE_MODULES: dict[str, tuple[str, bytes]] = {}
"""The path and source of each module that was made from a file, and so cannot be imported."""


def module_from_source(path: str, source: bytes, name: str | None = None) -> ModuleType:
    """Run a file as a module, under a name that no real one has, and leave no bytecode."""
    name = name or f"tflite_ext_ops_{os.urandom(6).hex()}"
    if name not in FILE_MODULES:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = path
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        FILE_MODULES[name] = path, source
    return sys.modules[name]


def require_readable_size(label: str, size: int) -> None:
    """Refuse the data for one tensor by its size alone, before any of it is read."""
    if size > (limit := max_tensor_bytes()) + LARGEST_HEADER:
        raise InputError(f"{label} is too large to read: it {beyond_limit(size, limit)}")


def read_input_file(path: Path) -> bytes:
    try:
        require_readable_size(label := printable(str(path)), path.stat().st_size)
        if path.is_file():
            return path.read_bytes()
        with path.open("rb") as file:  # a pipe or a device, which has no size and may have no end
            content = file.read(max_tensor_bytes() + LARGEST_HEADER + 1)
        require_readable_size(label, len(content))
        return content
    except OSError as error:
        raise InputError(printable(f"cannot read {path}: {error.strerror}")) from None


@contextlib.contextmanager
def write_atomically(path: StrPath) -> Iterator[BinaryIO]:
    """Open a file that appears whole or not at all. An earlier one stays until then."""
    given = Path(path)
    target = Path(os.path.realpath(given))
    draft = target.with_name(f".{target.name[:64]}.{os.urandom(4).hex()}.tmp")
    try:
        if given.exists() and not given.is_file():
            with given.open("wb") as file:  # a rename would replace the device or pipe itself
                yield file
            return
        try:
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise RunError(f"cannot write {printable(str(path))}: {error.strerror}") from error
