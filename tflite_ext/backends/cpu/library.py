"""Loading the compiled kernels."""

from __future__ import annotations

import ctypes
import functools
from pathlib import Path

LIBRARY_PATH = Path(__file__).with_name("libkernels.so")


@functools.cache
def load() -> ctypes.CDLL | None:
    """None on a processor other than x86-64 or AArch64, or after an install with no compiler."""
    return ctypes.CDLL(str(LIBRARY_PATH)) if LIBRARY_PATH.exists() else None
