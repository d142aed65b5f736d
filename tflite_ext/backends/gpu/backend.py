"""Which plans run on the device."""

from __future__ import annotations

from typing import Any

from tflite_ext.backends.base import Launch, LaunchSite, kernel_maker
from tflite_ext.backends.gpu.devices import Device
from tflite_ext.backends.gpu.fork import refuse_if_forked
from tflite_ext.backends.gpu.launch import Launcher, NodeLaunch
from tflite_ext.core.errors import OpError, UsageError


class GpuBackend:
    """Gives plans the kernels that they name, on one device, for one interpreter."""

    name: str

    def __init__(self, device: Device, launcher_type: type[Launcher[Any]]) -> None:
        self.device = device
        try:
            with launcher_type.lock:
                self.launcher = launcher_type(device)
        except launcher_type.errors as error:
            raise UsageError(
                f"the {device.api} device {device.name} cannot be opened ({error}); "
                "choose another device or the cpu backend"
            ) from error

    def kernel(self, plan: object, site: LaunchSite) -> Launch | None:
        """None for a plan of another op, or one that is beyond this device."""
        refuse_if_forked(self.device.api)
        with self.launcher.lock:
            # The node may go to another backend, and its readers must then look in host memory.
            self.launcher.forget(site.output_keys)
            write_recipe = kernel_maker(plan, self.name)
            recipe = write_recipe(plan) if write_recipe else None
            if recipe is None or not recipe.fits(self.device):
                return None
            if not any(step.items for step in recipe.steps):
                return lambda inputs, outputs: None
            try:
                return NodeLaunch(self.launcher, recipe, site)
            except OpError:
                raise
            except self.launcher.errors as error:
                raise OpError(self.launcher.failure(error)) from error
