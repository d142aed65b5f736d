"""Pools on infinities, over channels and in wide types, with values that can be checked by hand."""

import struct

import numpy as np
import pytest

import tflite_ext
from support.models import Case, assert_identical, chain
from tflite_ext import ModelBuilder, OpError, Runner

INF = np.inf
PAIRS = np.float32([[INF, 1], [-INF, -INF], [3, 3]]).reshape(1, 3, 2, 1)
POOLED = {"MaxPool": [INF, -INF, 3], "AveragePool": [INF, -INF, 3], "L2Pool": [INF, INF, 3]}
TWO_BY_TWO = struct.pack("<6i", 1, 2, 2, 2, 2, 0)
OVER_CHANNELS = {"ksize": [1, 1, 1, 2], "strides": [1, 1, 1, 2], "padding": "VALID"}


@pytest.mark.parametrize("op", POOLED)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_pool_keeps_infinities(backend, op, dtype):
    y = Case(op, PAIRS.astype(dtype), options={"filter": [1, 2]}).run(backend=backend)
    assert y.ravel().tolist() == POOLED[op]


def test_relu_keeps_an_infinity_and_relu6_does_not(backend):
    for activation, expected in (("RELU", [INF, 0, 3]), ("RELU6", [6, 0, 3])):
        case = Case("MaxPool", PAIRS, options={"filter": [1, 2], "activation": activation})
        assert case.run(backend=backend).ravel().tolist() == expected


@pytest.mark.parametrize("op", POOLED)
@pytest.mark.parametrize("pads", [[0, 0, 0, 0], [0, 0, 1, 1]])
def test_a_twin_keeps_infinities(op, pads):
    case = Case(op, PAIRS, options={"filter": [1, 2], "pads": pads})
    assert tflite_ext.compare(case.model(), case.inputs).status == "match"


def test_mediapipes_pool_keeps_infinities(host_backend):
    builder = ModelBuilder()
    outputs = [builder.tensor([]), builder.tensor([])]
    x = np.float32([[1, INF, -INF, -INF], [2, 3, -INF, -INF]]).reshape(1, 2, 4, 1)
    builder.custom(
        "MaxPoolingWithArgmax2D", [builder.input("x", x.shape)], outputs, options=TWO_BY_TWO
    )
    builder.output(outputs[0], "y")
    y = Runner(builder.build(), backend=host_backend, builtins="all").run(x)["y"]
    assert y.ravel().tolist() == [INF, -INF]


@pytest.mark.parametrize(("mixed_precision", "mean"), [(True, 513), (False, 512)])
def test_avg_pool_3d_honours_mixed_precision(mixed_precision, mean):
    """In float16, 2048 + 1 is 2048."""
    x = np.float16([2048, 1, 1, 1]).reshape(1, 2, 1, 2, 1)
    options = {"ksize": [1, 2, 1, 2, 1], "mixed_precision": mixed_precision}
    model = chain("AvgPool3D", shape=x.shape, dtype=x.dtype, options=options)
    assert Runner(model).run(x)["y"].item() == mean


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize(("op", "reduce"), [("MaxPool", np.max), ("AvgPool", np.mean)])
def test_a_pool_over_channels(backend, op, reduce, layout):
    x = np.random.default_rng(0).integers(-9, 9, (2, 3, 4, 6)).astype(np.float32)
    expected, options = reduce(x.reshape(2, 3, 4, 3, 2), axis=-1), OVER_CHANNELS
    if layout == "NCHW":
        x, expected = (np.moveaxis(array, -1, 1).copy() for array in (x, expected))
        options = {"ksize": [1, 2, 1, 1], "strides": [1, 2, 1, 1], "data_format": layout}
    case = Case(op, x, options=options)
    assert_identical(case.run(backend=backend), expected)


@pytest.mark.parametrize(("layout", "window"), [("NHWC", [1, 1, 1, 2]), ("NCHW", [1, 2, 1, 1])])
def test_a_pool_over_channels_has_a_twin(layout, window):
    x = np.random.default_rng(0).normal(size=(2, 4, 3, 6)).astype(np.float32)
    case = Case("MaxPool", x, options={"ksize": window, "strides": window, "data_format": layout})
    assert tflite_ext.compare(case.model(), case.inputs).status == "match"


@pytest.mark.parametrize(
    ("channels", "changes", "message"),
    [
        (5, {}, "must divide the 5"),
        (4, {"strides": [1, 1, 1, 1]}, r"both must be \[1, 1, 1, 2\]"),
        (4, {"ksize": [1, 2, 2, 2]}, r"both must be \[1, 1, 1, 2\]"),
        (4, {"padding": "EXPLICIT", "pads": [1, 0, 0, 0]}, "wholly in the padding"),
    ],
)
def test_windows_over_channels_must_tile_them(channels, changes, message):
    with pytest.raises(OpError, match=message):
        Case("MaxPool", np.zeros((1, 2, 2, channels), "f4"), options=OVER_CHANNELS | changes).run()


@pytest.mark.parametrize("dtype", ["uint16", "int32", "uint32", "int64", "uint64"])
def test_a_maximum_of_wide_integers_is_exact(backend, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.array([high - 1, high - 2, low, low], dtype).reshape(1, 2, 2, 1)
    builder = ModelBuilder()  # with a constant, since tflite-runtime cannot be fed uint16
    builder.output(
        builder.custom("MaxPool", [builder.constant(x)], options={"filter": [1, 2]}), "y"
    )
    y = Runner(builder.build(), backend=backend).run([])["y"]
    assert y.ravel().tolist() == [high - 1, low]


def test_a_float64_mean_keeps_its_precision(backend):
    x = np.float64([1, 1 + 2**-40]).reshape(1, 1, 2, 1)
    assert Case("AvgPool", x, options={"filter": [1, 2]}).run(backend=backend).item() == 1 + 2**-41


def unpooled(indices, options=TWO_BY_TWO):
    builder = ModelBuilder()
    values = np.float32([5, 6, 7, 8]).reshape(2, 1, 2, 1)
    inputs = [builder.input("x", values.shape), builder.input("i", values.shape, np.int32)]
    builder.output(builder.custom("MaxUnpooling2D", inputs, options=options), "y")
    return Runner(builder.build()).run([values, np.int32(indices).reshape(values.shape)])["y"]


def test_int32_indices_count_through_each_image():
    expected = [[[0, 5, 0, 0], [0, 0, 0, 6]], [[0, 0, 8, 0], [7, 0, 0, 0]]]
    assert unpooled([1, 7, 4, 2])[..., 0].tolist() == expected


def test_valid_unpooling_with_int32_indices_is_sized_by_stride_and_filter():
    assert unpooled([0] * 4, struct.pack("<6i", 2, 2, 2, 3, 3, 0)).shape == (2, 3, 5, 1)


@pytest.mark.parametrize("index", [-1, 8])
def test_an_int32_index_outside_the_image_is_refused(index):
    with pytest.raises(OpError, match=f"index {index} at .* points outside"):
        unpooled([0, 1, 2, index])
