"""Custom options: a flexbuffer map, or the NodeDef of a Flex node."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from tflite_ext.core.contract import Options
from tflite_ext.core.errors import OpError, UsageError
from tflite_ext.core.limits import MAX_OPTION_DEPTH
from tflite_ext.core.text import text_or_bytes
from tflite_ext.model.schema import TYPE_CODES

# What the flexbuffers module raises on bytes that are something else.
_MALFORMED = (ValueError, TypeError, LookupError, OverflowError, AssertionError, struct.error)


def decode_options(raw: bytes) -> Options:
    if not raw:
        return {}
    from flatbuffers import flexbuffers  # slow to import, and most models have no custom node

    try:
        value = _Walker(len(raw)).value(flexbuffers.GetRoot(raw), depth=0)
    except _MALFORMED:
        value = None
    match value:
        case dict():
            return value
        case [str(), str() | bytes() as node_def]:
            from tflite_ext.model.node_def import decode_attributes

            return decode_attributes(node_def.encode() if isinstance(node_def, str) else node_def)
    raise OpError(
        f"its {len(raw)} bytes of options are neither a flexbuffer map nor a NodeDef "
        "(an op reads a raw struct from node.raw_options)"
    )


def encode_options(options: Options) -> bytes:
    from flatbuffers import flexbuffers

    try:
        return bytes(flexbuffers.Dumps(_plain(options)))
    except (*_MALFORMED, RuntimeError) as error:
        raise UsageError(f"cannot store these options in a flexbuffer: {error}") from error


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.dtype | type):
        return TYPE_CODES[np.dtype(value)]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


class _Walker:
    """Like `flexbuffers.Loads`, but bounded: offsets can form cycles, or share a large value."""

    def __init__(self, size: int) -> None:
        self._budget = 16 * size + 1024

    def value(self, ref: Any, depth: int) -> Any:
        if depth > MAX_OPTION_DEPTH:
            raise OpError(f"its options nest deeper than the limit of {MAX_OPTION_DEPTH}")
        self._spend(1)
        if ref.IsMap:
            entries = ref.AsMap
            keys, values = self._items(entries.Keys, depth), self._items(entries.Values, depth)
            if not all(isinstance(key, str) for key in keys):
                raise ValueError("a key is not text")
            return dict(zip(keys, values, strict=True))
        if ref.IsVector:
            return self._items(ref.AsVector, depth)
        if ref.IsTypedVector:
            return self._items(ref.AsTypedVector, depth)
        if ref.IsFixedTypedVector:
            return self._items(ref.AsFixedTypedVector, depth)
        if ref.IsBlob:
            return self._bytes(ref.AsBlob)
        if ref.IsKey:
            return text_or_bytes(self._bytes(ref.AsKeyBytes))
        if ref.IsString:
            return text_or_bytes(self._bytes(ref.AsStringBytes))
        return ref.Value

    def _items(self, vector: Any, depth: int) -> list[Any]:
        return [self.value(vector[i], depth + 1) for i in range(len(vector))]

    def _bytes(self, data: bytes) -> bytes:
        self._spend(len(data))
        return bytes(data)

    def _spend(self, work: int) -> None:
        self._budget -= work
        if self._budget < 0:
            raise ValueError("more values than the bytes can hold")
