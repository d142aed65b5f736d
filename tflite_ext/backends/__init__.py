"""Backends turn an op's plan into a kernel. Where none has one, the op's own `eval` runs."""

from __future__ import annotations

import importlib

from tflite_ext.backends.base import Backend
from tflite_ext.backends.cpu import CpuBackend
from tflite_ext.core.errors import UsageError

GPU_BACKENDS = {"opencl": "OpenClBackend", "wgpu": "WgpuBackend"}
"""Each is the name of a package here, and of the class in it."""


def open_backends(name: str, device: str | None = None) -> list[Backend]:
    """The backends to ask for a kernel, in order."""
    if name in GPU_BACKENDS:
        package = importlib.import_module(f"{__package__}.{name}")
        return [getattr(package, GPU_BACKENDS[name])(device), CpuBackend()]
    if device is not None:
        raise UsageError(
            f"a device is chosen, but the backend is {name}; it must be opencl or wgpu"
        )
    return [CpuBackend()] if name == "cpu" else []
