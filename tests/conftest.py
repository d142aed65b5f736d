import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from support.availability import unavailable
from support.paths import CORPUS
from tflite_ext import UsageError
from tflite_ext.backends import opencl, wgpu
from tflite_ext.backends.cpu import library

# Seeded and quick by default. TFLITE_EXT_EXAMPLES=5000 searches afresh, and longer.
EXAMPLES = os.environ.get("TFLITE_EXT_EXAMPLES")
settings.register_profile(
    "project",
    max_examples=int(EXAMPLES or 100),
    derandomize=EXAMPLES is None,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("project")
if EXAMPLES is None:
    # Hypothesis also draws the literals of whichever of our modules a worker has imported, and has
    # no setting against it. That would make the seeded cases depend on the order of the tests.
    providers.is_local_module_file = lambda _path: False


@pytest.fixture(scope="session")
def corpus() -> Path:
    if not CORPUS.is_dir():
        unavailable(f"no corpus of published models at {CORPUS}; set TFLITE_EXT_CORPUS")
    return CORPUS


@pytest.fixture(scope="session")
def native():
    if library.load() is None:
        unavailable("the native kernels are not built")


@pytest.fixture
def no_compiler(monkeypatch, tmp_path):
    """As after an install that could not build the kernels."""
    monkeypatch.setattr(library, "LIBRARY_PATH", tmp_path / "absent.so")
    library.load.cache_clear()
    yield
    library.load.cache_clear()


@pytest.fixture(scope="session", params=["numpy", "cpu"])
def host_backend(request):
    if request.param == "cpu":
        request.getfixturevalue("native")
    return request.param


def devices_of(package):
    try:
        return package.list_devices()
    except UsageError as error:
        return unavailable(str(error))


@pytest.fixture(scope="session")
def opencl_devices():
    return devices_of(opencl)


@pytest.fixture(scope="session")
def wgpu_devices():
    """Only on request, as compiling shaders is slow. The API asked for must be the default one."""
    if not (api := os.environ.get("TFLITE_EXT_TEST_WGPU")):
        pytest.skip("run .ci/wgpu, or set TFLITE_EXT_TEST_WGPU to the default device's API")
    devices = devices_of(wgpu)
    assert wgpu.WgpuBackend().device.platform == api
    return devices


@pytest.fixture(scope="session", params=["numpy", "cpu", "opencl", "wgpu"])
def backend(request):
    if request.param in ("cpu", "wgpu"):
        request.getfixturevalue("native")
    if request.param in ("opencl", "wgpu"):
        request.getfixturevalue(f"{request.param}_devices")
    return request.param
