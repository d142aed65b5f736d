"""Random nodes: our backends against a loop reference, stock where it is right, and the twins."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import tflite_ext
from support import reference
from support.models import RUNTIME, assert_identical, assert_within_a_step, backend_for
from support.strategies import pool_cases, prelu_cases, sign_cases
from tflite_ext import OpError, Runner
from tflite_ext.model.load import load_model
from tflite_ext.model.sites import stored_subgraph

builtin_cases = sign_cases() | prelu_cases() | pool_cases(builtin=True)


def run_on(backend, case):
    """The result, once it is known that the backend ran it and that integers equal NumPy's."""
    runner = Runner(case.model(), backend=backend)
    y = runner.run(case.inputs)["y"]
    if case.x.dtype != np.float64 and y.size:
        assert [node.backend for node in runner.nodes] == [backend_for(backend, y.dtype)]
    if backend != "numpy" and y.dtype.kind != "f":
        assert_identical(y, case.run(backend="numpy"))
    return y


def expected_pool(case):
    """The reference's real values, or None where it refuses the geometry."""
    is_half = case.x.dtype == np.float16 and not case.options.get("mixed_precision", True)
    add = {"add": reference.float16_sum} if is_half else {}
    try:
        return reference.pool(case.op, reference.real(case.x, case.x_q), case.options, **add)
    except reference.Refused:
        return None


def assert_close_sums(y, expected, x):
    """Sums may run in another order, so allow a few roundings of the largest term."""
    rounding = 8 * np.finfo(np.float32).eps * np.abs(x[np.isfinite(x)]).max(initial=0)
    with np.errstate(over="ignore"):
        expected = expected.astype(y.dtype)
    np.testing.assert_allclose(y, expected, rtol=np.finfo(y.dtype).eps, atol=rounding + 1e-7)


def is_tame(case):
    """XNNPACK has its own ideas about NaN, infinity and subnormals."""
    floats = [a for a in (case.x, case.alpha) if a is not None and a.dtype.kind == "f"]
    return all(((a == 0) | ((np.abs(a) > 1e-4) & (np.abs(a) < 1e3))).all() for a in floats)


@given(sign_cases())
def test_abs_and_neg(backend, case):
    y = run_on(backend, case)
    if case.x_q:
        real = reference.sign(case.op, reference.real(case.x, case.x_q))
        assert_within_a_step(y, reference.steps(real, case.y_q, y.dtype))
    else:
        function = reference.sign if y.dtype.kind == "f" else reference.wrapped
        assert_identical(y, function(case.op, case.x))


@given(prelu_cases())
def test_prelu(backend, case):
    y = run_on(backend, case)
    if case.x_q:
        x, alpha = reference.real(case.x, case.x_q), reference.real(case.alpha, case.alpha_q)
        assert_within_a_step(y, reference.steps(reference.prelu(x, alpha), case.y_q, y.dtype))
    else:
        assert_identical(y, reference.prelu(case.x, case.alpha))


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "L2Pool"])
@given(data=st.data())
def test_pools(backend, op, data):
    case = data.draw(pool_cases(ops=[op]))
    expected = expected_pool(case)
    if expected is None:
        with pytest.raises(OpError, match="window"):
            case.run(backend=backend)
        return
    y = run_on(backend, case)
    if y.dtype.kind != "f":
        assert_within_a_step(y, reference.steps(expected, case.y_q, y.dtype))
    elif op == "MaxPool":
        with np.errstate(over="ignore"):
            assert_identical(y, expected.astype(y.dtype))
    else:
        assert_close_sums(y, expected, case.x)


def stock_faults(case):
    site = stored_subgraph(load_model(case.model(builtin=True)), 0).site(0)
    return [fault for fault in RUNTIME.profile.faults_at(site) if fault.remedy == "our kernel"]


@given(builtin_cases)
def test_we_equal_stocks_reference_wherever_it_has_no_known_fault(host_backend, case):
    assume(case.x.size and ("Pool" not in case.op or expected_pool(case) is not None))
    assume(not stock_faults(case))
    y = case.run(builtin=True, builtins="all", backend=host_backend)
    theirs = case.run_stock(shape=y.shape)
    if "Pool" in case.op and y.dtype.kind == "f":  # the reference makes an infinity finite
        y = np.nan_to_num(y, nan=np.nan)
    if case.op in ("AveragePool", "L2Pool") and y.dtype.kind == "f":
        assert_close_sums(y, theirs, case.x)
    else:
        assert_identical(y, theirs)


@pytest.mark.parametrize("kernels", ["default", "optimized", "reference"])
@given(builtin_cases)
def test_auto_is_right_whoever_runs_the_node(kernels, case):
    assume(is_tame(case) and ("Pool" not in case.op or expected_pool(case) is not None))
    expected = case.run(backend="numpy")
    model = case.model(builtin=True, shape=expected.shape)
    y = Runner(model, backend="numpy", kernels=kernels).run(case.inputs)["y"]
    if case.op in ("AveragePool", "L2Pool") and y.dtype.kind == "f":
        assert_close_sums(y, expected, case.x)
    else:
        np.testing.assert_array_equal(y, expected, strict=True)


@pytest.mark.parametrize(
    "cases", [sign_cases(), prelu_cases(), pool_cases()], ids=["sign", "prelu", "pool"]
)
@given(data=st.data(), kernels=st.sampled_from(["default", "reference"]))
def test_twins_agree(cases, data, kernels):
    case = data.draw(cases)
    assume(is_tame(case) and ("Pool" not in case.op or expected_pool(case) is not None))
    has_half_sums = case.x.dtype == np.float16 and not case.options.get("mixed_precision", True)
    assume(case.x.dtype != np.float64 and not (has_half_sums and case.op != "MaxPool"))
    assume(case.run().size)
    report = tflite_ext.compare(case.model(), case.inputs, kernels=kernels, by_node=False)
    assert report.status == "match", report
    assert all(found.matches for found in report.differences)
