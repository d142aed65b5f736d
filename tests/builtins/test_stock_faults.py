"""Builtin nodes that stock refuses, aborts on or gets wrong, under `builtins="auto"`."""

import numpy as np
import pytest

import tflite_ext
from support.models import RUNTIME, Case, assert_identical, invoke
from tflite_ext import ModelBuilder, OpError, Runner

pytestmark = pytest.mark.parametrize("kernels", ["default", "optimized", "reference"])


def ramp(*shape):
    return np.linspace(-2, 1, np.prod(shape), dtype=np.float32).reshape(shape)


def float_prelu(x, alpha):
    return Case("PRelu", x, alpha), np.where(x >= 0, x, x * alpha)


INT_MIN = -(2**31)
RIGHT_VALUES = {
    "shared alpha": float_prelu(-np.ones((1, 2, 2, 3), "f4"), np.full((1, 1, 1, 1), 0.5, "f4")),
    "empty": (
        Case("MaxPool", ramp(1, 5, 0, 1), options={"filter": [1, 2], "padding": "SAME"}),
        ramp(1, 5, 0, 1),
    ),
    "rank 5": float_prelu(ramp(1, 2, 2, 2, 3), ramp(2, 1, 1, 3)),
    "rank 9": float_prelu(ramp(*[2] * 9), ramp(*[2, 1] * 4, 2)),
    "alpha enlarges": float_prelu(ramp(1, 1, 3), ramp(2, 2, 3)),
    "alpha per channel": (
        Case(
            "PRelu",
            np.int8([[-10] * 4]),
            np.int8([10] * 4),
            {},
            (1, 0),
            ([0.1, 0.2, 0.3, 0.4], [0] * 4, 0),
            (1, 0),
        ),
        np.int8([[-10, -20, -30, -40]]),
    ),
    "int16 alpha": (
        Case("PRelu", np.int16([-10] * 4), np.int16([1, 2, 3, 4]), {}, (1, 0), (1, 0), (1, 0)),
        np.int16([-10, -20, -30, -40]),
    ),
    "quantised neg": (
        Case("Neg", np.int8([13, -128]), x_q=(0.05, 3), y_q=(0.05, -4)),
        np.int8([-14, 127]),
    ),
    "uint8 abs": (Case("Abs", np.uint8([100, 130]), x_q=(1, 128), y_q=(1, 0)), np.uint8([28, 2])),
    "int64 abs": (Case("Abs", np.int64([-(2**60), 3])), np.int64([2**60, 3])),
    "smallest int32": (Case("Abs", np.int32([INT_MIN, -1])), np.int32([INT_MIN, 1])),
    "shift overflow": (
        Case("Abs", np.int16([32767]), x_q=(2**17, 0), y_q=(1, 0)),
        np.int16([32767]),
    ),
    "requantised max": (
        Case(
            "MaxPool", np.int8([[[[10], [20]]]]), None, {"filter": [1, 2]}, (0.5, 0), None, (1, 0)
        ),
        np.int8([[[[10]]]]),
    ),
    "activation on a tie": (
        Case(
            "MaxPool",
            np.int8([[[[10], [20]]]]),
            None,
            {"filter": [1, 2], "activation": "RELU_N1_TO_1"},
            (0.4, 0),
            None,
            (0.4, 0),
        ),
        np.int8([[[[3]]]]),
    ),
    "sum overflow": (
        Case(
            "AveragePool",
            np.full((1, 257, 257, 1), 32767, "i2"),
            None,
            {"filter": [257, 257]},
            (1, 0),
            None,
            (1, 0),
        ),
        np.int16([[[[32767]]]]),
    ),
}
REFUSALS = {
    r"\[1, 2, 2, 6\] and alpha \[1, 1, 4\]": Case("PRelu", ramp(1, 2, 2, 6), ramp(1, 1, 4)),
    "filter is 0; it must be at least 1": Case(
        "MaxPool", ramp(1, 3, 3, 1), options={"filter": [0, 0]}
    ),
    "strides is 0": Case("L2Pool", ramp(1, 3, 3, 1), options={"filter": [1, 1], "strides": [0, 1]}),
    "height is 4 but the input height is 3": Case(
        "AveragePool", ramp(1, 3, 3, 1), options={"filter": [4, 4]}
    ),
    "activation is 'TANH'": Case(
        "MaxPool", ramp(1, 3, 3, 1), options={"filter": [1, 1], "activation": "TANH"}
    ),
    "plain int8": Case("PRelu", np.int8([-1]), np.int8([1])),
    "alpha is float32": Case("PRelu", np.int8([-1]), ramp(1), {}, (1, 0), None, (1, 0)),
}


@pytest.mark.parametrize("name", RIGHT_VALUES)
def test_right_value(host_backend, kernels, name):
    case, expected = RIGHT_VALUES[name]
    assert_identical(case.run(builtin=True, kernels=kernels, backend=host_backend), expected)


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(kernels, message):
    case = REFUSALS[message]
    with pytest.raises(OpError, match=rf"{case.op} \(node 0\).*{message}"):
        case.run(builtin=True, kernels=kernels)


def test_a_resize_that_makes_a_window_too_large_is_refused(kernels):
    builder = ModelBuilder()
    options = {
        "padding": "VALID",
        "filter_width": 4,
        "filter_height": 4,
        "stride_w": 1,
        "stride_h": 1,
    }
    x = builder.input("x", [1, 4, 4, 1])
    builder.output(
        builder.builtin("MAX_POOL_2D", [x], builder.tensor([1, 1, 1, 1]), options=options)
    )
    kernel_set = RUNTIME.kernel_set(kernels)
    interpreter = tflite_ext.Interpreter(
        model_content=builder.build(), experimental_op_resolver_type=kernel_set
    )
    assert invoke(interpreter, ramp(1, 4, 4, 1)).item() == 1
    with pytest.raises(OpError, match="must not be larger than the input"):
        invoke(interpreter, ramp(1, 3, 3, 1))
    assert invoke(interpreter, ramp(1, 4, 5, 1)).shape == (1, 1, 2, 1)


def test_a_resize_that_makes_alpha_enlarge_the_input_is_taken_over(kernels):
    builder, alpha = ModelBuilder(), ramp(3)
    builder.output(
        builder.builtin("PRELU", [builder.input("x", [2, -1]), builder.input("a", [-1])]), "y"
    )
    runner = Runner(builder.build(), kernels=kernels)
    for x in (ramp(2, 3), ramp(2, 1)):
        assert_identical(runner.run([x, alpha])["y"], np.where(x >= 0, x, x * alpha))


def test_builtins_after_an_op_that_is_sized_in_eval(kernels):
    builder = ModelBuilder()
    x = builder.custom("Same", [builder.input("x", [1, -1, -1, 1])], builder.tensor([1, 8, 8, 1]))
    options = {"padding": "VALID", "filter_width": 4, "filter_height": 4}
    builder.output(builder.builtin("AVERAGE_POOL_2D", [x], options=options), "y")
    runner = Runner(builder.build(), ops=[tflite_ext.op("Same")(lambda x: x)], kernels=kernels)
    assert runner.run(np.ones((1, 4, 4, 1), "f4"))["y"].item() == 1
    with pytest.raises(OpError, match="must not be larger than the input"):
        runner.run(np.ones((1, 3, 3, 1), "f4"))
