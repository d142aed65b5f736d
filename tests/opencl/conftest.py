import os

import pytest

from tflite_ext.backends.opencl import OpenClBackend, list_devices
from tflite_ext.errors import UsageError


@pytest.fixture(scope="session")
def opencl_devices():
    try:
        return list_devices()
    except UsageError as error:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(str(error))


@pytest.fixture
def opencl(opencl_devices):
    return OpenClBackend()


@pytest.fixture(params=["mapped", "copied"])
def transfer(request, opencl_devices, monkeypatch):
    """Each way that tensors reach the device, for the backends that the test then opens."""
    monkeypatch.setenv("TFLITE_EXT_OPENCL_COPY", "1" if request.param == "copied" else "0")
    if request.param == "mapped" and not OpenClBackend().device.shares_host_memory:
        pytest.skip("the device does not share the host's memory")
    return request.param
