"""Inputs as people have them: arrays, files and loaded archives, by name or by position."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
from numpy.lib.npyio import NpzFile

from tflite_ext.core.errors import InputError, note, printable
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.io.array_files import load_arrays
from tflite_ext.io.csv_files import CsvFile, csv_inputs
from tflite_ext.io.files import (
    AUDIO,
    IMAGES,
    OTHER_FORMATS,
    RAW,
    SUFFIXES,
    TABLES,
    TEXT,
    reading,
    sample_files,
)
from tflite_ext.io.images import ImageOptions, read_image
from tflite_ext.io.inputs import FittedInputs, array_type, assigned, declared
from tflite_ext.io.numbered import in_entry_order
from tflite_ext.io.text_files import read_text
from tflite_ext.model.entry import Entry
from tflite_ext.system.files import StrPath, read_input_file

Value: TypeAlias = npt.ArrayLike | StrPath | Iterator[Array]
Inputs: TypeAlias = Value | Mapping[str, Value] | Sequence[Value | Mapping[str, Value]]
"""One value, values by name, or a list of either. A value is an array or a path."""

Given: TypeAlias = tuple[str | None, Any]
"""A value, and the input that it is for, if the user named one."""


def read_inputs(
    entry: Entry, inputs: Inputs, images: ImageOptions, *, resize: bool = False
) -> list[Array]:
    """An array for each of the model's inputs, in its type. `resize` admits any size."""
    if type(inputs) is np.ndarray and len(entry.inputs) == 1:  # as in most calls of Runner.run
        return FittedInputs([inputs], entry.inputs, resize=resize)
    values = [
        read_for(entry, port, value, images, resize=resize)
        for value, port in zip(given_values(entry, inputs, images), entry.inputs, strict=True)
    ]
    return FittedInputs(values, entry.inputs, resize=resize)


def given_values(
    entry: Entry, inputs: Inputs, images: ImageOptions, *, is_stream: bool = False
) -> list[Any]:
    """What was given for each input. A stream may lack some, and leaves a .npy file unread."""
    given = list(_listed(entry, inputs))
    suffixes = [value.suffix.lower() for _, value in given if isinstance(value, Path)]
    if suffixes and images != ImageOptions() and not set(suffixes) & set(IMAGES):
        raise InputError("`image_range` and `image_resize` apply only to PNG and JPEG inputs")
    pairs = (pair for name, value in given for pair in _unpacked(entry, name, value, is_stream))
    return assigned(entry, pairs, needs_all=not is_stream)


def folder_samples(entry: Entry, inputs: Inputs) -> dict[str, Inputs]:
    """If the inputs are one folder, the sample in each of its files, by the file's name."""
    match list(_listed(entry, inputs)):
        case [(name, Path() as folder)] if os.path.isdir(folder):  # noqa: PTH112 - it never raises
            return {f.name: f if name is None else {name: f} for f in sample_files(folder)}
    return {}


def _listed(entry: Entry, inputs: Any, name: str | None = None) -> Iterator[Given]:
    """Each value with its name, and each path as a Path."""
    if isinstance(inputs, np.ndarray | NpzFile | Iterator):
        yield name, inputs
    elif _is_path(entry, inputs, name):
        yield name, Path(inputs)
    elif name is None and isinstance(inputs, Mapping):
        for key, value in inputs.items():
            yield from _listed(entry, value, str(key))
    elif name is None and isinstance(inputs, list | tuple) and not _is_one_array(entry, inputs):
        for value in inputs:
            yield from [(None, value)] if isinstance(value, list | tuple) else _listed(entry, value)
    else:
        yield name, inputs


def _is_one_array(entry: Entry, items: Sequence[Any]) -> bool:
    """For a model with one input, a plain list such as [[1, 2]] is that input's values."""
    return len(entry.inputs) == 1 and not any(
        isinstance(item, np.ndarray | Mapping) or _is_path(entry, item, None) for item in items
    )


