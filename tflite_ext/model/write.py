"""Writing a model, new or changed.

Changed tables go in front of the original file, and point into it. The weights are not copied
apart, so their alignment survives, and so do an appended zip and fields that we do not know.
"""

from __future__ import annotations

import mmap
import struct
from dataclasses import replace
from typing import Any

import flatbuffers
import numpy as np

from tflite_ext.core.errors import ModelError
from tflite_ext.core.flatbuffer import Slot, Table, slots
from tflite_ext.model.schema import FILE_IDENTIFIER, BufferDef, ModelDef, OperatorDef

ALIGNMENT = 64
DATA_ALIGNMENT = 16
"""What the schema asks of tensor data."""
PREPEND = {
    "b": "Int8",
    "B": "Uint8",
    "i": "Int32",
    "I": "Uint32",
    "q": "Int64",
    "Q": "Uint64",
    "f": "Float32",
}


def write_model(
    root: ModelDef, original: bytes | mmap.mmap = b"", alignment: int = DATA_ALIGNMENT
) -> bytes:
    """`original` is the file that the tables with a position were read from.

    `alignment` is for new tensor data.
    """
    front = write_front(root, 0, alignment)
    # Absolute offsets move by the length of the new tables, which does not depend on them.
    if original and has_offsets(root):
        front = write_front(root, len(front), alignment)
    return b"".join([front, original])


def write_front(root: ModelDef, shift: int = 0, alignment: int = DATA_ALIGNMENT) -> bytes:
    """The new tables alone. Absolute offsets into the original are moved by `shift`."""
    return _Encoder(alignment).finish(_shifted(_without_unused_codes(root), shift))


def write_detached(root: ModelDef) -> bytes:
    """The model with nothing of the original but the tables and the data that it uses."""
    encoder = _Detaching(DATA_ALIGNMENT)
    # XNNPACK may read a few bytes past the end of a tensor.
    return b"".join([encoder.finish(root), *encoder.tail, bytes(ALIGNMENT)])


def has_offsets(root: ModelDef) -> bool:
    nodes = (node for subgraph in root.subgraphs for node in subgraph.nodes)
    return any(buffer.offset > 1 for buffer in root.buffers) or any(
        node.large_custom_options_offset > 1 for node in nodes
    )


def _without_unused_codes(root: ModelDef) -> ModelDef:
    """A runtime refuses even an op that no node uses."""
    used = sorted({node.opcode_index for subgraph in root.subgraphs for node in subgraph.nodes})
    moved = {old: new for new, old in enumerate(used)}

    def renumbered(node: OperatorDef) -> OperatorDef:
        index = moved[node.opcode_index]
        return node if index == node.opcode_index else replace(node, opcode_index=index)

    return replace(
        root,
        operator_codes=[root.operator_codes[index] for index in used],
        subgraphs=[replace(g, nodes=list(map(renumbered, g.nodes))) for g in root.subgraphs],
    )


def _shifted(root: ModelDef, distance: int) -> ModelDef:
    def moved(node: OperatorDef) -> OperatorDef:
        offset = node.large_custom_options_offset
        return replace(node, large_custom_options_offset=offset + distance) if offset > 1 else node

    return replace(
        root,
        buffers=[
            replace(buffer, offset=buffer.offset + distance) if buffer.offset > 1 else buffer
            for buffer in root.buffers
        ],
        subgraphs=[replace(g, nodes=list(map(moved, g.nodes))) for g in root.subgraphs],
    )


class _Encoder:
    """Writes the tables that have no position, and points at those that have one."""

    def __init__(self, alignment: int) -> None:
        self._alignment = alignment
        self._builder = flatbuffers.Builder(1024)
        self._builder.Prep(ALIGNMENT, 0)
        self._no_data = 0

    def finish(self, root: ModelDef) -> bytes:
        self._builder.Finish(self._table(root), FILE_IDENTIFIER)
        return bytes(self._builder.Output())

    def _table(self, table: Table) -> int:
        if table.position is not None:
            return -table.position  # a builder counts back from its end, where the original starts
        return self._new_table(table)

    def _new_table(self, table: Table) -> int:
        if isinstance(table, BufferDef) and table.data is None and not table.offset:
            self._no_data = self._no_data or self._encoded(BufferDef())  # a part has many
            return self._no_data
        return self._encoded(table)

    def _encoded(self, table: Table) -> int:
        if table.has_unknown_fields:
            raise ModelError("the model has fields of a newer schema, which a rewrite would lose")
        cls: type = type(table)
        fields = [(name, slot, getattr(table, name)) for name, slot in slots(cls)]
        children = {
            name: self._child(slot, value)
            for name, slot, value in fields
            if slot.kind != "scalar" and not _is_omitted(name, slot, value)
        }
        self._builder.StartObject(len(fields))
        for number, (name, slot, value) in enumerate(fields):
            if slot.kind == "scalar":
                prepend = getattr(self._builder, f"Prepend{PREPEND[slot.of.format[1]]}Slot")
                prepend(number, value, slot.default)
            elif name in children:
                self._builder.PrependUOffsetTRelative(children[name])
                self._builder.Slot(number)
        return int(self._builder.EndObject())

    def _child(self, slot: Slot, value: Any) -> int:
        builder = self._builder
        if slot.kind in ("table", "union"):
            return self._table(value)
        if slot.kind == "string":
            return int(builder.CreateString(value))
        if slot.kind == "tables":
            offsets = [self._table(item) for item in value]
            builder.StartVector(4, len(offsets), 4)
            for offset in reversed(offsets):
                builder.PrependUOffsetTRelative(offset)
            return int(builder.EndVector())
        values = np.ascontiguousarray(value, slot.of or "<i4")
        if values.dtype == np.uint8:
            builder.Prep(self._alignment, values.size)
        return int(builder.CreateNumpyVector(values))


class _Detaching(_Encoder):
    """Writes every table. Tensor data goes in `tail`, after them, to be copied only once."""

    def __init__(self, alignment: int) -> None:
        super().__init__(alignment)
        self.tail: list[Any] = []
        self._length = 0

    def _table(self, table: Table) -> int:
        return self._new_table(table)

    def _child(self, slot: Slot, value: Any) -> int:
        if slot.kind != "array" or slot.of != np.uint8:
            return super()._child(slot, value)
        head = bytes(-(self._length + 4) % ALIGNMENT) + struct.pack("<I", len(value))
        position = self._length + len(head) - 4
        self.tail += [head, value]
        self._length += len(head) + len(value)
        return -position


def _is_omitted(name: str, slot: Slot, value: Any) -> bool:
    """Runtimes insist on some vectors even when they are empty, and misread others if present."""
    required = name in ("shape", "inputs", "outputs", "nodes", "tensors", "operator_codes", "name")
    return value is None or (slot.default is not None and not value and not required)
