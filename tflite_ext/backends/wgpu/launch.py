"""Building, copying and queueing with wgpu, whose buffers the host reaches only through others."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Mapping

import numpy as np
import wgpu

from tflite_ext.backends.gpu.devices import Device
from tflite_ext.backends.gpu.launch import GROUP_SIZE, Enqueue, Launcher
from tflite_ext.backends.gpu.recipe import MAX_PACK_BYTES, Program, Step
from tflite_ext.backends.wgpu.source import PACK, arguments_of, source_of
from tflite_ext.core.tensor import Array

MAX_GROUPS = 65535
LIMITS = {
    "max-compute-invocations-per-workgroup": GROUP_SIZE,
    "max-compute-workgroup-size-x": GROUP_SIZE,
    "max-compute-workgroups-per-dimension": MAX_GROUPS,
    "max-storage-buffers-per-shader-stage": 4,
    "max-uniform-buffer-binding-size": 16384,
}
"""What OpenGL ES 3.1 guarantees. Every device is held to it, so a test on any shows an excess."""
WORD_BYTES = 4  # every copy moves whole words
TENSOR_USAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
READBACK_USAGE = wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST


class WgpuLauncher(Launcher[wgpu.GPUBuffer]):
    """Records an interpreter's dispatches, and submits them when a tensor must cross.

    So a chain of nodes costs one submission. Every tensor is copied.
    """

    errors = (wgpu.GPUError, RuntimeError)
    # OpenGL has one context, and wgpu aborts the process if a thread waits long for it.
    lock = threading.RLock()

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._gpu: wgpu.GPUDevice = self.compiler.context
        self._recording: wgpu.GPUCommandEncoder | None = None
        self._pass: wgpu.GPUComputePassEncoder | None = None
        self._readback: wgpu.GPUBuffer | None = None

    @staticmethod
    def open(device: Device) -> wgpu.GPUDevice:
        adapter: wgpu.GPUAdapter = device.handle
        return adapter.request_device_sync(required_limits=LIMITS)

    @staticmethod
    def compile(context: wgpu.GPUDevice, source: str) -> wgpu.GPUComputePipeline:
        stage = {"module": context.create_shader_module(code=source), "entry_point": "main"}
        return context.create_compute_pipeline(layout="auto", compute=stage)

    def bind(self, program: Program, step: Step) -> Enqueue[wgpu.GPUBuffer]:
        pipeline = self.compiler.build(source_of(program, step))
        arguments = self._gpu.create_buffer_with_data(
            data=arguments_of(program, step), usage=wgpu.BufferUsage.UNIFORM
        )
        groups = math.ceil(step.items * int(program.defines["LANES"]) / PACK / GROUP_SIZE)
        rows = math.ceil(groups / MAX_GROUPS)
        columns = math.ceil(groups / rows)

        @functools.lru_cache(1)  # it serves for as long as the buffers stay the same
        def bind_group(*buffers: wgpu.GPUBuffer) -> wgpu.GPUBindGroup:
            return self._gpu.create_bind_group(
                layout=pipeline.get_bind_group_layout(0),
                entries=[
                    {"binding": binding, "resource": {"buffer": buffer}}
                    for binding, buffer in enumerate(buffers)
                ],
            )

        def enqueue(buffers: Mapping[str, wgpu.GPUBuffer | None]) -> None:
            group = bind_group(arguments, *map(buffers.get, step.buffers))
            self._pass = self._pass or self._encoder().begin_compute_pass()
            self._pass.set_pipeline(pipeline)
            self._pass.set_bind_group(0, group)
            self._pass.dispatch_workgroups(columns, rows)

        return enqueue

    def wait(self) -> None:
        """Reading any buffer waits for all that came before."""
        self.download(self.shared("y", 4), np.zeros(4, np.uint8))

    def allocate(self, size: int) -> wgpu.GPUBuffer:
        """Buffers hold whole packs, so a kernel needs no case for the last."""
        return self._gpu.create_buffer(size=size + -size % MAX_PACK_BYTES, usage=TENSOR_USAGE)

    def upload(self, buffer: wgpu.GPUBuffer, view: Array) -> None:
        # A write goes ahead of all that has not been submitted, which may still read the buffer.
        self._submit()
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
        self._encoder().copy_buffer_to_buffer(buffer, 0, readback, 0, size)
        self._submit()
        readback.map_sync(wgpu.MapMode.READ, 0, size)
        _bytes_of(view).data[:] = readback.read_mapped(0, size, copy=False)[: view.nbytes]
        readback.unmap()
        self._readback = readback

    def _encoder(self) -> wgpu.GPUCommandEncoder:
        """For a command that follows the dispatches so far."""
        if self._pass:
            ended, self._pass = self._pass, None
            ended.end()
        self._recording = self._recording or self._gpu.create_command_encoder()
        return self._recording

    def _submit(self) -> None:
        if self._recording:
            encoder, self._recording = self._encoder(), None
            self._gpu.queue.submit([encoder.finish()])


def _bytes_of(view: Array) -> Array:
    return view.reshape(-1).view(np.uint8)
