"""Text tensors: object arrays of `bytes`, and the layout in which TFLite stores them.

NumPy's own "S" arrays drop the NUL bytes at the end of a string, so they serve only at the edges.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import numpy.typing as npt

_WORD = np.dtype("<i4")


def as_text(values: Any) -> npt.NDArray[np.object_]:
    """A new object array of `bytes`, from any nesting of `bytes` or `str`, which becomes UTF-8.

    >>> as_text(["é", b"a\\0"]).tolist()
    [b'\\xc3\\xa9', b'a\\x00']

    Anything else is a TypeError.
    """
    items = np.asarray(values, object)
    return _array([_bytes(item) for item in items.flat], items.shape)


def fixed_width(text: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """The text as an "S" array, which NumPy can save, unless that would lose a final NUL."""
    return text if any(item.endswith(b"\0") for item in text.flat) else text.astype(bytes)


def for_stock(values: Any) -> npt.NDArray[Any]:
    """The text in the form that stock's `set_tensor` reads without loss.

    Stock takes the raw memory of an array with no axes as the string, whatever its type.
    """
    text = as_text(values)
    return text if text.ndim else np.ndarray((), f"S{len(text.item())}", text.item())


def pack_text(values: Any) -> bytes:
    """A tensor's buffer: the number of strings, where each starts and the last ends, the bytes."""
    strings = [_bytes(item) for item in np.asarray(values, object).flat]
    header = _WORD.itemsize * (len(strings) + 2)
    offsets = np.cumsum([header, *map(len, strings)], dtype=np.int64)
    if offsets[-1] > np.iinfo(_WORD).max:
        raise ValueError(f"its text takes {offsets[-1]:,} bytes; a tensor holds less than 2 GiB")
    return b"".join([np.append(len(strings), offsets).astype(_WORD).tobytes(), *strings])


def unpack_text(buffer: bytes, shape: Sequence[int]) -> npt.NDArray[np.object_]:
    """The strings in a tensor's buffer. A ValueError says why the buffer does not hold them."""
    count = math.prod(shape)
    if not count:
        return _array([], shape)
    header = _WORD.itemsize * (count + 2)
    words = np.frombuffer(buffer, _WORD, min(header, len(buffer)) // _WORD.itemsize).tolist()
    stored, *offsets = words or [0]
    if stored != count:
        raise ValueError(f"holds {stored} string(s), but has shape {list(shape)}")
    bounds = [header, *offsets, len(buffer)]
    if any(start > end for start, end in pairwise(bounds)):
        raise ValueError("has strings that lie outside its buffer")
    return _array([buffer[start:end] for start, end in pairwise(offsets)], shape)


def text_or_bytes(data: bytes) -> str | bytes:
    """`str` where the bytes are UTF-8, since TensorFlow has one type for text and binary data."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def _bytes(item: object) -> bytes:
    if isinstance(item, str):
        return item.encode()
    if isinstance(item, bytes):
        return bytes(item)
    raise TypeError(f"text must be bytes or str, not {type(item).__name__}")


def _array(strings: list[bytes], shape: Sequence[int]) -> npt.NDArray[np.object_]:
    return np.fromiter(strings, object, len(strings)).reshape(shape)
