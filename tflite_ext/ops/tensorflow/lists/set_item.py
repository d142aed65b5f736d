"""TensorListSetItem, the one list op that a recurrent layer runs at every step."""

from __future__ import annotations

import weakref
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.limits import MAX_DIMENSION
from tflite_ext.core.tensor import Array
from tflite_ext.core.version_log import MAX_VERSIONS, VersionLog
from tflite_ext.ops.tensorflow.base import scalar_shape, tf_op
from tflite_ext.ops.tensorflow.lists.operands import (
    ListIn,
    ListOut,
    list_in,
    number_in,
    require_fit,
    rows_of,
)
from tflite_ext.ops.tensorflow.lists.tensor_list import TensorList
from tflite_ext.ops.tensorflow.types import EVERYTHING, Int32

JOURNAL_BYTES = 2**18
COUNT, HAS_KERNEL = range(2)  # the fields of `Journal.progress`


@dataclass(eq=False)
class Journal:
    """Where the kernel notes the edits that it makes to its own last result, as a loop does.

    For any other input, and when the journal is full, the kernel leaves the step to Python, which
    makes every check and starts the journal again.
    """

    kernels: ClassVar = {"cpu": "lists.set_item_recipe"}

    indices: Array
    items: Array
    may_grow: bool
    start: Array = field(default_factory=lambda: np.zeros(2, np.int32))
    """The handle of the list that the edits start from, or 0, and its last valid index."""
    progress: Array = field(default_factory=lambda: np.zeros(2, np.int32))
    """What the kernel writes: the number of edits, and a flag that shows it is in use."""
    reader: weakref.ref[_Edits] | None = None  # weak, so that the list goes when the call ends


class _Edits(VersionLog):
    """A list, and the versions of it that follow from a journal's edits."""

    def __init__(self, first: TensorList, journal: Journal) -> None:
        self._first = self._latest = first
        self._latest_step = 0
        self._indices: list[int] = []
        self._items: list[Array] = []
        self._journal = journal
        self._is_open = False

    def begin(self, handle: int) -> None:
        journal = self._journal
        if earlier := journal.reader and journal.reader():
            earlier._copy_new_edits()
            earlier._is_open = False
        journal.reader, self._is_open = weakref.ref(self), True
        last_index = MAX_DIMENSION if journal.may_grow else self._first.length - 1
        journal.start[:], journal.progress[COUNT] = (handle, last_index), 0

    def value(self, step: int) -> TensorList:
        self._copy_new_edits()
        if step < self._latest_step:
            return self._first.with_items(self._edits(0, step))
        self._latest = self._latest.with_items(self._edits(self._latest_step, step))
        self._latest_step = step
        return self._latest

    def __del__(self) -> None:
        if self._is_open:  # a later call may use the same handles for something else
            self._journal.start[:] = 0

    def _edits(self, start: int, end: int) -> dict[int, Array]:
        return dict(zip(self._indices[start:end], self._items[start:end], strict=True))

    def _copy_new_edits(self) -> None:
        journal, start = self._journal, len(self._indices)
        if self._is_open and start < (end := journal.progress.item(COUNT)):
            self._indices += journal.indices[start:end].tolist()
            self._items += rows_of(journal.items[start:end])


def _set_item(
    input_handle: ListIn,
    index: Int32,
    item: Array,
    *,
    resize_if_index_out_of_bounds: bool = False,
    node: Node,
) -> ListOut:
    items, position = list_in(input_handle, node.inputs[2]), number_in(index, "index")
    require_fit(item.shape, items.kind.item_shape)
    if position < 0 or not resize_if_index_out_of_bounds:
        items.require_index(position)
    return items.with_items({position: item.copy()})


class TensorListSetItem(tf_op("TensorListSetItem", EVERYTHING, scalar_shape)(_set_item)):  # type: ignore[misc]
    """A list with one item replaced."""

    def reshape(self, node: Node) -> Journal | None:
        super().reshape(node)
        handle, index, item = node.inputs
        capacity = min(MAX_VERSIONS - 1, JOURNAL_BYTES // max(1, item.size * item.dtype.itemsize))
        if item.dtype.hasobject or handle.shape or index.shape or not capacity:
            return None
        may_grow = bool(node.options.get("resize_if_index_out_of_bounds"))
        items = np.empty((capacity, *item.shape), item.dtype)
        return Journal(np.empty(capacity, np.int32), items, may_grow)

    def eval(self, node: Node) -> None:
        edited = self._compute(*[x.data for x in node.inputs])
        has_kernel = node.plan and node.plan.progress.item(HAS_KERNEL)
        node.outputs[0].data[()] = _Edits(edited, node.plan) if has_kernel else edited
