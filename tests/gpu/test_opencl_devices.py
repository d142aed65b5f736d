import contextlib
import dataclasses

import numpy as np
import pytest
from gpu_nodes import evaluated, output_of

from tflite_ext import OpError, Quantization
from tflite_ext.backends.base import kernel_maker
from tflite_ext.backends.gpu.devices import choose_device
from tflite_ext.backends.opencl import OpenClBackend
from tflite_ext.backends.opencl.prelu import prelu_recipe
from tflite_ext.backends.opencl.source import source_of
from tflite_ext.ops import Abs, AveragePool, PRelu


def test_a_device_is_found_by_its_index_or_name(opencl_devices):
    device = opencl_devices[-1]
    assert OpenClBackend(str(device.index)).device == device
    assert OpenClBackend(device.name[1:].swapcase()).device.name == device.name


def test_a_gpu_is_preferred(opencl_devices):
    described = [("Xeon", "cpu"), ("Iris Xe", "gpu"), ("Mali", "gpu")]
    devices = [
        dataclasses.replace(opencl_devices[0], index=index, name=name, kind=kind, platform="")
        for index, (name, kind) in enumerate(described)
    ]
    chosen = [choose_device(devices, wanted).name for wanted in (None, "xe", "xeon", "2")]
    assert chosen == ["Iris Xe", "Iris Xe", "Xeon", "Mali"]


def test_a_recipe_may_be_beyond_a_device(opencl_devices):
    recipe = prelu_recipe(evaluated(PRelu, [np.zeros(10), np.zeros(1)], (None,) * 3).plan)
    able = dataclasses.replace(opencl_devices[0], has_float64=True, max_buffer_bytes=80)
    assert recipe.fits(able)
    assert not recipe.fits(dataclasses.replace(able, has_float64=False))
    assert not recipe.fits(dataclasses.replace(able, max_buffer_bytes=79))


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8"])
@pytest.mark.parametrize("op", [Abs, PRelu, AveragePool])
def test_a_device_without_64_bit_integers_gets_only_what_it_can_build(opencl_devices, op, dtype):
    arrays = [np.ones((1, 2, 2, 1), dtype)] * (2 if op is PRelu else 1)
    scales = [Quantization(0.5) if dtype == "int8" else None] * (len(arrays) + 1)
    plan = evaluated(op, arrays, scales, {"filter": 2} if op is AveragePool else None).plan
    recipe = kernel_maker(plan, "opencl")(plan)
    small = dataclasses.replace(opencl_devices[0], has_int64=False)
    assert recipe.fits(opencl_devices[0])
    assert recipe.fits(small) == (dtype != "int8")
    source = "#define long missing\n#undef ulong\n#define ulong missing\n" + source_of(
        recipe.program
    )
    with (
        contextlib.nullcontext() if recipe.fits(small) else pytest.raises(OpError, match="missing")
    ):
        OpenClBackend("0").launcher.compiler.build(source)


def test_without_pyopencl_the_error_says_how_to_install_it():
    output = output_of(
        "opencl",
        "assert 'pyopencl' not in sys.modules\nsys.modules['pyopencl'] = None\nattempt(Backend)",
    )
    assert output.startswith("UsageError: the opencl backend needs pyopencl")
    assert "pip install pyopencl" in output


def test_without_a_driver_the_error_says_what_to_install(opencl_devices, tmp_path, monkeypatch):
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    output = output_of("opencl", "attempt(Backend)", OCL_ICD_VENDORS=str(tmp_path))
    assert output.startswith("UsageError: no OpenCL driver offers a device; install")


def test_a_failed_build_gives_the_compilers_message(opencl_devices):
    script = "attempt(lambda: Backend().kernel(plan, LaunchSite()))"
    output = output_of("opencl", script, PYOPENCL_BUILD_OPTIONS="-Dwith_sign=1")
    assert output.startswith("OpError: the OpenCL build failed on")
    assert "expected identifier" in output
