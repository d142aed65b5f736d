"""Published architectures under "auto", against stock's default kernels."""

import platform

import numpy as np
import pytest

import tflite_ext
from support.dice import Dice
from support.models import Stock, assert_identical, invoke, ran

pytestmark = pytest.mark.usefixtures("native")


@pytest.mark.parametrize(
    ("name", "taken"),
    [
        ("mobilenet_v3_int8", {"HARD_SWISH"}),
        ("style_int8", {"MIRROR_PAD", "SQUARED_DIFFERENCE", "RSQRT", "TILE"}),
        ("style_float", {"MIRROR_PAD", "TILE"}),
        ("encoder_int8", {"SQUARED_DIFFERENCE", "RSQRT", "SOFTMAX"}),
    ],
)
@pytest.mark.parametrize("threads", [pytest.param(1, marks=pytest.mark.slow), 4])
def test_the_slow_nodes_are_ours_and_the_outputs_are_stocks(corpus, name, taken, threads):
    path = str(corpus / f"architectures/{name}.tflite")
    ours, stock = (
        tflite_ext.Interpreter(path, num_threads=threads),
        Stock(path, num_threads=threads),
    )
    (details,) = stock.get_input_details()
    x = Dice(0).rng.uniform(-127, 127, details["shape"]).astype(details["dtype"])
    expected = invoke(stock, x)
    assert len(np.unique(expected)) > 1
    assert_identical(invoke(ours, x), expected)
    taken = taken - ({"HARD_SWISH", "SOFTMAX"} if platform.machine() == "aarch64" else set())
    assert taken <= {op for op, backend in ran(ours) if backend == "cpu"}
