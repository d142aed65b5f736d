import contextlib
import dataclasses
import os
import subprocess
import sys

import numpy as np
import pytest
from opencl_nodes import evaluated

from tflite_ext import OpError, Quantization
from tflite_ext.backends.base import kernel_maker
from tflite_ext.backends.opencl import OpenClBackend
from tflite_ext.backends.opencl.devices import choose_device
from tflite_ext.backends.opencl.prelu import prelu_job
from tflite_ext.errors import UsageError
from tflite_ext.ops import Abs, AveragePool, PRelu

PRELUDE = """
import os, sys
import numpy as np
from tflite_ext.backends.base import Site
from tflite_ext.backends.opencl import OpenClBackend, list_devices
from tflite_ext.errors import Error
from tflite_ext.ops.abs_neg import AbsNegPlan

plan = AbsNegPlan("neg", np.dtype("float32"), 1, None)

def negate(launch):
    y = np.float32([0])
    launch([np.float32([2])], [y])
    return y.item()

def attempt(action):
    try:
        print(action(), flush=True)
    except Error as error:
        print(f"{type(error).__name__}: {error}", flush=True)
"""


def output_of(script, **variables):
    """A driver is found once for each process, so these cases each need a new one."""
    result = subprocess.run(
        [sys.executable, "-c", PRELUDE + script],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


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


@pytest.mark.parametrize("wanted", ["99", "abacus"])
def test_an_unknown_device_is_refused_with_the_list(opencl_devices, wanted):
    with pytest.raises(UsageError, match=f"no OpenCL device matches '{wanted}'") as caught:
        OpenClBackend(wanted)
    assert opencl_devices[0].name in str(caught.value)


def test_a_job_may_be_beyond_a_device(opencl_devices):
    job = prelu_job(evaluated(PRelu, [np.zeros(10), np.zeros(1)], (None,) * 3).plan)
    able = dataclasses.replace(opencl_devices[0], has_float64=True, max_buffer_bytes=80)
    assert job.fits(able)
    assert not job.fits(dataclasses.replace(able, has_float64=False))
    assert not job.fits(dataclasses.replace(able, max_buffer_bytes=79))


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8"])
@pytest.mark.parametrize("op", [Abs, PRelu, AveragePool])
def test_a_device_without_64_bit_integers_gets_only_what_it_can_build(opencl_devices, op, dtype):
    arrays = [np.ones((1, 2, 2, 1), dtype)] * (2 if op is PRelu else 1)
    scales = [Quantization(0.5) if dtype == "int8" else None] * (len(arrays) + 1)
    plan = evaluated(op, arrays, scales, {"filter": 2} if op is AveragePool else None).plan
    job = kernel_maker(plan, "opencl")(plan)
    small = dataclasses.replace(opencl_devices[0], has_int64=False)
    assert job.fits(opencl_devices[0])
    assert job.fits(small) == (dtype != "int8")
    source = "#define long missing\n#undef ulong\n#define ulong missing\n" + job.program.source()
    with contextlib.nullcontext() if job.fits(small) else pytest.raises(OpError, match="missing"):
        OpenClBackend("0").launcher.compiler.build(source)


def test_without_pyopencl_the_error_says_how_to_install_it():
    output = output_of(
        "assert 'pyopencl' not in sys.modules\n"
        "sys.modules['pyopencl'] = None\n"
        "attempt(OpenClBackend)"
    )
    assert output.startswith("UsageError: the opencl backend needs pyopencl")
    assert "pip install pyopencl" in output


def test_without_a_driver_the_error_says_what_to_install(opencl_devices, tmp_path, monkeypatch):
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    output = output_of("attempt(OpenClBackend)", OCL_ICD_VENDORS=str(tmp_path))
    assert output.startswith("UsageError: no OpenCL driver offers a device; install")


def test_a_failed_build_gives_the_compilers_message(opencl_devices):
    script = "attempt(lambda: OpenClBackend().kernel(plan, Site()))"
    output = output_of(script, PYOPENCL_BUILD_OPTIONS="-Dwith_sign=1")
    assert output.startswith("OpError: the OpenCL build failed on")
    assert "expected identifier" in output


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_works_if_forked_before_the_first_use_and_refuses_after(opencl_devices):
    output = output_of("""
if os.fork() == 0:
    attempt(lambda: negate(OpenClBackend().kernel(plan, Site())))
    sys.exit()
assert os.wait()[1] == 0

backend = OpenClBackend()
launch = backend.kernel(plan, Site())
negate(launch)
if os.fork() == 0:
    attempt(list_devices)
    attempt(OpenClBackend)
    attempt(lambda: backend.kernel(plan, Site()))
    attempt(lambda: negate(launch))
    del backend, launch
    sys.exit()
assert os.wait()[1] == 0
attempt(lambda: negate(launch))
""")
    early_child, *refusals, parent = output.splitlines()
    assert early_child == parent == "-2.0"
    assert len(refusals) == 4
    assert all(line.startswith("UsageError: this process was forked") for line in refusals)
