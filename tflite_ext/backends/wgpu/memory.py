"""wgpu's buffers. The host reaches them only through staging buffers, which it can map."""

from __future__ import annotations

import numpy as np
import wgpu

from tflite_ext.backends.gpu.memory import Memory
from tflite_ext.backends.gpu.recipe import MAX_PACK_BYTES
from tflite_ext.backends.wgpu.commands import Commands
from tflite_ext.core.tensor import Array

WORD_BYTES = 4  # every copy moves whole words
TENSOR_USAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
READBACK_USAGE = wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST


class WgpuMemory(Memory[wgpu.GPUBuffer]):
    """Copies every tensor. Buffers hold whole packs, so a kernel needs no case for the last."""

    def __init__(self, commands: Commands) -> None:
        super().__init__()
        self._commands = commands
        self._gpu = commands.gpu
        self._readback: wgpu.GPUBuffer | None = None

    def allocate(self, size: int) -> wgpu.GPUBuffer:
        return self._gpu.create_buffer(size=size + -size % MAX_PACK_BYTES, usage=TENSOR_USAGE)

    def upload(self, buffer: wgpu.GPUBuffer, view: Array) -> None:
        # A write goes ahead of all that has not been submitted, which may still read the buffer.
        self._commands.submit()
        data = _bytes_of(view)
        if spare := -data.size % WORD_BYTES:
            data = np.concatenate([data, np.zeros(spare, np.uint8)])
        self._gpu.queue.write_buffer(buffer, 0, data)

    def download(self, buffer: wgpu.GPUBuffer, view: Array) -> None:
        size = view.nbytes + -view.nbytes % WORD_BYTES
        # Taken, so that one whose mapping is interrupted is never used again.
        readback, self._readback = self._readback, None
        if readback is None or readback.size < size:
            readback = self._gpu.create_buffer(size=size, usage=READBACK_USAGE)
        self._commands.encoder().copy_buffer_to_buffer(buffer, 0, readback, 0, size)
        self._commands.submit()
        readback.map_sync(wgpu.MapMode.READ, 0, size)
        _bytes_of(view).data[:] = readback.read_mapped(0, size, copy=False)[: view.nbytes]
        readback.unmap()
        self._readback = readback


def _bytes_of(view: Array) -> Array:
    return view.reshape(-1).view(np.uint8)
