"""Inputs as people have them on disk."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tflite_ext.errors import InputError, printable
from tflite_ext.io.array_files import by_position, load_arrays
from tflite_ext.io.images import ImageOptions, read_image
from tflite_ext.io.inputs import array_type, assigned, fitted, note
from tflite_ext.io.text_files import read_text
from tflite_ext.model.entry import Entry
from tflite_ext.tensor import Array, Tensor

NUMPY, RAW, IMAGES = (".npy", ".npz"), (".bin", ".raw"), (".png", ".jpg", ".jpeg")
OTHER_FORMATS = (b"\x93NUMPY", b"\x89PNG\r\n", b"PK\x03\x04\x14\x00", b"PK\x03\x04-\x00")
TEXT = ".txt"
SUFFIXES = (*NUMPY, *RAW, *IMAGES, TEXT)

Source = tuple[str | None, Path]
"""A file, and the input that it is for, if the user named one."""


def parse_source(text: str) -> Source:
    """[NAME=]PATH, where either part may hold an equals sign."""
    splits = [(text[: m.start()], Path(text[m.end() :])) for m in re.finditer("=", text)]
    for name, path in [(None, Path(text)), *splits]:
        if _exists(path.expanduser() if name else path):
            return name, path.expanduser() if name else path
    return splits[0] if splits else (None, Path(text))


def read_inputs(entry: Entry, sources: Sequence[Source], images: ImageOptions) -> list[Array]:
    pairs: list[tuple[str | None, Array | Path]] = []
    for name, path in sources:
        if path.suffix.lower() in NUMPY:
            pairs += _arrays(entry, name, path)
        elif path.suffix.lower() in SUFFIXES:
            pairs.append((name, path))
        elif not _exists(path):
            raise InputError(printable(f"cannot read {path}: No such file or directory"))
        else:
            kind = "is a folder" if path.is_dir() else "is in a format that is not read"
            raise InputError(printable(f"{path} {kind}; inputs are {', '.join(SUFFIXES)} files"))
    if images != ImageOptions() and not any(p.suffix.lower() in IMAGES for _, p in sources):
        raise InputError("--image-range and --image-resize apply only to PNG and JPEG inputs")
    arrays = []
    for value, port in zip(assigned(entry, pairs), entry.inputs, strict=True):
        if isinstance(value, Path) and value.suffix.lower() == TEXT:
            value = read_text(value, port)
        elif isinstance(value, Path):
            is_raw = value.suffix.lower() in RAW
            value = read_raw(value, port) if is_raw else read_image(value, port, images)
        arrays.append(fitted(value, port))
    return arrays


def sample_files(folder: Path) -> list[Path]:
    """The samples in a folder, by name. Hidden files, which other tools leave, do not count."""
    try:
        files = [f for f in folder.iterdir() if f.suffix.lower() in SUFFIXES and f.name[0] != "."]
    except OSError as error:
        raise InputError(printable(f"cannot read {folder}: {error.strerror}")) from None
    if not files:
        raise InputError(printable(f"{folder} holds none of: {', '.join(SUFFIXES)}"))
    # Beside other samples, a text file is a list of labels or a note.
    return sorted([f for f in files if f.suffix.lower() != TEXT] or files)


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # such as a name that is too long
        return False


def _arrays(entry: Entry, name: str | None, path: Path) -> list[tuple[str | None, Array]]:
    loaded = load_arrays(path)
    if not isinstance(loaded, dict):
        return [(name, loaded)]
    if name is not None:
        if name not in loaded and len(loaded) != 1:
            raise InputError(printable(f"{path} has no array {name!r}; it has {', '.join(loaded)}"))
        return [(name, loaded[name] if name in loaded else next(iter(loaded.values())))]
    known = [key for key in loaded if entry.find(key, entry.inputs) is not None]
    if len(known) == len(entry.inputs):  # a file may hold outputs or labels beside the inputs
        return [(key, loaded[key]) for key in known]
    if not known and (positional := by_position(loaded, "input")):
        return [(None, array) for array in positional]
    return list(loaded.items())


def read_raw(path: Path, port: Tensor) -> Array:
    """Little-endian values of the input's own type. One dynamic dimension is fitted to the file."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(printable(f"cannot read {path}: {error.strerror}")) from None
    if data.startswith(OTHER_FORMATS):
        raise InputError(printable(f"{path} is no raw file, but NumPy's or an image; rename it"))
    if (dtype := array_type(port)) is None or dtype.hasobject:
        raise InputError(
            printable(f"{path} is raw, which {port.type_name} {port.name!r} cannot be")
        )
    signature, item_size = port.shape_signature, dtype.itemsize
    step = math.prod(size for size in signature if size != -1) * item_size
    values = np.frombuffer(data, dtype.newbyteorder("<"), len(data) // item_size)
    if len(data) == port.size * item_size:
        return values.reshape(port.shape)
    if signature.count(-1) == 1 and data and step and len(data) % step == 0:
        values = values.reshape(signature)
        note(printable(f"{path}: read as {port.type_name}{list(values.shape)}"))
        return values
    needs = f"a multiple of {step:,}" if signature.count(-1) == 1 else f"{port.size * item_size:,}"
    raise InputError(
        printable(
            f"{path} has {len(data):,} bytes, but {port.name!r} is "
            f"{port.type_name}{list(signature)}, which takes {needs}"
        )
    )
