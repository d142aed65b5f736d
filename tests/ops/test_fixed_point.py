"""Quantised Abs and PRelu against the host's reference kernel, for every value."""

import numpy as np
import pytest

from support.models import RUNTIME, Case, assert_identical
from tflite_ext.ops.fixed_point import Multiplier

SCALES = [(0.11, 0.1), (0.1, 0.1), (0.05, 0.2), (0.37, 0.013), (0.003, 0.59), (0.21, 0.14)]


def every(dtype):
    return np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)


@pytest.mark.parametrize(("source", "target"), SCALES)
@pytest.mark.parametrize(
    ("dtype", "zeros"), [("int8", (0, 0)), ("int8", (7, -128)), ("int16", (0, 0))]
)
def test_abs(backend, dtype, zeros, source, target):
    case = Case("Abs", every(dtype), x_q=(source, zeros[0]), y_q=(target, zeros[1]))
    assert_identical(case.run(backend=backend), case.run_stock())


@pytest.mark.parametrize(("source", "target"), SCALES)
def test_uint8_abs_is_int8_abs_moved_by_128(backend, source, target):
    signed = Case("Abs", every("int8"), x_q=(source, 3), y_q=(target, -100))
    unsigned = Case("Abs", every("uint8"), x_q=(source, 131), y_q=(target, 28))
    np.testing.assert_array_equal(
        unsigned.run(backend=backend), signed.run_stock().astype(int) + 128
    )


@pytest.mark.parametrize(("source", "target"), SCALES)
@pytest.mark.parametrize(("dtype", "zero"), [("int8", 0), ("int8", -21), ("uint8", 140)])
@pytest.mark.parametrize("alpha_is_input", [False, True])
def test_prelu_for_every_pair(backend, alpha_is_input, dtype, zero, source, target):
    x = np.repeat(every(dtype)[:, None], 256, axis=1)
    quantizations = (source, zero), (0.013, zero + 5), (target, zero - 9)
    case = Case("PRelu", x, every(dtype), {}, *quantizations, alpha_is_input)
    assert_identical(case.run(backend=backend), case.run_stock())


def test_the_ratio_has_the_hosts_precision():
    y = Case("Abs", np.int8([5]), x_q=(0.11, 0), y_q=(0.1, 0)).run()
    assert y.tolist() == [{"float32": 6, "float64": 5}[RUNTIME.profile.ratio_type]]


def test_rounding_happens_twice():
    assert Multiplier.from_ratio(0.25).apply(np.arange(8)).tolist() == [0, 1, 1, 1, 1, 2, 2, 2]
    assert Multiplier.from_ratio(0.5).apply(np.arange(-6, 0)).tolist() == [-3, -2, -2, -1, -1, 0]
