"""Stored outputs to check a model against."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from tflite_ext.errors import InputError, printable
from tflite_ext.files import StrPath
from tflite_ext.model.entry import Entry, listing
from tflite_ext.tensor import Array
from tflite_ext.tools.array_files import by_position, load_arrays

Expected: TypeAlias = StrPath | Mapping[str, Array]


def expected_outputs(entry: Entry, source: Expected) -> list[Array]:
    """One array for each output. A missing one is refused, or it would pass unchecked."""
    loaded = dict(source) if isinstance(source, Mapping) else load_arrays(source)
    label = "the expected outputs" if isinstance(source, Mapping) else printable(str(source))
    arrays = loaded if isinstance(loaded, dict) else {"arr_0": loaded}
    named = {entry.find(key, entry.outputs): array for key, array in arrays.items()}
    found = [named[position] for position in range(len(entry.outputs)) if position in named]
    found = found or by_position(arrays, "output")
    if len(found) != len(entry.outputs):
        raise InputError(
            f"{label} must hold every output, {listing(entry.outputs)}, "
            f"but holds {printable(', '.join(arrays)) or 'nothing'}"
        )
    return [np.asarray(array) for array in found]
