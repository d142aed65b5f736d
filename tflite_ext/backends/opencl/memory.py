"""OpenCL's buffers, which can be the host's own memory."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

import pyopencl as cl

from tflite_ext.backends.gpu.devices import Device
from tflite_ext.backends.gpu.memory import Memory
from tflite_ext.backends.gpu.recipe import MAX_PACK_BYTES
from tflite_ext.core.tensor import Array

COPY_VARIABLE = "TFLITE_EXT_OPENCL_COPY"


class OpenClMemory(Memory[cl.Buffer]):
    """Maps aligned tensors where host and device share memory, and copies the rest."""

    def __init__(self, device: Device, queue: cl.CommandQueue) -> None:
        super().__init__()
        self._maps = device.shares_host_memory and os.environ.get(COPY_VARIABLE) != "1"
        self._queue = queue
        self._context = queue.context

    def allocate(self, size: int) -> cl.Buffer:
        return cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)

    def upload(self, buffer: cl.Buffer, view: Array) -> None:
        cl.enqueue_copy(self._queue, buffer, view, is_blocking=True)

    def download(self, buffer: cl.Buffer, view: Array) -> None:
        cl.enqueue_copy(self._queue, view, buffer, is_blocking=True)

    def mapped(self, view: Array, *, is_output: bool) -> cl.Buffer | None:
        """Good for one launch only: the interpreter may move or reuse the memory after it."""
        if not self._maps or view.ctypes.data % MAX_PACK_BYTES:
            return None
        self.traffic.mapped += view.nbytes
        access = cl.mem_flags.WRITE_ONLY if is_output else cl.mem_flags.READ_ONLY
        return cl.Buffer(self._context, access | cl.mem_flags.USE_HOST_PTR, hostbuf=view)

    def release(self, buffers: Iterable[cl.Buffer]) -> None:
        # The interpreter reuses mapped memory at once. Any other work can go on behind it.
        if any(map(_is_mapped, buffers)):
            self._queue.finish()

    def deliver(self, buffer: cl.Buffer, view: Array) -> None:
        if _is_mapped(buffer):
            # Mapping is what makes a device's writes visible in the host's memory.
            window: Any = cl.enqueue_map_buffer(
                self._queue, buffer, cl.map_flags.READ, 0, (view.size,), view.dtype
            )[0]
            window.base.release(self._queue)
        else:
            super().deliver(buffer, view)


def _is_mapped(buffer: cl.Buffer) -> bool:
    return bool(buffer.flags & cl.mem_flags.USE_HOST_PTR)