def _is_path(entry: Entry, value: object, name: str | None) -> bool:
    """A `str` is a path, except where it could be meant for a text input."""
    if not isinstance(value, str):
        return isinstance(value, os.PathLike)
    position = None if name is None else entry.find(name, entry.inputs)
    ports = entry.inputs if position is None else [entry.inputs[position]]
    return all(port.type_name != "string" for port in ports)


def _unpacked(entry: Entry, name: str | None, value: Any, is_stream: bool) -> Sequence[Given]:
    """NumPy's files and tables say what they hold. Any other is read once its input is known."""
    label = str(value) if isinstance(value, Path) else "the archive"
    suffix = value.suffix.lower() if isinstance(value, Path) else None
    if suffix in TABLES:
        return csv_inputs(value, entry, name)
    if isinstance(value, NpzFile) or suffix == ".npz" or (suffix == ".npy" and not is_stream):
        loaded = load_arrays(value)
        return _chosen(entry, name, loaded, label) if isinstance(loaded, dict) else [(name, loaded)]
    if suffix is not None and suffix not in SUFFIXES:
        with reading(value):
            value.stat()
        kind = "is a folder" if value.is_dir() else "is in a format that is not read"
        raise InputError(printable(f"{value} {kind}; inputs are {', '.join(SUFFIXES)} files"))
    return [(name, value)]


def _chosen(entry: Entry, name: str | None, arrays: dict[str, Array], label: str) -> list[Given]:
    if name is not None:
        if name in arrays or len(arrays) == 1:
            return [(name, arrays.get(name, next(iter(arrays.values()))))]
        raise InputError(printable(f"{label} has no array {name!r}; it has {', '.join(arrays)}"))
    known = [key for key in arrays if entry.find(key, entry.inputs) is not None]
    if len(known) == len(entry.inputs):  # a file may hold outputs or labels beside the inputs
        return [(key, arrays[key]) for key in known]
    if not known and (positional := in_entry_order(entry, arrays, "input")):
        return [(None, array) for array in positional]
    return list(arrays.items())


def read_for(entry: Entry, port: Tensor, value: Any, images: ImageOptions, *, resize: bool) -> Any:
    """The array in a file, as this input takes it. Any other value is given back."""
    if isinstance(value, CsvFile):
        return value.whole(port, resize=resize)
    if not isinstance(value, Path):
        return value
    if (suffix := value.suffix.lower()) == TEXT:
        return read_text(value, port)
    if suffix in RAW:
        return _read_raw(value, port, resize)
    from tflite_ext.io.audio import Recording
    from tflite_ext.model.metadata import read_metadata

    if suffix in AUDIO:
        return Recording(value, entry, port).whole(resize=resize)
    return read_image(
        value, port, images, read_metadata(entry.model).of(entry, port), resize=resize
    )


def _read_raw(path: Path, port: Tensor, resize: bool) -> Array:
    """Little-endian values of the input's own type. One dynamic dimension is fitted to the file."""
    data = read_input_file(path)
    label = printable(str(path))
    if data.startswith(OTHER_FORMATS):
        raise InputError(f"{label} is no raw file, but NumPy's or an image; rename it")
    if (dtype := array_type(port)) is None or dtype.hasobject:
        raise InputError(f"{label} is raw, which {port.type_name} {port.name!r} cannot be")
    signature, item_size = port.shape_signature, dtype.itemsize
    batched = (-1, *signature[1:]) if signature and -1 not in signature else signature
    step = math.prod(size for size in batched if size != -1) * item_size
    is_batch = batched.count(-1) == 1 and bool(data and step) and len(data) % step == 0
    values = np.frombuffer(data, dtype.newbyteorder("<"), len(data) // item_size)
    if len(data) == port.size * item_size:
        return values.reshape(port.shape)
    if is_batch and (resize or batched == signature):
        values = values.reshape(batched)
        note(f"{label}: read as {port.type_name}{list(values.shape)}")
        return values
    hint = f". With `resize=True` it is a batch of {len(data) // step}" if is_batch else ""
    needs = f"a multiple of {step:,}" if signature.count(-1) == 1 else f"{port.size * item_size:,}"
    raise InputError(
        f"{label} has {len(data):,} bytes, but {declared(port)}, which takes {needs}{hint}"
    )
