"""Reading and writing the user's files, so that a failure has a cause and loses nothing."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias

from tflite_ext.core.errors import InputError, RunError, printable

StrPath: TypeAlias = str | os.PathLike[str]
FILE_MODULE_PREFIX = "tflite_ext_ops_"
"""How the name begins of a module that was made from a file, and so cannot be imported."""


def read_input_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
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
