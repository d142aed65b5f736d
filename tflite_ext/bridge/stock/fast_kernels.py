"""The kernel set "fast": XNNPACK with its 8-bit kernels, where stock's default leaves them off."""

from __future__ import annotations

import ctypes
import functools
import weakref
from pathlib import Path

from tflite_ext.bridge.stock.runtime import Runtime

SIGNED_8_BIT, UNSIGNED_8_BIT = 1, 2


class _Options(ctypes.Structure):
    """TfLiteXNNPackDelegateOptions. The runtime fills in the fields after the first two."""

    _fields_ = (
        ("threads", ctypes.c_int32),
        ("flags", ctypes.c_uint32),
        ("rest", ctypes.c_void_p * 32),
    )


def has_fast_kernels(runtime: Runtime) -> bool:
    """Whether they differ from the default. The wheel for 32-bit Arm lacks XNNPACK's interface."""
    is_omitted = runtime.profile.default_omits_8_bit_xnnpack
    return is_omitted and hasattr(ctypes.CDLL(_native_file(runtime)), "TfLiteXNNPackDelegateCreate")


def fast_delegates(runtime: Runtime, wrapper: object, threads: int | None) -> list[int]:
    """Two XNNPACK delegates: one with every 8-bit kernel, and the default for where that fails.

    They are deleted after `wrapper`, the interpreter's native half.
    """
    native = _library(_native_file(runtime))
    delegates = []
    for flags in (SIGNED_8_BIT | UNSIGNED_8_BIT, 0):
        options = native.TfLiteXNNPackDelegateOptionsDefault()
        options.threads = threads or 1
        options.flags |= flags
        delegates.append(native.TfLiteXNNPackDelegateCreate(ctypes.byref(options)))
        weakref.finalize(wrapper, native.TfLiteXNNPackDelegateDelete, delegates[-1]).atexit = False
    return delegates


def _native_file(runtime: Runtime) -> str:
    """A DLL does not offer the symbols of one that it loads, as a shared object does."""
    wrapper = Path(runtime.module._interpreter_wrapper.__file__)
    return str(next(wrapper.parent.glob("pywrap_litert_common.dll"), wrapper))


@functools.cache
def _library(path: str) -> ctypes.CDLL:
    native = ctypes.CDLL(path)
    native.TfLiteXNNPackDelegateOptionsDefault.restype = _Options
    native.TfLiteXNNPackDelegateCreate.restype = ctypes.c_void_p
    native.TfLiteXNNPackDelegateDelete.argtypes = (ctypes.c_void_p,)
    return native
