"""Arrays that a file calls `input_N` or `output_N`. N counts in the model's own order.

A signature lists the same tensors in another order, which must not change what a file means.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from tflite_ext.core.errors import note, printable
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.io.array_files import by_position
from tflite_ext.model.entry import Entry


def in_entry_order(entry: Entry, arrays: dict[str, Array], role: str) -> list[Array]:
    """The numbered arrays, for each "input" or "output". NumPy's `arr_N` are in order already."""
    found, places = by_position(arrays, role), _places(entry, role)
    is_numbered = any(re.fullmatch(rf"{role}_\d+", key) for key in arrays)
    if not is_numbered or len(found) != len(places) or places == sorted(places):
        return found
    note(f"{role}_N counts in the model's order, which is not the signature's")
    return [found[sorted(places).index(place)] for place in places]


def note_if_names_mislead(entry: Entry, keys: Iterable[str], role: str) -> None:
    """Keras calls a signature's outputs `output_N`, and the model may hold them in any order."""
    ports, places = _ports(entry, role), _places(entry, role)
    for key in keys:
        numbered, position = re.fullmatch(rf"{role}_(\d+)", key), entry.find(key, ports)
        if (
            numbered
            and position is not None
            and places[1:]
            and places[position] != int(numbered[1])
        ):
            note(f"{printable(key)} is read as a name, of the model's {role} {places[position]}")
            return


def _ports(entry: Entry, role: str) -> Sequence[Tensor]:
    return entry.inputs if role == "input" else entry.outputs


def _places(entry: Entry, role: str) -> list[int]:
    """Where the subgraph has each of the entry's ports."""
    graph = entry.model.root.subgraphs[entry.subgraph]
    stored = graph.inputs if role == "input" else graph.outputs
    indices = tuple(port.index for port in _ports(entry, role))
    if indices == stored or sorted(indices) != sorted(set(stored)):
        return list(range(len(indices)))
    return [stored.index(index) for index in indices]
