"""Getting tensors to the device and back, or avoiding that."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl

from tflite_ext.backends.opencl.devices import Device
from tflite_ext.backends.opencl.job import MAX_PACK_BYTES
from tflite_ext.processes import keep_after_fork
from tflite_ext.tensor import Array

COPY_VARIABLE = "TFLITE_EXT_OPENCL_COPY"


@dataclass
class Traffic:
    """How many bytes of tensors have crossed between host and device, and how."""

    uploaded: int = 0
    downloaded: int = 0
    mapped: int = 0


class Memory:
    """The device buffers of one interpreter.

    Constants and private outputs are resident: they have a buffer of their own, where readers
    find them by key. Every other tensor is mapped, or copied through a buffer that all nodes share.
    """

    def __init__(self, device: Device, queue: cl.CommandQueue) -> None:
        self.maps = device.shares_host_memory and os.environ.get(COPY_VARIABLE) != "1"
        self.traffic = Traffic()
        self._queue = queue
        self._context = queue.context
        self._resident: dict[Hashable, cl.Buffer] = {}
        self._shared: dict[str, cl.Buffer] = {}
        keep_after_fork(self)

    def table(self, values: Array) -> cl.Buffer | None:
        """A read-only copy. OpenCL has no empty buffer, but takes a null one."""
        if values.size == 0:
            return None
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(self._context, flags, hostbuf=np.ascontiguousarray(values))

    def hold_constant(self, key: Hashable, values: Array) -> None:
        if key not in self._resident and (buffer := self.table(values)) is not None:
            self._resident[key] = buffer
            self.traffic.uploaded += values.nbytes

    def forget(self, keys: Iterable[Hashable]) -> None:
        for key in keys:
            self._resident.pop(key, None)

    def shared(self, role: str, size: int) -> cl.Buffer:
        """Nodes can take turns with one buffer, because the queue runs in order."""
        if role not in self._shared or self._shared[role].size < size:
            self._shared[role] = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)
        return self._shared[role]

    def readable(self, role: str, key: Hashable, view: Array) -> cl.Buffer:
        """A buffer that holds this input."""
        if key in self._resident:
            return self._resident[key]
        if self._can_map(view):
            return self._map(view, cl.mem_flags.READ_ONLY)
        buffer = self.shared(role, view.nbytes)
        cl.enqueue_copy(self._queue, buffer, view, is_blocking=True)
        self.traffic.uploaded += view.nbytes
        return buffer

    def private(self, key: Hashable, size: int) -> cl.Buffer:
        """A buffer for an output that stays on the device."""
        if key not in self._resident:
            self._resident[key] = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)
        return self._resident[key]

    def writable(self, key: Hashable, view: Array) -> cl.Buffer:
        """A buffer for an output that `deliver` will bring to the host."""
        self.forget([key])
        if self._can_map(view):
            return self._map(view, cl.mem_flags.WRITE_ONLY)
        return self.shared("y", view.nbytes)

    def deliver(self, buffer: cl.Buffer, view: Array) -> None:
        if is_mapped(buffer):
            # Mapping is what makes a device's writes visible in the host's memory.
            window: Any = cl.enqueue_map_buffer(
                self._queue, buffer, cl.map_flags.READ, 0, (view.size,), view.dtype
            )[0]
            window.base.release(self._queue)
        else:
            cl.enqueue_copy(self._queue, view, buffer, is_blocking=True)
            self.traffic.downloaded += view.nbytes

    def _can_map(self, view: Array) -> bool:
        return self.maps and view.ctypes.data % MAX_PACK_BYTES == 0

    def _map(self, view: Array, access: int) -> cl.Buffer:
        """Good for one launch only: the interpreter may move or reuse the memory after it."""
        self.traffic.mapped += view.nbytes
        return cl.Buffer(self._context, access | cl.mem_flags.USE_HOST_PTR, hostbuf=view)


def is_mapped(buffer: cl.Buffer) -> bool:
    return bool(buffer.flags & cl.mem_flags.USE_HOST_PTR)
