"""Running recipes on a device."""

from __future__ import annotations

import contextlib
import functools
from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Generic, TypeAlias

from tflite_ext.backends.base import LaunchSite
from tflite_ext.backends.gpu.devices import Device
from tflite_ext.backends.gpu.fork import refuse_if_forked
from tflite_ext.backends.gpu.memory import Buffer, Memory
from tflite_ext.backends.gpu.recipe import Program, Recipe, Step
from tflite_ext.core.errors import OpError, RunError
from tflite_ext.core.tensor import Array
from tflite_ext.system.processes import keep_after_fork

GROUP_SIZE = 128  # the most that OpenGL ES 3.1 promises; some drivers compile anew for each size
MAX_CACHED_PROGRAMS = 256
INPUT_NAMES = ("x", "alpha")
Enqueue: TypeAlias = Callable[[Mapping[str, Buffer | None]], None]
"""Queues one step, given the buffers by name."""


class Launcher(Memory[Buffer]):
    """The queue and the memory that the nodes of one interpreter share, on one API."""

    errors: tuple[type[Exception], ...]
    """What the API raises."""
    lock: contextlib.AbstractContextManager[Any] = contextlib.nullcontext()
    """Held during every use of the API."""

    def __init__(self, device: Device) -> None:
        super().__init__()
        self.device = device
        self.compiler = _compiler_for(type(self), device)
        keep_after_fork(self)

    @staticmethod
    @abstractmethod
    def open(device: Device) -> Any:
        """The API's context for the device, in which programs and buffers are made."""

    @staticmethod
    @abstractmethod
    def compile(context: Any, source: str) -> Any: ...

    @abstractmethod
    def bind(self, program: Program, step: Step) -> Enqueue[Buffer]:
        """Builds the step's kernel, or raises OpError with the compiler's message."""

    @abstractmethod
    def wait(self) -> None:
        """Until the device has done all that is queued."""

    def failure(self, error: Exception) -> str:
        return f"{self.device.api} failed on {self.device.name}: {error}"


class Compiler:
    """An open device, and the programs built on it. `build` remembers recent sources."""

    def __init__(self, api: type[Launcher[Any]], device: Device) -> None:
        self._api, self._device = api, device
        self.context = api.open(device)
        self.build = functools.lru_cache(MAX_CACHED_PROGRAMS)(self._build)
        keep_after_fork(self)

    def _build(self, source: str) -> Any:
        try:
            return self._api.compile(self.context, source)
        except self._api.errors as error:
            raise OpError(
                f"the {self._device.api} build failed on {self._device.name}; update its driver, "
                f"or choose another device or the cpu backend. The driver says: {error}"
            ) from error


_compiler_for = functools.cache(Compiler)  # one for each device and process


class NodeLaunch(Generic[Buffer]):
    """One node's kernels, built and ready to be given its tensors."""

    def __init__(self, launcher: Launcher[Buffer], recipe: Recipe, site: LaunchSite) -> None:
        self._launcher = launcher
        self._scratch_bytes = recipe.scratch_bytes
        self._is_private = site.is_private
        self._input_keys = site.input_keys or tuple(object() for _ in INPUT_NAMES)
        self._output_key = site.output_keys[0] if site.output_keys else object()
        for key, values in zip(self._input_keys, site.constants, strict=False):
            if values is not None:
                launcher.hold_constant(key, values)
        self._tables = {name: launcher.table(values) for name, values in recipe.tables.items()}
        self._steps = [launcher.bind(recipe.program, step) for step in recipe.steps if step.items]
        keep_after_fork(self)

    def __call__(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        refuse_if_forked(self._launcher.device.api)
        try:
            with self._launcher.lock:
                self._run(inputs, outputs[0])
        except self._launcher.errors as error:
            message = self._launcher.failure(error)
        else:
            return
        # Not chained, since the frames of the first error hold views of the interpreter's memory.
        raise RunError(message)

    def _run(self, inputs: Sequence[Array], output: Array) -> None:
        memory = self._launcher
        tensors = self._input_buffers(inputs)
        is_private = self._is_private()
        if is_private:
            tensors["y"] = memory.private(self._output_key, output.nbytes)
        else:
            tensors["y"] = memory.writable(self._output_key, output)
        if self._scratch_bytes:
            tensors["scratch"] = memory.shared("scratch", self._scratch_bytes)
        try:
            for enqueue in self._steps:
                enqueue({**self._tables, **tensors})
            if not is_private:
                memory.deliver(tensors["y"], output)
        finally:
            memory.release(tensors.values())

    def _input_buffers(self, inputs: Sequence[Array]) -> dict[str, Buffer]:
        """A tensor given twice gets one buffer, as OpenCL forbids mapping memory twice."""
        by_key: dict[Hashable, Buffer] = {}
        by_name = {}
        for name, key, view in zip(INPUT_NAMES, self._input_keys, inputs, strict=False):
            if key not in by_key:
                by_key[key] = self._launcher.readable(name, key, view)
            by_name[name] = by_key[key]
        return by_name
