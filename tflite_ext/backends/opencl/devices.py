"""Finding the OpenCL devices."""

from __future__ import annotations

import contextlib

from tflite_ext.backends.gpu.devices import Device
from tflite_ext.backends.gpu.fork import import_driver
from tflite_ext.core.errors import UsageError

API = "OpenCL"


def list_devices() -> list[Device]:
    """The devices of every installed driver. Raises UsageError rather than list none."""
    cl = import_driver(API, "pyopencl")
    handles = []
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
            api=API,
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
