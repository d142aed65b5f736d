"""The builtin ops: their names, codes and versions, and the table that holds each one's options."""

from __future__ import annotations

import functools
import re
import struct
from typing import NamedTuple

import numpy as np

from tflite_ext.core.errors import UsageError
from tflite_ext.core.flatbuffer import Slot, Table, table_class
from tflite_ext.core.tensor import Tensor
from tflite_ext.model.builtin_schema import ENUMS, NAMES, OPTION_TABLES

BUILTIN_NAMES = tuple(NAMES.split())
BUILTIN_CODES = {name: code for code, name in enumerate(BUILTIN_NAMES)}
STRUCT_CODES = {"int": "i", "uint": "I", "long": "q", "float": "f", "bool": "B", "ubyte": "B"}
RETIRED = "-"
# The op version that introduced an input type, for the ops that twins keep in that type.
VERSIONS = {
    "ABS": {"int8": 2, "int16": 3},
    "AVERAGE_POOL_2D": {"int8": 2, "int16": 3},
    "MAX_POOL_2D": {"int8": 2, "int16": 3},
    "PADV2": {"int8": 2, "int16": 3},
    "BROADCAST_TO": {"int8": 3, "int16": 3},
    "DEQUANTIZE": {"int8": 2},
    "GATHER": {"int8": 2, "int16": 4},
    "TRANSPOSE": {"int8": 2, "int16": 5},
}


def builtin_name(code: int) -> str:
    return BUILTIN_NAMES[code] if 0 <= code < len(BUILTIN_NAMES) else f"BUILTIN_{code}"


def builtin_code(name: str) -> int:
    if name not in BUILTIN_CODES:
        raise UsageError(f"{name!r} is no builtin op; names are the schema's, such as CONV_2D")
    return BUILTIN_CODES[name]


def default_version(name: str, first_input: Tensor | None) -> int:
    oldest = 2 if name == "BROADCAST_TO" else 1  # no runtime registers its version 1
    return VERSIONS.get(name, {}).get(first_input.type_name, oldest) if first_input else oldest


class Option(NamedTuple):
    """One field of an options table. `type` is the schema's, or that of a vector's elements."""

    type: str
    is_vector: bool
    members: list[str]
    slot: Slot


class OptionsTable:
    """One kind of options table: member `number` of the operator's field `union`."""

    def __init__(self, union: str, number: int, declaration: str) -> None:
        self.union = union
        self.number = number
        self._declaration = declaration

    @functools.cached_property
    def options(self) -> dict[str, Option]:
        return {name: option for name, option in self._fields.items() if name[0] != RETIRED}

    @functools.cached_property
    def cls(self) -> type[Table]:
        return table_class("Options", {name: field.slot for name, field in self._fields.items()})

    @functools.cached_property
    def _fields(self) -> dict[str, Option]:
        fields = {}
        for position, text in enumerate(self._declaration.split()):
            text, _, default = text.partition("=")
            name, _, kind = text.partition(":")
            key = f"{name}{position}" if name == RETIRED else name
            fields[key] = _option(kind or "int", int(default or 0))
        return fields


def _option(declared: str, default: int) -> Option:
    kind = declared.strip("[]")
    if kind == "string":
        return Option(kind, False, [], Slot("string"))
    code, members = ENUMS.get(kind) or (STRUCT_CODES[kind], "")
    if kind == declared:
        slot = Slot("scalar", struct.Struct("<" + code), default)
    else:
        slot = Slot("integers") if code == "i" else Slot("array", np.dtype("<" + code))
    return Option(kind, kind != declared, members.split(), slot)


def _tables_by_builtin() -> dict[str, OptionsTable]:
    tables: dict[str, OptionsTable] = {}
    for union, text in OPTION_TABLES.items():
        for number, names, fields in re.findall(r"(\d+) ([^(]+)\(([^)]*)\)", text):
            tables |= dict.fromkeys(names.split(), OptionsTable(union, int(number), fields))
    return tables


OPTIONS_TABLES = _tables_by_builtin()
_BY_MEMBER = {(table.union, table.number): table for table in OPTIONS_TABLES.values()}


def options_class(union: str, number: int) -> type[Table]:
    """The class to read a union's member with. Of an unknown one only the outline is checked."""
    table = _BY_MEMBER.get((union, number))
    return table.cls if table else Table
