"""Finding wgpu's adapters. A GPU is listed once for each graphics API that reaches it."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from typing import Any

from tflite_ext.backends.gpu.devices import Device
from tflite_ext.backends.gpu.fork import import_driver
from tflite_ext.backends.gpu.recipe import MAX_PACK_BYTES
from tflite_ext.core.errors import UsageError
from tflite_ext.system import host_os
from tflite_ext.system.processes import after_fork, keep_after_fork

API = "wgpu"
SESSION_FOLDER = "XDG_RUNTIME_DIR"
OLD_OPENGL = re.compile(r"3\.|4\.[012]")  # on the desktop, compute shaders came with 4.3


def list_devices() -> list[Device]:
    """The adapters that run compute shaders. Raises UsageError rather than list none."""
    if not (devices := _devices(import_driver(API, "wgpu"))):
        raise UsageError(
            "no Vulkan, OpenGL ES 3.1 or Metal driver offers a device; install the GPU vendor's "
            "driver with libvulkan1 or libegl1 (or mesa-vulkan-drivers, which can also run on the "
            "processor)"
        )
    return list(devices)


@functools.cache
def _devices(wgpu: Any) -> tuple[Device, ...]:
    """Once, because each listing starts every driver."""
    # In a forked child the drivers' own would crash it, or close the parent's device.
    after_fork(wgpu, lambda _: host_os.skip_native_exit_handlers())
    with _wayland_quiet():
        adapters = filter(_can_compute, wgpu.gpu.enumerate_adapters_sync())
    return tuple(_described(index, adapter) for index, adapter in enumerate(adapters))


@contextlib.contextmanager
def _wayland_quiet() -> Iterator[None]:
    """The drivers look for a display, and libwayland prints errors if it is given no folder."""
    if SESSION_FOLDER in os.environ:
        yield
        return
    os.environ[SESSION_FOLDER] = os.devnull  # in which nothing can be found
    try:
        yield
    finally:
        del os.environ[SESSION_FOLDER]


def _can_compute(adapter: Any) -> bool:
    """NVIDIA gives wgpu just the OpenGL 3.3 that it asks for, yet reports limits for compute."""
    if adapter.info["backend_type"] == "OpenGL" and OLD_OPENGL.match(adapter.info["description"]):
        return False
    return bool(adapter.limits["max-compute-invocations-per-workgroup"])


def _described(index: int, adapter: Any) -> Device:
    keep_after_fork(adapter)
    info, limits = adapter.info, adapter.limits
    largest = min(limits["max-storage-buffer-binding-size"], limits["max-buffer-size"])
    return Device(
        api=API,
        index=index,
        name=info["device"],
        platform="OpenGL ES" if "OpenGL ES" in info["description"] else info["backend_type"],
        kind="cpu" if info["adapter_type"] == "CPU" else "gpu",
        max_buffer_bytes=largest - largest % MAX_PACK_BYTES,
        handle=adapter,
    )
