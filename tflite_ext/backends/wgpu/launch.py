"""Queueing kernels, with wgpu."""

from __future__ import annotations

import math
import threading
from collections.abc import Mapping

import numpy as np
import wgpu

from tflite_ext.backends.gpu.devices import Device
from tflite_ext.backends.gpu.launch import GROUP_SIZE, Enqueue, Launcher
from tflite_ext.backends.gpu.recipe import Program, Step
from tflite_ext.backends.wgpu.commands import Commands
from tflite_ext.backends.wgpu.compiler import MAX_GROUPS, Compiler, compiler_for
from tflite_ext.backends.wgpu.memory import WgpuMemory
from tflite_ext.backends.wgpu.source import PACK, arguments_of, source_of


class WgpuLauncher(Launcher[wgpu.GPUBuffer]):
    """Records an interpreter's dispatches, and submits them when a tensor must cross."""

    errors = (wgpu.GPUError, RuntimeError)
    # OpenGL has one context, and wgpu aborts the process if a thread waits long for it.
    lock = threading.RLock()

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self.compiler = compiler_for(device)
        self._commands = Commands(self.compiler.gpu)
        self.memory = WgpuMemory(self._commands)

    def bind(self, program: Program, step: Step) -> Enqueue[wgpu.GPUBuffer]:
        return Dispatch(self.compiler, self._commands, program, step)

    def wait(self) -> None:
        """Reading any buffer waits for all that came before."""
        self.memory.download(self.memory.shared("y", 4), np.zeros(4, np.uint8))


class Dispatch:
    """A step's pipeline, which keeps its bind group for as long as its buffers stay the same."""

    def __init__(
        self, compiler: Compiler, commands: Commands, program: Program, step: Step
    ) -> None:
        self._commands = commands
        self._names = step.buffers
        self._pipeline = compiler.build(source_of(program, step))
        self._arguments = compiler.gpu.create_buffer_with_data(
            data=arguments_of(program, step), usage=wgpu.BufferUsage.UNIFORM
        )
        groups = math.ceil(step.items * int(program.defines["LANES"]) / PACK / GROUP_SIZE)
        rows = math.ceil(groups / MAX_GROUPS)
        self._grid = math.ceil(groups / rows), rows
        self._buffers: dict[str, wgpu.GPUBuffer | None] = {}
        self._group: wgpu.GPUBindGroup | None = None

    def __call__(self, buffers: Mapping[str, wgpu.GPUBuffer | None]) -> None:
        wanted = {"arguments": self._arguments} | {name: buffers[name] for name in self._names}
        if self._group is None or wanted != self._buffers:
            self._group = self._commands.gpu.create_bind_group(
                layout=self._pipeline.get_bind_group_layout(0),
                entries=[
                    {"binding": binding, "resource": {"buffer": buffer}}
                    for binding, buffer in enumerate(wanted.values())
                ],
            )
            self._buffers = wanted
        self._commands.dispatch(self._pipeline, self._group, self._grid)
