"""Stored outputs to check a model against."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from tflite_ext.errors import InputError, printable
from tflite_ext.files import StrPath
from tflite_ext.io.array_files import by_position, load_arrays
from tflite_ext.io.input_files import RAW, read_raw
from tflite_ext.model.entry import Entry, listing
from tflite_ext.tensor import Array

Expected: TypeAlias = StrPath | Mapping[str, Array] | Sequence[Array] | Array


def expected_outputs(entry: Entry, source: Expected) -> list[Array]:
    """One array for each output. A missing one is refused, or it would pass unchecked."""
    label = "the expected outputs"
    loaded: Any = source
    if isinstance(source, str | os.PathLike):
        label, path = printable(str(source)), Path(source)
        is_raw = path.suffix.lower() in RAW and entry.outputs
        loaded = read_raw(path, entry.outputs[0]) if is_raw else load_arrays(path)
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
