"""Queueing kernels, with OpenCL."""

from __future__ import annotations

from collections.abc import Mapping
from typing import cast

import numpy as np
import pyopencl as cl

from tflite_ext.backends.gpu.devices import Device
from tflite_ext.backends.gpu.launch import GROUP_SIZE, Enqueue, Launcher
from tflite_ext.backends.gpu.recipe import Program, Step
from tflite_ext.backends.opencl.compiler import compiler_for
from tflite_ext.backends.opencl.memory import OpenClMemory
from tflite_ext.backends.opencl.source import source_of


class OpenClLauncher(Launcher[cl.Buffer]):
    """Gives each interpreter an OpenCL queue of its own, in the device's one context."""

    errors = (cl.Error,)

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self.compiler = compiler_for(device)
        self._queue = cl.CommandQueue(self.compiler.context)
        self.memory = OpenClMemory(device, self._queue)

    def bind(self, program: Program, step: Step) -> Enqueue[cl.Buffer]:
        """A kernel's arguments are the step's items, the settings and then the step's buffers."""
        # A kernel object of its own, since those cannot be shared between threads.
        kernel = cl.Kernel(self.compiler.build(source_of(program)), step.kernel)
        kernel.set_arg(0, np.uint32(step.items))
        settings = self.memory.table(program.stored_settings())
        query = cl.kernel_work_group_info.WORK_GROUP_SIZE
        group = min(GROUP_SIZE, cast(int, kernel.get_work_group_info(query, self.device.handle)))
        # OpenCL 1.2 runs whole groups only, so each kernel skips the items past its last.
        items = step.items + -step.items % group
        queue = self._queue

        def enqueue(buffers: Mapping[str, cl.Buffer | None]) -> None:
            for position, buffer in enumerate([settings, *map(buffers.get, step.buffers)], start=1):
                kernel.set_arg(position, buffer)
            cl.enqueue_nd_range_kernel(queue, kernel, (items,), (group,))

        return enqueue

    def wait(self) -> None:
        self._queue.finish()
