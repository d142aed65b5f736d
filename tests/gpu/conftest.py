import pytest

from tflite_ext.backends import open_backends
from tflite_ext.backends.opencl import OpenClBackend
from tflite_ext.backends.wgpu import WgpuBackend


@pytest.fixture
def opencl(opencl_devices):
    return OpenClBackend()


@pytest.fixture
def wgpu(wgpu_devices):
    return WgpuBackend()


@pytest.fixture(params=["opencl-mapped", "opencl-copied", "wgpu-copied"])
def transfer(request, monkeypatch):
    """Each way that tensors reach a device, for the backends that the test then opens."""
    name, way = request.param.split("-")
    request.getfixturevalue(f"{name}_devices")
    monkeypatch.setenv("TFLITE_EXT_OPENCL_COPY", "1" if way == "copied" else "0")
    if way == "mapped" and not OpenClBackend().device.shares_host_memory:
        pytest.skip("the device does not share the host's memory")
    return name, way


@pytest.fixture
def gpu(transfer):
    return open_backends(transfer[0])[0]
