"""Nodes that Prepare refuses, and options that it accepts."""

import numpy as np
import pytest

from support.models import Case, assert_identical
from tflite_ext import ModelBuilder, OpError, Runner

X = np.arange(50, dtype=np.float32).reshape(1, 5, 5, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "filter is missing"),
        ({"filter": 2, "stride": 2}, "unknown option 'stride'"),
        ({"filter": [2, 2, 2]}, "must have 1, 2 or 4 entries"),
        ({"filter": 2.5}, "filter is 2.5; it must be an integer"),
        ({"filter": 2, "dilations": 0}, "dilations is 0"),
        ({"filter": 2, "ksize": 2}, "given twice"),
        ({"ksize": [2, 2, 2, 1]}, "batch and channel entries must be 1"),
        ({"filter": 2, "padding": "FULL"}, "padding is 'FULL'"),
        ({"filter": 2, "padding": "SAME", "pads": [1, 1, 1, 1]}, "use one of the two"),
        ({"filter": 2, "pads": [-1, 0, 0, 0]}, "pads is -1"),
        ({"filter": 2, "pads": [2, 0, 0, 0]}, "must hold a real cell"),
        ({"filter": 3, "dilations": 3}, "height is 7 but the input height is 5"),
        ({"filter": 2**30, "pads": [2**30 - 1] * 4}, "the limit is 2"),
        ({"global": True, "pads": [1, 0, 0, 0]}, "takes no pads"),
        ({"global": "yes"}, "true or false"),
        (b"\x01\x02\x03", "neither a flexbuffer map"),
    ],
)
def test_bad_pool_options(options, message):
    with pytest.raises(OpError, match=rf"MaxPool \(node 0\): .*{message}"):
        Case("MaxPool", X, options=options).run()


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"filter": 2, "strides": 3}, {"filter": [2, 2], "strides": [3, 3]}),
        (
            {
                "ksize": [1, 2, 3, 1],
                "strides": [1, 2, 1, 1],
                "T": 0,
                "_note": 1,
                "explicit_paddings": [],
            },
            {"filter": [2, 3], "strides": [2, 1]},
        ),
        ({"ksize": [1, 1, 3, 2], "data_format": "NCHW"}, {"filter": [3, 2], "layout": "NCHW"}),
        (
            {
                "ksize": [1, 3, 3, 1],
                "padding": "EXPLICIT",
                "explicit_paddings": [0, 0, 1, 2, 0, 1, 0, 0],
            },
            {"filter": [3, 3], "pads": [1, 2, 0, 1]},
        ),
        ({"global": -1}, {"filter": [5, 5]}),
    ],
)
def test_other_spellings(theirs, ours):
    expected = Case("AveragePool", X, options=ours).run()
    assert_identical(Case("AvgPool", X, options=theirs).run(), expected)


def test_ceil_drops_a_window_that_starts_in_the_padding():
    options = {"filter": 2, "strides": 2, "pads": [1, 1, 1, 1], "rounding": "ceil"}
    assert Case("MaxPool", X, options=options).run().shape == (1, 3, 3, 2)


def test_a_huge_same_window_is_the_whole_input(backend):
    y = Case("MaxPool", X, options={"filter": 2**31 - 1, "padding": "SAME"}).run(backend=backend)
    assert_identical(y, np.broadcast_to(np.float32([48, 49]), X.shape))


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case("Abs", np.array([True])), "input is bool; the types are float16"),
        (Case("Abs", X, X), r"has 2 input\(s\) and 1 output\(s\); it needs 1 and 1"),
        (Case("Neg", np.int8([1]), x_q=(1, 0)), "quantise both or neither"),
        (Case("Neg", np.int8([1]), x_q=(-1, 0), y_q=(1, 0)), "input has scale -1"),
        (Case("Neg", np.int8([1]), x_q=(1, 0), y_q=(1, 200)), "output has zero point 200"),
        (Case("Neg", np.int8([1, 2]), x_q=([1, 2], [0, 0], 0), y_q=(1, 0)), "must have one scale"),
        (Case("Abs", np.int32([1]), x_q=(1, 5), y_q=(1, 5)), "cannot be rescaled"),
        (Case("MaxPool", X[0], options={"filter": 1}), "must have rank 4"),
        (
            Case("L2Pool", X.astype("i2"), None, {"filter": 1}, (1, 0), None, (1, 0)),
            "quantised int16",
        ),
    ],
)
def test_bad_tensors(case, message):
    with pytest.raises(OpError, match=message):
        case.run()


def test_types_must_agree():
    builder = ModelBuilder()
    builder.output(builder.custom("Abs", [builder.input("x", [1])], builder.tensor([1], np.int32)))
    with pytest.raises(OpError, match="input is float32 but output is int32"):
        Runner(builder.build())
