"""Arrays that a file calls `input_N` or `output_N`. N counts in the model's own order.

A signature lists the same tensors in another order, which must not change what a file means.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from tflite_ext.core.errors import InputError, note
from tflite_ext.core.tensor import Array
from tflite_ext.model.entry import Entry


def in_entry_order(entry: Entry, arrays: dict[str, Array], role: str) -> list[Array]:
    """The numbered arrays, for each "input" or "output". NumPy's `arr_N` are in order already."""
    matches = (re.fullmatch(rf"(?:arr|{role})_(\d+)", key) for key in arrays)
    numbered = sorted((int(match[1]), match[0]) for match in matches if match)
    numbers, keys = [number for number, _ in numbered], [key for _, key in numbered]
    if numbers not in ([*range(len(keys))], [*range(1, len(keys) + 1)]):
        raise InputError(f"the arrays {', '.join(keys)} are not numbered in a row")
    places = _places(entry, role)
    has_role = any(key.startswith(role) for key in keys)
    if has_role and len(keys) == len(places) and places != sorted(places):
        note(f"{role}_N counts in the model's order, which is not the signature's")
        keys = [keys[sorted(places).index(place)] for place in places]
    return [arrays[key] for key in keys]


def note_if_names_mislead(entry: Entry, keys: Iterable[str]) -> None:
    """Keras calls a signature's outputs `output_N`, and the model may hold them in any order."""
    places = _places(entry, "output")
    for key in keys if places[1:] else ():
        numbered, position = re.fullmatch(r"output_(\d+)", key), entry.find(key, entry.outputs)
        if numbered and position is not None and places[position] != int(numbered[1]):
            note(f"{key} is read as a name, of the model's output {places[position]}")
            return


def _places(entry: Entry, role: str) -> list[int]:
    """Where the subgraph has each of the entry's ports."""
    stored = getattr(entry.model.root.subgraphs[entry.subgraph], f"{role}s")
    indices = tuple(port.index for port in getattr(entry, f"{role}s"))
    if indices == stored or sorted(indices) != sorted(set(stored)):
        return list(range(len(indices)))
    return [stored.index(index) for index in indices]
