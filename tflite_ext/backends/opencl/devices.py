"""Finding the OpenCL devices, and choosing one."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tflite_ext.backends.opencl.fork import claim_driver
from tflite_ext.errors import UsageError

if TYPE_CHECKING:
    import pyopencl as cl


@dataclass(frozen=True)
class Device:
    """An OpenCL device, and what it can do. `kind` is "gpu", "cpu" or "accelerator"."""

    index: int
    name: str
    platform: str
    kind: str
    shares_host_memory: bool
    has_float64: bool
    has_int64: bool
    max_buffer_bytes: int
    handle: cl.Device = field(repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.index}: {self.name} ({self.kind}, {self.platform})"


def list_devices() -> list[Device]:
    """The devices of every installed driver. Raises UsageError rather than list none."""
    try:
        import pyopencl as cl
    except ImportError as error:
        raise UsageError(
            f"the opencl backend needs pyopencl, which cannot be imported ({error}); "
            "install it with: pip install pyopencl"
        ) from error

    claim_driver()
    handles: list[cl.Device] = []
    # OpenCL reports "none" as an error, both for drivers and for the devices of one driver.
    with contextlib.suppress(cl.Error):
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                handles += platform.get_devices()
    if not handles:
        raise UsageError(
            "no OpenCL driver offers a device; install the GPU vendor's driver (or "
            "pocl-opencl-icd, which runs on the processor), or point OCL_ICD_VENDORS at the "
            "folder that holds its .icd file"
        )
    kinds = {cl.device_type.GPU: "gpu", cl.device_type.CPU: "cpu"}
    return [
        Device(
            index=index,
            name=handle.name.strip(),
            platform=handle.platform.name.strip(),
            kind=next((kind for bit, kind in kinds.items() if handle.type & bit), "accelerator"),
            shares_host_memory=bool(handle.host_unified_memory),
            has_float64="cl_khr_fp64" in handle.extensions.split(),
            # Only the embedded profile, which phones and small boards have, makes them optional.
            has_int64=handle.profile == "FULL_PROFILE" or "cles_khr_int64" in handle.extensions,
            max_buffer_bytes=handle.max_mem_alloc_size,
            handle=handle,
        )
        for index, handle in enumerate(handles)
    ]


def choose_device(devices: Sequence[Device], wanted: str | None) -> Device:
    """By index, or by part of its own or its platform's name. Among several, the first GPU."""
    if wanted is None:
        matches = list(devices)
    elif wanted.isdecimal():
        matches = [device for device in devices if device.index == int(wanted)]
    else:
        part = wanted.casefold()
        matches = [d for d in devices if part in d.name.casefold() or part in d.platform.casefold()]
    if not matches:
        raise UsageError(
            f"no OpenCL device matches {wanted!r}; give the index or part of the name of one of "
            f"these: {'; '.join(map(str, devices))}"
        )
    return min(matches, key=lambda device: device.kind != "gpu")
