"""Running jobs on a device."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import cast

import numpy as np
import pyopencl as cl

from tflite_ext.backends.base import Launch, Site
from tflite_ext.backends.opencl.compiler import compiler_for
from tflite_ext.backends.opencl.devices import Device
from tflite_ext.backends.opencl.fork import refuse_if_forked
from tflite_ext.backends.opencl.job import Job, Step
from tflite_ext.backends.opencl.memory import Memory, is_mapped
from tflite_ext.errors import OpError, RunError, UsageError
from tflite_ext.processes import keep_after_fork
from tflite_ext.tensor import Array

GROUP_SIZE = 128  # always the same, because some drivers compile a kernel anew for each size
INPUT_NAMES = ("x", "alpha")


class Launcher:
    """The queue and the memory that the nodes of one interpreter share."""

    def __init__(self, device: Device) -> None:
        self.device = device
        try:
            self.compiler = compiler_for(device)
            self.queue = cl.CommandQueue(self.compiler.context)
        except cl.Error as error:
            raise UsageError(
                f"the OpenCL device {device.name} cannot be opened ({error}); "
                "choose another device or the cpu backend"
            ) from error
        self.memory = Memory(device, self.queue)
        keep_after_fork(self)

    def prepare(self, job: Job, site: Site) -> Launch:
        if not any(step.items for step in job.steps):
            return lambda inputs, outputs: None
        try:
            return NodeLaunch(self, job, site)
        except cl.Error as error:
            raise OpError(f"OpenCL failed on {self.device.name}: {error}") from error


class NodeLaunch:
    """One node's kernels, built and ready to be given its tensors."""

    def __init__(self, launcher: Launcher, job: Job, site: Site) -> None:
        self._launcher = launcher
        self._memory = memory = launcher.memory
        self._scratch_bytes = job.scratch_bytes
        self._is_private = site.is_private
        self._input_keys = site.input_keys or tuple(object() for _ in INPUT_NAMES)
        self._output_key = site.output_keys[0] if site.output_keys else object()
        for key, values in zip(self._input_keys, site.constants, strict=False):
            if values is not None:
                memory.hold_constant(key, values)
        self._tables = {name: memory.table(values) for name, values in job.tables.items()}
        self._tables["settings"] = memory.table(job.program.stored_settings())
        program = launcher.compiler.build(job.program.source())
        self._steps = [BoundStep(launcher, program, step) for step in job.steps if step.items]
        keep_after_fork(self)

    def __call__(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        refuse_if_forked()
        try:
            self._run(inputs, outputs[0])
        except cl.Error as error:
            message = f"OpenCL failed on {self._launcher.device.name}: {error}"
        else:
            return
        # Not chained, since the frames of the first error hold views of the interpreter's memory.
        raise RunError(message)

    def _run(self, inputs: Sequence[Array], output: Array) -> None:
        memory = self._memory
        tensors = self._input_buffers(inputs)
        is_private = self._is_private()
        if is_private:
            tensors["y"] = memory.private(self._output_key, output.nbytes)
        else:
            tensors["y"] = memory.writable(self._output_key, output)
        if self._scratch_bytes:
            tensors["scratch"] = memory.shared("scratch", self._scratch_bytes)
        try:
            for step in self._steps:
                step.enqueue({**self._tables, **tensors})
            if not is_private:
                memory.deliver(tensors["y"], output)
        finally:
            # The interpreter reuses mapped memory at once. Any other work can go on behind it.
            if any(map(is_mapped, tensors.values())):
                self._launcher.queue.finish()

    def _input_buffers(self, inputs: Sequence[Array]) -> dict[str, cl.Buffer]:
        """A tensor given twice gets one buffer, as OpenCL forbids mapping memory twice."""
        by_key: dict[Hashable, cl.Buffer] = {}
        by_name = {}
        for name, key, view in zip(INPUT_NAMES, self._input_keys, inputs, strict=False):
            if key not in by_key:
                by_key[key] = self._memory.readable(name, key, view)
            by_name[name] = by_key[key]
        return by_name


class BoundStep:
    """A step with a kernel object of its own, since those cannot be shared between threads."""

    def __init__(self, launcher: Launcher, program: cl.Program, step: Step) -> None:
        self._queue = launcher.queue
        self._names = ("settings", *step.buffers)
        self._kernel = cl.Kernel(program, step.kernel)
        self._kernel.set_arg(0, np.uint32(step.items))
        query = cl.kernel_work_group_info.WORK_GROUP_SIZE
        largest_group = cast(int, self._kernel.get_work_group_info(query, launcher.device.handle))
        self._group = min(GROUP_SIZE, largest_group)
        # OpenCL 1.2 runs whole groups only, so each kernel skips the items past its last.
        self._items = step.items + -step.items % self._group

    def enqueue(self, buffers: Mapping[str, cl.Buffer | None]) -> None:
        for position, name in enumerate(self._names, start=1):
            self._kernel.set_arg(position, buffers[name])
        cl.enqueue_nd_range_kernel(self._queue, self._kernel, (self._items,), (self._group,))
