"""Making hash tables, filling them, and looking keys up."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.base import ShippedOp, checked_inputs, require_dtype
from tflite_ext.ops.tensorflow.base import from_result, scalar_shape, tf_op
from tflite_ext.ops.tensorflow.checks import require, require_room
from tflite_ext.ops.tensorflow.resources import HANDLE_TYPES, Handle, handle_of, resource_of, shared
from tflite_ext.ops.tensorflow.types import VALUES, Anything, Int64


class Table:
    """The entries, and those of the last import, which a reset brings back."""

    def __init__(self, *, is_mutable: bool, value_rank: int) -> None:
        self.is_mutable, self.value_rank = is_mutable, value_rank
        self.entries: dict[Any, Any] = {}
        self.imported: dict[Any, Any] = {}
        self.value_shape: Shape | None = None

    def paired(self, keys: Array, values: Array) -> dict[Any, Any]:
        shape = values.shape[keys.ndim :]
        require(
            values.shape[: keys.ndim] == keys.shape and self.value_shape in (None, shape),
            f"keys have shape {list(keys.shape)}, which values of {list(values.shape)} do not fit",
        )
        self.value_shape = shape
        pairs = list(
            zip(keys.ravel().tolist(), values.reshape(keys.size, *shape).tolist(), strict=True)
        )
        entries = dict(pairs)
        if not self.is_mutable and len(entries) < len(pairs):
            clashes = [key for key, value in pairs if entries[key] != value]
            require(not clashes, f"the key {clashes[:1]!r:.60} is given with two values")
        return entries

    def changeable(self) -> dict[Any, Any]:
        require(self.is_mutable, "its table is a HashTableV2, which cannot be changed")
        if self.entries is self.imported:
            self.entries = dict(self.imported)
        return self.entries


def table_of(node: Node, handle: Array) -> Table:
    return resource_of(node, handle, Table, "a hash table")


class HashTable(ShippedOp):
    """A table that is filled once. Nodes with the same `shared_name` give the same table."""

    name = "HashTableV2"
    types = VALUES
    option_help: ClassVar = {"container, shared_name": "text (default '')"}
    is_stateful = True
    is_mutable: ClassVar = False
    value_rank: ClassVar = 0

    def reshape(self, node: Node) -> None:
        checked_inputs(node, 0)
        require_dtype(node.outputs[0], "output", *HANDLE_TYPES)
        node.outputs[0].resize(())

    def eval(self, node: Node) -> None:
        node.outputs[0].data[()] = handle_of(node, self._table(node))

    def reset(self, node: Node) -> None:
        table = self._table(node)
        table.entries = table.imported

    def _table(self, node: Node) -> Table:
        name = node.options.get("shared_name") or node.outputs[0].name or node.place
        key = "table", str(node.options.get("container", "")), str(name)
        return shared(
            node, key, lambda: Table(is_mutable=self.is_mutable, value_rank=self.value_rank)
        )


class MutableHashTable(HashTable):
    """A table of scalars that a run can change."""

    name = "MutableHashTableV2"
    is_mutable: ClassVar = True


class MutableHashTableOfTensors(MutableHashTable):
    """A table of vectors that a run can change."""

    name = "MutableHashTableOfTensorsV2"
    value_rank: ClassVar = 1


def _no_outputs(*inputs: Tensor) -> tuple[()]:
    return ()


def _fill(table_handle: Handle, keys: Array, values: Anything, *, node: Node) -> tuple[()]:
    """Replaces all of a table's entries."""
    table = table_of(node, table_handle)
    table.entries = table.imported = table.paired(keys, values)
    return ()


lookup_table_import = tf_op("LookupTableImportV2", VALUES, _no_outputs)(_fill)
initialize_table = tf_op("InitializeTableV2", VALUES, _no_outputs)(_fill)


@tf_op("LookupTableInsertV2", VALUES, _no_outputs)
def insert(table_handle: Handle, keys: Array, values: Anything, *, node: Node) -> tuple[()]:
    """Adds entries, or changes their values."""
    table = table_of(node, table_handle)
    table.changeable().update(table.paired(keys, values))
    return ()


@tf_op("LookupTableRemoveV2", VALUES, _no_outputs)
def remove(table_handle: Handle, keys: Array, *, node: Node) -> tuple[()]:
    """Removes those of the keys that the table has."""
    entries = table_of(node, table_handle).changeable()
    for key in keys.ravel().tolist():
        entries.pop(key, None)
    return ()


def _found_shape(table_handle: Tensor, keys: Tensor, default_value: Tensor) -> Shape:
    return from_result() if default_value.ndim else keys.shape


@tf_op("LookupTableFindV2", VALUES, _found_shape)
def find(table_handle: Handle, keys: Anything, default_value: Array, *, node: Node) -> Array:
    """Each key's value, or else the default, which may be one for each key."""
    table = table_of(node, table_handle)
    require(table.is_mutable or table.value_shape is not None, "its table was never filled")
    item = table.value_shape
    if item is None:
        item = default_value.shape[-1:] * table.value_rank
    require(
        default_value.shape in (item, keys.shape + item),
        f"default_value has shape {list(default_value.shape)}, but a value has {list(item)}",
    )
    require_room(keys.shape + item, default_value.itemsize, "its output")
    defaults = np.broadcast_to(default_value, keys.shape + item).reshape(keys.size, *item)
    found = [*map(table.entries.get, keys.ravel().tolist(), defaults.tolist())]
    return np.array(found, default_value.dtype).reshape(keys.shape + item)


@tf_op("LookupTableSizeV2", ("int64",), scalar_shape)
def size(table_handle: Handle, *, node: Node) -> Int64:
    """The number of entries."""
    return np.array(len(table_of(node, table_handle).entries))


@tf_op("LookupTableExportV2", VALUES, from_result)
def export(table_handle: Handle, *, node: Node) -> tuple[Array, Anything]:
    """All keys and their values, in the order in which they were added."""
    table, (keys, values) = table_of(node, table_handle), node.outputs
    shape = len(table.entries), *(table.value_shape or ())
    return (
        np.array([*table.entries], keys.dtype),
        np.array([*table.entries.values()], values.dtype).reshape(shape),
    )
