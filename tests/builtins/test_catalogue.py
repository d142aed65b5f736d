"""Each case that benchmarks/ times is ours to run, and gives what stock or our NumPy form does."""

import numpy as np
import pytest

from support.catalogue import BUILTIN_CASES, MAIN_CASES, OTHER_CASES, SHAPES
from support.models import assert_identical, run_stock
from tflite_ext import Error, Runner


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "dtype"),
    [pytest.param(c, dtype, id=f"{c.name}-{dtype}") for c in BUILTIN_CASES for dtype in c.types],
)
def test_a_builtin_gives_stocks_bits(case, dtype):
    node = case.node(dtype)
    try:
        (expected,) = run_stock(node.model(), node.fed, "optimized")
    except Error:
        pytest.skip("this runtime lacks the op in that type")
    runner = Runner(node.model(), builtins="all", kernels="optimized")
    assert_identical(runner.run(node.fed)["y"], expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [case for case in (*MAIN_CASES, *OTHER_CASES) if case.shape != SHAPES[1]],
    ids=lambda case: f"{case.label} {case.shape_label}",
)
def test_an_op_runs_natively_and_gives_its_numpy_result(native, case):
    runner = Runner(case.model(), builtins="all")
    found = runner.run(case.input)["y"]
    assert [node.backend for node in runner.nodes] == ["cpu"]
    expected = Runner(case.model(), builtins="all", backend="numpy").run(case.input)["y"]
    is_float_sum = found.dtype.kind == "f" and case.op in ("AveragePool", "L2Pool")
    rounding = 4 * float(np.finfo(found.dtype).eps) if is_float_sum else 0
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected, rtol=0, atol=rounding)
