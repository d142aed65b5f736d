"""A recipe as C source: the files that its kernel needs, and its parameters as constant data."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tflite_ext.backends.cpu.params import Params, Scratch, Value
from tflite_ext.core.tensor import Array

KERNELS = Path(__file__).resolve().with_name("kernels")


def needed_files(*sources: str) -> list[str]:
    """These files of kernels/, all that they include, and the .c file beside each header."""
    found: set[Path] = set()
    pending = [KERNELS / source for source in sources]
    while pending:
        path = pending.pop().resolve()
        if path.exists() and path not in found:
            found.add(path)
            included = re.findall(r'^#include "(.+)"', path.read_text("utf-8"), re.MULTILINE)
            pending += [path.with_suffix(".c"), *(path.parent / name for name in included)]
    return sorted(path.relative_to(KERNELS).as_posix() for path in found)


def initializer(params: Params, address_of: Callable[[Array | Scratch], str]) -> str:
    """A designated initialiser. `address_of` gives the C expression for a table or scratch."""

    def text(value: Value) -> str:
        if isinstance(value, np.ndarray | Scratch):
            return f"(void *){address_of(value)}"
        return "NULL" if value is None else _literal(value)

    return "{\n" + "".join(f"    {at} = {text(value)},\n" for at, value in params.values()) + "}"


def table_definition(name: str, values: Array) -> str:
    items = ", ".join(map(_literal, values.tolist())) or "0"
    return f"static const {element_type(values)} {name}[] = {{{items}}};"


def element_type(values: Array) -> str:
    return {"float32": "float", "float64": "double"}.get(values.dtype.name, f"{values.dtype}_t")


def _literal(number: int | float) -> str:
    if not isinstance(number, float):
        return str(int(number))
    if math.isnan(number):
        return "NAN"
    return number.hex().replace("inf", "INFINITY")
