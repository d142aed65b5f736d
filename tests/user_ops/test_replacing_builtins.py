"""An op that is named after a builtin, and an op with no shape rule, as users meet them."""

import numpy as np
import pytest

from support.models import assert_identical, chain
from tflite_ext import ModelBuilder, OpError, Quantization, Runner, check_op, compare, op

X = np.linspace(-5, 5, 64, dtype=np.float32)
EXP = chain("EXP", shape=X.shape)


def test_it_mends_nan_and_is_never_blamed_for_it():
    x, exp = np.where(X < 0, np.float32(np.nan), X), op("EXP")(np.exp)
    assert_identical(Runner(EXP, ops=[exp]).run(x)["y"], np.exp(x))
    report = compare(EXP, x, ops=[exp])
    assert report.status == "match" or report.blame.startswith("stock's XNNPACK is wrong")


def test_the_builtin_is_its_twin():
    exp, wrong = op("EXP")(np.exp), op("EXP")(np.expm1)
    assert compare(EXP, X, ops=[exp]).status == "match"
    assert compare(EXP, X, ops=[wrong]).blame.startswith("we are the odd one out")
    assert check_op(exp, [X])["twin"] == "passed"
    with pytest.raises(OpError, match="it differs from the builtin"):
        check_op(wrong, [X])


@pytest.mark.parametrize(("factor", "status"), [(1, "match"), (1.1, "mismatch")])
def test_a_quantised_builtin_in_real_numbers_with_its_options(factor, status):
    @op("LEAKY_RELU", elementwise=True)
    def leaky(x, *, alpha):
        return np.where(x > 0, x, x * alpha * factor)

    builder = ModelBuilder()
    x = builder.input("x", [256], np.int8, Quantization(0.047, 3))
    y = builder.tensor([256], np.int8, Quantization(0.026, -70))
    builder.output(builder.builtin("LEAKY_RELU", [x], y, options={"alpha": 0.2}))
    values = np.arange(-128, 128, dtype=np.int8)
    assert compare(builder.build(), values, ops=[leaky]).status == status


def test_no_shape_rule_is_needed_where_xnnpack_holds_no_node():
    runner = Runner(chain("Sinh"), ops=[op("Sinh")(np.sinh)], resize=True)
    for x in (X[:4], X, X[:4], X[:9]):
        assert_identical(runner.run(x)["y"], np.sinh(x))
