"""A .txt file as a model's input or output: one string a line."""

from __future__ import annotations

import contextlib
import json
import math
import re
from pathlib import Path

from tflite_ext.core.errors import InputError, printable
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.core.text import as_text
from tflite_ext.io.inputs import declared
from tflite_ext.system.files import read_input_file


def read_text(path: Path, port: Tensor) -> Array:
    """The lines of a file as a text input, whose first dynamic dimension follows their number."""
    label = printable(str(path))
    if port.type_name != "string":
        raise InputError(f"{label} is text, but {declared(port)}; save numbers as .npy")
    shape = [1 if size == -1 else size for size in port.shape_signature]
    step, is_dynamic = math.prod(shape), -1 in port.shape_signature
    if not (lines := _lines(path, step)):
        raise InputError(f"{label} is empty")
    if is_dynamic and step:
        shape[port.shape_signature.index(-1)] = max(1, len(lines) // step)
    if len(lines) != math.prod(shape):
        needs = f"a multiple of {step:,}" if is_dynamic else f"{step:,}"
        raise InputError(
            f"{label} has {len(lines):,} line(s), but {declared(port)}, which takes {needs}"
        )
    return as_text(lines).reshape(shape)


def read_expected_text(path: Path, ours: Array) -> Array:
    """The lines in the shape of our output. Any other number of lines is another answer."""
    if ours.dtype.kind not in "OS":
        raise InputError(printable(f"{path} is text, but the output is {ours.dtype}"))
    lines = _lines(path, ours.size)
    return as_text(lines).reshape(ours.shape if len(lines) == ours.size else -1)


def as_lines(text: Array) -> bytes | None:
    """The content of a file that reads back as these strings, or None if there is none."""
    strings = as_text(text).ravel().tolist()
    content = b"".join(string + b"\n" for string in strings)
    with contextlib.suppress(UnicodeDecodeError):
        if [line.encode() for line in _split(content)] == strings:
            return content
    return None


def _lines(path: Path, needed: int) -> list[str]:
    """Empty lines at the end count only as far as they are needed."""
    data = read_input_file(path)
    try:
        lines = _split(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            printable(f"line {line} of {path} is not {error.encoding.upper()}; save it as UTF-8")
        ) from None
    while len(lines) > needed and not lines[-1]:
        lines.pop()
    return lines


def _split(data: bytes) -> list[str]:
    text = data.decode(json.detect_encoding(data))  # UTF-8, 16 or 32, with a BOM or without
    # Not splitlines, which also splits at characters that can be part of a sentence.
    lines = re.split(r"\r\n|\r|\n", text)
    return lines if lines[-1] else lines[:-1]
