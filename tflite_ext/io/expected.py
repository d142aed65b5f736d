"""Stored outputs to check a model against."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.npyio import NpzFile

from tflite_ext.errors import InputError, printable
from tflite_ext.files import StrPath
from tflite_ext.io.array_files import OTHER_FORMATS, RAW, TEXT, by_position, load_arrays, read_bytes
from tflite_ext.io.text_files import read_expected_text
from tflite_ext.model.entry import Entry, listing
from tflite_ext.tensor import Array, Tensor

Expected: TypeAlias = StrPath | Mapping[str, Array] | Sequence[Array] | Array


def expected_outputs(entry: Entry, source: Expected, ours: Sequence[Array]) -> list[Array]:
    """One array for each output. A missing one is refused, or it would pass unchecked.

    A raw file says nothing of its shape, so it takes that of `ours`, the outputs of this run.
    """
    label = "the expected outputs"
    loaded: Any = source
    if isinstance(source, str | os.PathLike):
        label, path = printable(str(source)), Path(source)
        is_raw = path.suffix.lower() in RAW and entry.outputs
        is_text = path.suffix.lower() == TEXT and entry.outputs
        if is_text and not read_bytes(path).startswith(OTHER_FORMATS):
            loaded = read_expected_text(path, ours[0])
        else:
            loaded = _read_raw(path, entry.outputs[0], ours[0]) if is_raw else load_arrays(path)
    elif isinstance(source, NpzFile):
        loaded = load_arrays(source)
    if isinstance(loaded, Mapping):
        arrays = dict(loaded)
    else:
        listed = loaded if isinstance(loaded, list | tuple) else [loaded]
        arrays = {f"arr_{position}": array for position, array in enumerate(listed)}
    named = {entry.find(key, entry.outputs): array for key, array in arrays.items()}
    found = [named[position] for position in range(len(entry.outputs)) if position in named]
    found = found or by_position(arrays, "output")
    if len(found) != len(entry.outputs):
        raise InputError(
            f"{label} must hold every output, {listing(entry.outputs)}, "
            f"but holds {printable(', '.join(arrays)) or 'nothing'}"
        )
    return [np.asarray(array) for array in found]


def _read_raw(path: Path, port: Tensor, ours: Array) -> Array | dict[str, Array]:
    """Values of the output's own type, or float32 for one that was saved dequantised."""
    data = read_bytes(path)
    if data.startswith(OTHER_FORMATS):  # release 0.1.0 saved an archive under any suffix
        return load_arrays(path)
    if ours.dtype.kind in "OSU":
        raise InputError(printable(f"{path} is a raw file, which cannot hold text"))
    for dtype in (ours.dtype, np.dtype(np.float32)) if port.quantization else (ours.dtype,):
        if len(data) == ours.size * dtype.itemsize:
            return np.frombuffer(data, dtype.newbyteorder("<")).astype(dtype).reshape(ours.shape)
    if -1 in port.shape_signature and len(data) % ours.itemsize == 0:
        return np.frombuffer(data, ours.dtype)  # another size is another answer, and a mismatch
    raise InputError(
        printable(
            f"{path} has {len(data):,} bytes, but {port.name!r} is "
            f"{ours.dtype}{list(ours.shape)}, which takes {ours.nbytes:,}"
        )
    )
