"""Which plans run on the device."""

from __future__ import annotations

from tflite_ext.backends.base import Launch, Site, kernel_maker
from tflite_ext.backends.opencl.devices import choose_device, list_devices
from tflite_ext.backends.opencl.fork import refuse_if_forked


class OpenClBackend:
    """Serves one interpreter. `device` is an index or part of a name; None prefers a GPU."""

    name = "opencl"

    def __init__(self, device: str | None = None) -> None:
        self.device = choose_device(list_devices(), device)
        # Late, because it needs the pyopencl that listing the devices has just found.
        from tflite_ext.backends.opencl.launch import Launcher

        self.launcher = Launcher(self.device)

    def kernel(self, plan: object, site: Site) -> Launch | None:
        """None for a plan of another op, or one that is beyond this device."""
        refuse_if_forked()
        # The node may now go to another backend, and its readers must then look in host memory.
        self.launcher.memory.forget(site.output_keys)
        make_job = kernel_maker(plan, self.name)
        if make_job is None:
            return None
        job = make_job(plan)
        return self.launcher.prepare(job, site) if job.fits(self.device) else None
