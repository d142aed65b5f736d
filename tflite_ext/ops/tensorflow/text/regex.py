"""Regular expressions, on RE2 as in TensorFlow. A model's pattern cannot make RE2 backtrack."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from tflite_ext.core.errors import OpError
from tflite_ext.core.limits import max_tensor_bytes
from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.tensorflow.base import tf_op
from tflite_ext.ops.tensorflow.checks import require
from tflite_ext.ops.tensorflow.text.support import TEXT, library, mapped, require_room_for_text
from tflite_ext.ops.tensorflow.types import Bool

ESCAPE = re.compile(rb"(\\.?)", re.DOTALL)
WIDE_CHARACTER = re.compile(
    rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}"
)


def _compiled(pattern: bytes) -> Any:
    return _compiled_by(library("re2", "google-re2"), pattern)


@functools.lru_cache(1024)
def _compiled_by(re2: Any, pattern: bytes) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise OpError(f"pattern is {pattern!r}, which RE2 refuses: {error}") from None


class Replacement:
    """A checked pattern and what its matches become: literal bytes, and the numbers of groups."""

    def __init__(self, pattern: bytes, rewrite: bytes) -> None:
        self._regex = _compiled(pattern)
        self._parts = [self._part(piece) for piece in ESCAPE.split(rewrite) if piece]

    def pieces(self, text: bytes, is_global: bool) -> Iterator[bytes]:
        """The new text, in pieces, so that the caller can stop one that grows too long."""
        done = 0
        for match in islice(self._matches(text), None if is_global else 1):
            yield text[done : match.start()]
            for part in self._parts:
                yield part if isinstance(part, bytes) else match[part] or b""
            done = match.end()
        yield text[done:]

    def _matches(self, text: bytes) -> Iterator[Any]:
        """RE2's own order, in which no empty match touches the match before it."""
        position, last_end = 0, -1
        while position <= len(text) and (match := self._regex.search(text, position)):
            if match.span() == (last_end, last_end):
                character = WIDE_CHARACTER.match(text, position)
                position = character.end() if character else position + 1
            else:
                yield match
                position = last_end = match.end()

    def _part(self, piece: bytes) -> bytes | int:
        if not piece.startswith(b"\\"):
            return piece
        if piece == b"\\\\":
            return b"\\"
        groups = self._regex.groups
        require(
            piece[1:].isdigit() and int(piece[1:]) <= groups,
            f"rewrite holds {piece!r}; a backslash must double, or name a group up to {groups}",
        )
        return int(piece[1:])


def _shape(input: Tensor, *, pattern: bytes, rewrite: bytes) -> Shape:
    Replacement(pattern, rewrite)  # which refuses a bad one in Prepare
    return input.shape


@tf_op("StaticRegexReplace", TEXT, _shape)
def static_regex_replace(
    input: Array, *, pattern: bytes, rewrite: bytes, replace_global: bool = True
) -> Array:
    """Replaces every match of an RE2 pattern, or only the first."""
    length, limit, replacement = 0, max_tensor_bytes(), Replacement(pattern, rewrite)

    def replaced(text: bytes) -> bytes:
        nonlocal length
        result = bytearray()
        for piece in replacement.pieces(text, replace_global):
            length += len(piece)
            if length > limit:
                require_room_for_text(length)
            result += piece
        return bytes(result)

    return mapped(replaced, input)


def _match_shape(input: Tensor, *, pattern: bytes) -> Shape:
    _compiled(pattern)
    return input.shape


@tf_op("StaticRegexFullMatch", TEXT, _match_shape)
def static_regex_full_match(input: Array, *, pattern: bytes) -> Bool:
    """Whether an RE2 pattern matches each string from its start to its end."""
    regex = _compiled(pattern)
    return mapped(lambda text: regex.fullmatch(text) is not None, input, bool)
