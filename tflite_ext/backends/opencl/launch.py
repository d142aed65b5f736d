"""Building, copying and queueing with OpenCL, whose buffers can be the host's own memory."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np
import pyopencl as cl

from tflite_ext.backends.gpu.devices import Device
from tflite_ext.backends.gpu.launch import GROUP_SIZE, Enqueue, Launcher
from tflite_ext.backends.gpu.recipe import MAX_PACK_BYTES, Program, Step
from tflite_ext.backends.opencl.source import source_of
from tflite_ext.core.tensor import Array

COPY_VARIABLE = "TFLITE_EXT_OPENCL_COPY"


class OpenClLauncher(Launcher[cl.Buffer]):
    """Gives each interpreter an OpenCL queue of its own, in the device's one context.

    It maps aligned tensors where host and device share memory, and copies the rest.
    """

    errors = (cl.Error,)

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._context: cl.Context = self.compiler.context
        self._queue = cl.CommandQueue(self._context)
        self._maps = device.shares_host_memory and os.environ.get(COPY_VARIABLE) != "1"

    @staticmethod
    def open(device: Device) -> cl.Context:
        return cl.Context([device.handle])

    @staticmethod
    def compile(context: cl.Context, source: str) -> cl.Program:
        options = ["-cl-std=CL1.2", "-w"]
        if context.devices[0].single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        program = cl.Program(context, source)
        # pyopencl warns of any build log, and some drivers write one for every build.
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            program.build(options)
        return program

    def bind(self, program: Program, step: Step) -> Enqueue[cl.Buffer]:
        """A kernel's arguments are the step's items, the settings and then the step's buffers."""
        # A kernel object of its own, since those cannot be shared between threads.
        kernel = cl.Kernel(self.compiler.build(source_of(program)), step.kernel)
        kernel.set_arg(0, np.uint32(step.items))
        settings = self.table(program.stored_settings())
        query = cl.kernel_work_group_info.WORK_GROUP_SIZE
        group = min(GROUP_SIZE, cast(int, kernel.get_work_group_info(query, self.device.handle)))
        # OpenCL 1.2 runs whole groups only, so each kernel skips the items past its last.
        items = step.items + -step.items % group

        def enqueue(buffers: Mapping[str, cl.Buffer | None]) -> None:
            for position, buffer in enumerate([settings, *map(buffers.get, step.buffers)], start=1):
                kernel.set_arg(position, buffer)
            cl.enqueue_nd_range_kernel(self._queue, kernel, (items,), (group,))

        return enqueue

    def wait(self) -> None:
        self._queue.finish()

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
            self.wait()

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
