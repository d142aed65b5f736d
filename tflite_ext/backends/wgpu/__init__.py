"""Kernels for a GPU, through wgpu, on Vulkan, OpenGL ES 3.1 or Metal.

Importing this does not import wgpu. The recipes are in recipes.py, and their kernels in shaders/.
"""

from __future__ import annotations

from tflite_ext.backends.gpu.backend import GpuBackend
from tflite_ext.backends.gpu.devices import choose_device
from tflite_ext.backends.wgpu.devices import list_devices

__all__ = ["WgpuBackend", "list_devices"]


class WgpuBackend(GpuBackend):
    """Runs plans on a wgpu adapter: an index or part of a name. None prefers a GPU."""

    name = "wgpu"

    def __init__(self, device: str | None = None) -> None:
        chosen = choose_device(list_devices(), device)
        # Late, because it needs the wgpu that listing the devices has just found.
        from tflite_ext.backends.wgpu.launch import WgpuLauncher

        super().__init__(chosen, WgpuLauncher)
