"""The recipe for TensorListSetItem. It shares memory with the op, so it cannot be exported."""

from __future__ import annotations

from dataclasses import dataclass

from tflite_ext.backends.cpu.params import Params, Scratch
from tflite_ext.backends.cpu.recipe import Recipe, Target
from tflite_ext.core.tensor import Array
from tflite_ext.ops.tensorflow.lists.set_item import Journal


@dataclass(frozen=True, eq=False)
class _JournalMemory(Scratch):
    """Memory that the kernel writes and the op reads."""

    array: Array

    def allocate(self) -> Array:
        return self.array


class SetItem(Params):
    capacity: int
    item_bytes: int
    start: Array
    progress: Scratch
    indices: Scratch
    items: Scratch


def set_item_recipe(journal: Journal, target: Target) -> Recipe:
    params = SetItem(
        capacity=len(journal.items),
        item_bytes=journal.items[0].nbytes,
        start=journal.start,
        progress=_JournalMemory(journal.progress.nbytes, journal.progress),
        indices=_JournalMemory(journal.indices.nbytes, journal.indices),
        items=_JournalMemory(journal.items.nbytes, journal.items),
    )
    return target.recipe("lists.c", "set_item", params)
