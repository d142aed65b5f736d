"""The choice of instruction set and kernel, and how kernels report bad data."""

import importlib
import re
import struct
import subprocess

import numpy as np
import pytest
from kernel_cases import FAMILIES, Dice, cases, holding, prepared
from kernel_running import call

from support.availability import needs_linux
from tflite_ext import ops
from tflite_ext.backends.base import LaunchSite
from tflite_ext.backends.cpu import (
    CpuBackend,
    instruction_set,
    instruction_sets,
    lines,
)
from tflite_ext.backends.cpu.library import LIBRARY_PATH
from tflite_ext.core.errors import OpError, UsageError
from tflite_ext.core.tensor import Tensor
from tflite_ext.ops.fixed_point import Multiplier
from tflite_ext.ops.registry import all_shipped

SUPPORTED = [isa.name for isa in instruction_sets.supported()]


def test_the_widest_set_is_the_default(monkeypatch):
    monkeypatch.delenv("TFLITE_EXT_ISA", raising=False)
    assert instruction_set() == SUPPORTED[0]
    assert SUPPORTED[-1] == "baseline"


def test_the_widest_set_is_the_one_that_numpy_finds(native):
    """A build that misread the processor would be slow, and pass every other test."""
    core = importlib.import_module("numpy._core" if np.__version__ >= "2" else "numpy.core")
    features = {name for name, has in core._multiarray_umath.__cpu_features__.items() if has}
    expected = 32 if features >= {"AVX2", "FMA3", "F16C"} else 16
    if features >= {"AVX512BW", "AVX512DQ", "AVX512VL", "AVX512VBMI", "AVX512VNNI"}:
        expected = 64
    assert instruction_sets.supported()[0].vector_bytes == expected


@pytest.mark.parametrize("name", SUPPORTED)
def test_a_set_can_be_forced(name, monkeypatch):
    plan = prepared(ops.Neg, [Tensor([4])], [Tensor([4])]).plan
    extended = instruction_sets.choose(name).extends
    assert CpuBackend(name).kernel(plan, LaunchSite()).function.__name__.endswith(extended or name)
    monkeypatch.setenv("TFLITE_EXT_ISA", name)
    assert instruction_set() == name
    assert CpuBackend().kernel(plan, LaunchSite()).function.__name__.endswith(extended or name)


def test_an_unknown_set_is_refused(monkeypatch):
    monkeypatch.setenv("TFLITE_EXT_ISA", "mmx")
    with pytest.raises(UsageError, match="TFLITE_EXT_ISA is 'mmx'; it must be one of avx512, avx2"):
        CpuBackend()


@pytest.mark.parametrize("name", instruction_sets.NAMES)
def test_a_set_is_refused_exactly_where_the_processor_lacks_it(name):
    if name in SUPPORTED:
        assert instruction_sets.choose(name).name == name
    else:
        with pytest.raises(UsageError, match=r"which this processor lacks; it has .*baseline"):
            CpuBackend(name)


def test_float64_and_unknown_plans_are_left_to_numpy():
    x = Tensor([4], np.float64)
    for op, inputs in ((ops.Abs, [x]), (ops.PRelu, [x, x]), (ops.Erf, [x])):
        plan = prepared(op, inputs, [Tensor([4], np.float64)]).plan
        assert CpuBackend().kernel(plan, LaunchSite()) is None
    assert CpuBackend().kernel(object(), LaunchSite()) is None


def test_the_cases_cover_every_plan_type():
    plans = {op.plan_type for op in all_shipped() if "cpu" in getattr(op.plan_type, "kernels", ())}
    assert {type(case.node.plan) for name in FAMILIES for case in cases(name)} >= plans


def test_a_kernel_outlives_its_backend_and_plan():
    def kernel_and_case():
        case = Dice(0).case(ops.MaxPool, [Dice(1).tensor((1, 20, 20, 3))], options={"filter": 7})
        kernel = CpuBackend().kernel(case.node.plan, LaunchSite())
        case.node.plan = None
        return kernel, case

    kernel, case = kernel_and_case()
    litter = [np.full(size, -1) for size in range(1, 2000)]
    status, outputs = call(kernel.function, kernel.params, case.node)
    del litter
    assert status == 0
    case.check(outputs)


@pytest.mark.parametrize("isa", SUPPORTED)
@pytest.mark.parametrize(
    ("stride", "index"),
    [(2, 4.0), (2, -1.0), (2, np.nan), (2, np.inf), (1, 1e30), (3, 0.1)],
)
def test_unpool_reports_an_index_that_numpy_refuses(isa, stride, index):
    indices = np.full((1, 3, 3, 5), 3.1 if stride < 3 else 0.1, np.float32)
    indices[0, 2, 1, 4] = index
    raw = struct.pack("<6i", 1, stride, stride, 2, 2, 0)
    inputs = [Tensor(indices.shape), holding(indices)]
    node = prepared(ops.MaxUnpooling2D, inputs, [Tensor(())], raw_options=raw)
    with pytest.raises(OpError, match="points outside"):
        ops.MaxUnpooling2D().eval(node)
    kernel = CpuBackend(isa).kernel(node.plan, LaunchSite())
    assert call(kernel.function, kernel.params, node)[0] != 0


def test_ordinary_rescalings_all_fit_a_line():
    """Otherwise real models would fall back, correctly but unnoticed, to a slower kernel."""
    dice = Dice(0)
    for _ in range(2000):
        origin, factor = dice.between(-128, 127), dice.between(-255, 255)
        by = Multiplier.from_ratio(2 ** dice.rng.uniform(-12, -2))
        x = np.arange(-128, origin + 1)
        whole, fraction, phase, base = lines.fit_rescalings(x, origin, np.array(factor), by, 5)
        high = ((x + phase) % 2**16 * fraction) >> 16
        on_line = (x * whole + high + base).astype(np.int16)
        np.testing.assert_array_equal(on_line, 5 + by.apply((x - origin) * factor))


@needs_linux
def test_no_kernel_can_allocate(native):
    needed = subprocess.check_output(["nm", "-D", "--undefined-only", LIBRARY_PATH], text=True)
    assert "memcpy" in needed
    assert not re.findall(r"alloc|memalign|mmap|brk", needed)
