"""AsString and StringToNumber."""

from __future__ import annotations

import math
import re
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np

from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, DType, Shape, Tensor
from tflite_ext.ops.tensorflow.base import tf_op
from tflite_ext.ops.tensorflow.checks import require
from tflite_ext.ops.tensorflow.text.support import TEXT, mapped, require_room_for_text
from tflite_ext.ops.tensorflow.types import INDICES, VALUES, Text

Parsed: TypeAlias = Annotated[Array, ("float32", "float64", *INDICES, "uint32", "uint64")]

INTEGER = re.compile(rb"([+-]?)0*(\d{1,20})")
DECIMAL = re.compile(rb"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf(inity)?|nan)", re.IGNORECASE)
HEXADECIMAL = re.compile(rb"[+-]?0x([\da-f]+(\.[\da-f]*)?|\.[\da-f]+)(p[+-]?\d+)?", re.IGNORECASE)


def _text_shape(input: Tensor, **attributes: Any) -> Shape:
    notations = [key for key in ("scientific", "shortest") if attributes[key]]
    require(len(notations) < 2, "scientific and shortest are both true; they exclude each other")
    if input.dtype.kind not in "fcO":
        for key in notations + ["precision"] * (attributes["precision"] >= 0):
            raise OpError(f"{key} is set, but the input is {input.type_name}; it is for floats")
    return input.shape


@tf_op("AsString", VALUES, _text_shape)
def as_string(
    input: Array,
    *,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: Literal["", " ", "+", "-", "0", "#"] = "",
) -> Text:
    """Each value as C's printf writes it. `fill` is the format's flag."""
    kind = input.dtype.kind
    if kind == "b":
        return mapped(lambda truth: b"true" if truth else b"false", input)
    if kind == "O" and width <= 0:
        return input
    require_room_for_text(input.size * max(width, precision, 0) * (2 if kind == "c" else 1))
    flag = "" if kind == "u" and fill in "+ " else fill
    sizes = (str(width) if width > 0 else "") + (f".{precision}" if precision >= 0 else "")
    if kind in "iuO":
        return mapped(f"%{flag}{sizes}{'s' if kind == 'O' else 'd'}".encode().__mod__, input)
    letter = "g" if shortest else "e" if scientific else "f"

    def real(value: float) -> bytes:
        # C pads an infinity or a NaN with spaces, whatever the flag.
        padding = flag if math.isfinite(value) else flag.strip("0")
        return f"%{padding}{sizes}{letter}".encode() % value

    if kind == "c":
        return mapped(lambda value: b"(%s,%s)" % (real(value.real), real(value.imag)), input)
    return mapped(real, input)


@tf_op("StringToNumber", TEXT)
def string_to_number(string_tensor: Array, *, result_type: DType) -> Parsed:
    """Each string as a number of the output's type. White space may surround it."""

    def number(text: bytes) -> float:
        bare = text.strip()
        value = _real(bare) if result_type.kind == "f" else _integer(bare, result_type)
        if value is None:
            raise OpError(f"{text[:40]!r} is not a number of type {result_type}")
        return value

    return mapped(number, string_tensor, result_type)


def _real(text: bytes) -> float | None:
    if HEXADECIMAL.fullmatch(text):
        try:
            return float.fromhex(text.decode())
        except OverflowError:
            return -math.inf if text.startswith(b"-") else math.inf
    return float(text) if DECIMAL.fullmatch(text) else None


def _integer(text: bytes, dtype: DType) -> int | None:
    match, bounds = INTEGER.fullmatch(text), np.iinfo(dtype)
    if not match or (match[1] == b"-" and not bounds.min):
        return None
    value = int(match[1] + match[2])
    return value if bounds.min <= value <= bounds.max else None
