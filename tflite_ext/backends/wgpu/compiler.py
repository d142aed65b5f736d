"""Opening a device and building shaders on it, once for each process."""

from __future__ import annotations

import functools

import wgpu

from tflite_ext.backends.gpu.backend import build_failure
from tflite_ext.backends.gpu.devices import Device
from tflite_ext.backends.gpu.launch import GROUP_SIZE
from tflite_ext.backends.gpu.recipe import MAX_CACHED_PROGRAMS
from tflite_ext.system.processes import keep_after_fork

MAX_GROUPS = 65535
LIMITS = {
    "max-compute-invocations-per-workgroup": GROUP_SIZE,
    "max-compute-workgroup-size-x": GROUP_SIZE,
    "max-compute-workgroups-per-dimension": MAX_GROUPS,
    "max-storage-buffers-per-shader-stage": 4,
    "max-uniform-buffer-binding-size": 16384,
}
"""What OpenGL ES 3.1 guarantees. Every device is held to it, so a test on any shows an excess."""


class Compiler:
    """An open device, and the pipelines built on it. `build` remembers recent sources."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.gpu: wgpu.GPUDevice = device.handle.request_device_sync(required_limits=LIMITS)
        self.build = functools.lru_cache(MAX_CACHED_PROGRAMS)(self._build)
        keep_after_fork(self)

    def _build(self, source: str) -> wgpu.GPUComputePipeline:
        try:
            stage = {"module": self.gpu.create_shader_module(code=source), "entry_point": "main"}
            return self.gpu.create_compute_pipeline(layout="auto", compute=stage)
        except wgpu.GPUError as error:
            raise build_failure(self.device, error) from error


@functools.cache
def compiler_for(device: Device) -> Compiler:
    return Compiler(device)
