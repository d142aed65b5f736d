"""Backends turn an op's plan into a kernel. Where none has one, the op's own `eval` runs."""

from __future__ import annotations

import importlib

from tflite_ext.backends.base import Backend
from tflite_ext.backends.cpu import CpuBackend
from tflite_ext.errors import UsageError

BACKEND_NAMES = ("cpu", "numpy", "opencl")


def open_backends(name: str, device: str | None = None) -> list[Backend]:
    """The backends to ask for a kernel, in order."""
    if device is not None and name != "opencl":
        raise UsageError(f"a device is chosen, but the backend is {name}; it must be opencl")
    if name == "opencl":
        opencl = importlib.import_module("tflite_ext.backends.opencl")
        return [opencl.OpenClBackend(device), CpuBackend()]
    return [CpuBackend()] if name == "cpu" else []
