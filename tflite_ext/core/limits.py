"""Bounds that keep a damaged model from exhausting time or memory."""

import math
import os
from collections.abc import Sequence

from tflite_ext.core.errors import UsageError

MAX_RANK = 32
MAX_NODES = 100_000
MAX_TENSORS = 4 * MAX_NODES
MAX_OPTION_DEPTH = 32
MAX_DIMENSION = 2**31 - 1
TENSOR_BYTES_VARIABLE = "TFLITE_EXT_MAX_TENSOR_BYTES"


def max_tensor_bytes() -> int:
    setting = os.environ.get(TENSOR_BYTES_VARIABLE, str(2**30))
    if not setting.isdecimal():
        raise UsageError(f"{TENSOR_BYTES_VARIABLE} is {setting!r}; it must be a number of bytes")
    return int(setting)


def shape_problem(shape: Sequence[int], item_size: int, limit: int | None = None) -> str | None:
    """Why no tensor of this shape may be allocated, if there is a reason."""
    if len(shape) > MAX_RANK:
        return f"has rank {len(shape)}; the limit is {MAX_RANK}"
    if shape and not 0 <= min(shape) <= max(shape) <= MAX_DIMENSION:
        return f"has shape {list(shape)}; every dimension must be from 0 to {MAX_DIMENSION}"
    # Kernels loop over the other axes of an empty tensor, so those count too.
    size = math.prod(filter(None, shape)) * item_size
    if size > (limit := limit or max_tensor_bytes()):
        return f"has shape {list(shape)}, which {beyond_limit(size, limit)}"
    return None


def beyond_limit(size: int, limit: int) -> str:
    return (
        f"takes {size:,} bytes; the limit is {limit:,} "
        f"(raise it with `max_tensor_bytes` or {TENSOR_BYTES_VARIABLE})"
    )
