"""Kernels for a GPU, through OpenCL 1.2. Importing this does not import pyopencl.

The recipes are in abs_neg.py, prelu.py and pool.py, each beside its kernels.
"""

from __future__ import annotations

from tflite_ext.backends.gpu.backend import GpuBackend
from tflite_ext.backends.gpu.devices import choose_device
from tflite_ext.backends.opencl.devices import list_devices

__all__ = ["OpenClBackend", "list_devices"]


class OpenClBackend(GpuBackend):
    """Runs plans on an OpenCL device: an index or part of a name. None prefers a GPU."""

    name = "opencl"

    def __init__(self, device: str | None = None) -> None:
        chosen = choose_device(list_devices(), device)
        # Late, because it needs the pyopencl that listing the devices has just found.
        from tflite_ext.backends.opencl.launch import OpenClLauncher

        super().__init__(chosen, OpenClLauncher)
