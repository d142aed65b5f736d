"""Giving a model TFLITE_METADATA and packed files, as tflite-support's writers do."""

import io
import zipfile
from dataclasses import replace

import flatbuffers
import numpy as np

from tflite_ext.model.load import load_model
from tflite_ext.model.schema import BufferDef, NamedIndex
from tflite_ext.model.write import write_model


def stated(name="", *, mean=None, std=None, rate=None, channels=0, files=()):
    """One tensor's table, by the slots of the metadata's schema. A file is its name and kind."""
    table = {0: name, 6: [{0: file, 2: kind} for file, kind in files]}
    if mean is not None:
        table[4] = [{0: 1, 1: {0: np.float32(mean), 1: np.float32(std)}}]
    if rate is not None:
        table[3] = {0: 4, 1: {0: rate, 1: channels}}
    return table


def serialized(inputs=(), outputs=()):
    builder = flatbuffers.Builder(0)

    def offset_of(value):
        match value:
            case str():
                return builder.CreateString(value)
            case np.ndarray():
                return builder.CreateNumpyVector(value)
            case list():
                return builder.CreateVectorOfTables([*map(offset_of, value)])
        children = {n: offset_of(v) for n, v in value.items() if not isinstance(v, int)}
        builder.StartObject(1 + max(value))
        for slot in value:
            add = (
                builder.PrependUOffsetTRelativeSlot
                if slot in children
                else builder.PrependUint32Slot
            )
            add(slot, children.get(slot, value[slot]), 0)
        return builder.EndObject()

    builder.Finish(offset_of({0: "a model", 3: [{2: [*inputs], 3: [*outputs]}]}), b"M001")
    return bytes(builder.Output())


def with_metadata(content, metadata, files=None):
    root = load_model(content).root
    buffers = [*root.buffers, BufferDef(np.frombuffer(metadata, np.uint8))]
    entry = NamedIndex("TFLITE_METADATA", len(root.buffers))
    result = io.BytesIO(write_model(replace(root, buffers=buffers, metadata=[entry]), content))
    with zipfile.ZipFile(result, "a") as archive:
        for name, text in (files or {}).items():
            archive.writestr(name, text)
    return result.getvalue()
