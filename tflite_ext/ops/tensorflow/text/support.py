"""What the text ops share: a loop over strings, the size limit, and their libraries."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import numpy.typing as npt

from tflite_ext.core.errors import OpError
from tflite_ext.core.limits import TENSOR_BYTES_VARIABLE, max_tensor_bytes
from tflite_ext.core.tensor import Array

TEXT = ("string",)


def mapped(function: Callable[[Any], Any], x: Array, dtype: npt.DTypeLike = object) -> Array:
    """The function of each value, in an array of the same shape."""
    return np.array([function(value) for value in x.ravel().tolist()], dtype).reshape(x.shape)


def total_length(strings: Iterable[bytes]) -> int:
    return sum(map(len, strings))


def require_room_for_text(length: int) -> None:
    """A tensor's shape does not tell how long its strings are, so they are bounded apart."""
    if length > (limit := max_tensor_bytes()):
        raise OpError(
            f"its text would take {length:,} bytes or more; the limit is {limit:,} "
            f"(raise it with `max_tensor_bytes` or {TENSOR_BYTES_VARIABLE})"
        )


def library(module: str, package: str) -> Any:
    """A library that is installed with this package only on processors that it has wheels for."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise OpError(
            f"needs {package}, which cannot be imported ({error}); install it with: "
            f"pip install {package} --prefer-binary (with no wheel, that takes a C++ compiler)"
        ) from error
