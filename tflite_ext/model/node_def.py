"""The attributes of a TensorFlow NodeDef, as the values that a plain custom node would hold."""

from __future__ import annotations

import functools
from typing import Any

from google.protobuf.message import DecodeError

from tflite_ext.core.contract import Options
from tflite_ext.core.errors import OpError
from tflite_ext.core.protobuf import message_class
from tflite_ext.core.text import text_or_bytes
from tflite_ext.model.schema import TYPE_NAMES

TENSORFLOW_TYPES = {
    1: "float32",
    2: "float64",
    3: "int32",
    4: "uint8",
    5: "int16",
    6: "int8",
    7: "string",
    8: "complex64",
    9: "int64",
    10: "bool",
    14: "bfloat16",
    17: "uint16",
    18: "complex128",
    19: "float16",
    20: "resource",
    21: "variant",
    22: "uint32",
    23: "uint64",
}

# The few fields that are read, by their numbers in TensorFlow's .proto files.
_VALUE_FIELDS = [
    *[("s", 2, "bytes"), ("i", 3, "int64"), ("f", 4, "float"), ("b", 5, "bool")],
    *[("type", 6, "int32"), ("shape", 7, "Shape"), ("tensor", 8, "bytes")],
]
_MESSAGES = {
    "Dim": [("size", 1, "int64")],
    "Shape": [("dim", 2, "*Dim"), ("unknown_rank", 3, "bool")],
    "Function": [("name", 1, "bytes")],
    "List": [(name, number, "*" + kind) for name, number, kind in _VALUE_FIELDS]
    + [("func", 9, "*Function")],
    "Value": [("list", 1, "List"), *_VALUE_FIELDS, ("func", 10, "Function")],
    "Attribute": [("key", 1, "bytes"), ("value", 2, "Value")],
    "NodeDef": [("attr", 5, "*Attribute")],
}


def decode_attributes(serialized: bytes) -> Options:
    try:
        node_def = _node_def_class().FromString(serialized)
    except DecodeError as error:
        raise OpError(f"its options hold a damaged NodeDef: {error}") from error
    return {
        attribute.key.decode(errors="backslashreplace"): _attribute(attribute.value)
        for attribute in node_def.attr
    }


def _attribute(message: Any) -> Any:
    for field, value in message.ListFields():
        if field.name == "list":
            return [_item(kind.name, item) for kind, items in value.ListFields() for item in items]
        return _item(field.name, value)
    return None


def _item(kind: str, value: Any) -> Any:
    if kind == "type":
        return TYPE_NAMES.index(TENSORFLOW_TYPES[value]) if value in TENSORFLOW_TYPES else None
    if kind == "shape":
        return None if value.unknown_rank else [dim.size for dim in value.dim]
    if kind == "func":
        return text_or_bytes(value.name)
    return text_or_bytes(value) if kind == "s" else value


@functools.cache
def _node_def_class() -> Any:
    return message_class("NodeDef", _MESSAGES)
