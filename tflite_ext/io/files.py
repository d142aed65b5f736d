"""What the readers share: the suffixes of each kind of file, folders of them, and their errors."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from tflite_ext.core.errors import InputError, printable

NUMPY, RAW, IMAGES = (".npy", ".npz"), (".bin", ".raw"), (".png", ".jpg", ".jpeg", ".bmp")
AUDIO, TABLES, TEXT = (".wav", ".flac"), (".csv", ".tsv"), ".txt"
SUFFIXES = (*NUMPY, *RAW, *IMAGES, *AUDIO, *TABLES, TEXT)
OTHER_FORMATS = (b"\x93NUMPY", b"\x89PNG\r\n", b"PK\x03\x04\x14\x00", b"PK\x03\x04-\x00")
"""How the files start that are sometimes misnamed as raw ones."""


def suffix_of(value: object) -> str | None:
    """In lower case, or None for what is no path."""
    return Path(value).suffix.lower() if isinstance(value, str | os.PathLike) else None


@contextlib.contextmanager
def reading(source: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(printable(f"cannot read {source}: {error.strerror or error}")) from None


def sample_files(folder: Path, suffixes: Sequence[str] = SUFFIXES) -> list[Path]:
    """The samples in a folder, in order. Hidden files, which other tools leave, do not count."""
    with reading(folder):
        files = [f for f in folder.iterdir() if suffix_of(f) in suffixes and f.name[0] != "."]
    if not files:
        raise InputError(printable(f"{folder} holds none of: {', '.join(suffixes)}"))
    # Beside other samples, a table or a text file is a list of labels or a note.
    for aside in ((*TABLES, TEXT), (TEXT,)):
        if samples := [f for f in files if suffix_of(f) not in aside]:
            return sorted(samples)
    return sorted(files)
