"""Collecting dispatches, so that a chain of nodes costs one submission."""

from __future__ import annotations

import wgpu


class Commands:
    """The work that one interpreter has recorded, and that the device has not been sent yet."""

    def __init__(self, gpu: wgpu.GPUDevice) -> None:
        self.gpu = gpu
        self._encoder: wgpu.GPUCommandEncoder | None = None
        self._pass: wgpu.GPUComputePassEncoder | None = None

    def dispatch(
        self, pipeline: wgpu.GPUComputePipeline, buffers: wgpu.GPUBindGroup, grid: tuple[int, int]
    ) -> None:
        self._pass = self._pass or self.encoder().begin_compute_pass()
        self._pass.set_pipeline(pipeline)
        self._pass.set_bind_group(0, buffers)
        self._pass.dispatch_workgroups(*grid)

    def encoder(self) -> wgpu.GPUCommandEncoder:
        """For a command that follows the dispatches so far."""
        if self._pass:
            ended, self._pass = self._pass, None
            ended.end()
        self._encoder = self._encoder or self.gpu.create_command_encoder()
        return self._encoder

    def submit(self) -> None:
        if self._encoder:
            encoder, self._encoder = self.encoder(), None
            self.gpu.queue.submit([encoder.finish()])
