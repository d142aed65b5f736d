"""Building programs, once for each device and process."""

from __future__ import annotations

import functools
import warnings

import pyopencl as cl

from tflite_ext.backends.gpu.backend import build_failure
from tflite_ext.backends.gpu.devices import Device
from tflite_ext.backends.gpu.recipe import MAX_CACHED_PROGRAMS
from tflite_ext.system.processes import keep_after_fork


class Compiler:
    """A device's context, and the programs built in it. `build` remembers recent sources."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.context = cl.Context([device.handle])
        self.options = ["-cl-std=CL1.2", "-w"]
        if device.handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            self.options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        self.build = functools.lru_cache(MAX_CACHED_PROGRAMS)(self._build)
        keep_after_fork(self)

    def _build(self, source: str) -> cl.Program:
        program = cl.Program(self.context, source)
        try:
            # pyopencl warns of any build log, and some drivers write one for every build.
            with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
                program.build(self.options)
        except cl.Error as error:
            raise build_failure(self.device, error) from error
        return program


@functools.cache
def compiler_for(device: Device) -> Compiler:
    return Compiler(device)
