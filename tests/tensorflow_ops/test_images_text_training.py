"""What TensorFlow's CPU kernels cannot vouch for: other layouts, refusals and the size limit."""

import sys

import numpy as np
import pytest

from support.models import assert_identical
from support.recorded_cases import Recorded
from tflite_ext import ModelBuilder, OpError, Runner

ONES = [1, 1, 1, 1]
IMAGE = np.ones((1, 4, 4, 1), np.float32)
WINDOWS = {"strides": ONES, "padding": "SAME"}
NGRAMS = {"separator": " ", "left_pad": "", "right_pad": "", "preserve_short_sequences": False}
HUGE = 2**31 - 1


def run(op, *inputs, types=("float32",), **attributes):
    inputs = [np.asarray(x) for x in inputs]
    fed = [False] * len(inputs)
    outputs = Recorded(op, attributes, inputs, fed, list(types), None, None, op).run()
    return outputs[0] if len(outputs) == 1 else outputs


def whole(*shape):
    """Small whole numbers, whose sums and products are exact."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(np.float32)


def text(*strings):
    return np.array(strings, object)


def channels_first(x):
    return np.moveaxis(x, -1, 1).copy()


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("groups", [1, 2, 4])
def test_the_gradients_of_a_dilated_convolution_are_its_adjoints(groups, layout):
    x, w = whole(2, 7, 6, 4), whole(3, 2, 4 // groups, 8)
    attributes = {"strides": [1, 2, 1, 1], "dilations": [1, 2, 3, 1], "padding": "SAME"}
    y = run("Conv2D", x, w, **attributes)
    if layout == "NCHW":
        x, y = channels_first(x), channels_first(y)
        attributes |= {"strides": [1, 1, 2, 1], "dilations": [1, 1, 2, 3], "data_format": layout}
        assert_identical(run("Conv2D", x, w, **attributes), y)
    dy = whole(*y.shape)
    dx = run("Conv2DBackpropInput", np.int32(x.shape), w, dy, **attributes)
    dw = run("Conv2DBackpropFilter", x, np.int32(w.shape), dy, **attributes)
    assert (y * dy).sum() == (x * dx).sum() == (w * dw).sum() != 0


def test_a_depthwise_convolution_honours_dilations():
    x = np.float32([1, 2, 4, 8]).reshape(1, 1, 4, 1)
    w = np.float32([1, 10]).reshape(1, 2, 1, 1)
    y = run("DepthwiseConv2dNative", x, w, strides=ONES, padding="VALID", dilations=[1, 1, 2, 1])
    assert y.ravel().tolist() == [41, 82]


def test_pool_gradients_with_channels_first():
    x = np.float32([[1, 5, 2, 2], [9, 0, 0, 3]]).reshape(1, 2, 1, 4)
    dy = np.float32([[2, 4], [6, 8]]).reshape(1, 2, 1, 2)
    window = {"ksize": [1, 1, 1, 2], "strides": [1, 1, 1, 2], "padding": "VALID"}
    to_maxima = run("MaxPoolGrad", x, dy, dy, data_format="NCHW", **window)
    assert to_maxima.ravel().tolist() == [0, 2, 4, 0, 6, 0, 0, 8]
    shared = run("AvgPoolGrad", np.int32(x.shape), dy, data_format="NCHW", **window)
    assert shared.ravel().tolist() == [1, 1, 2, 2, 3, 3, 4, 4]


def test_of_boxes_with_equal_scores_the_first_survives():
    boxes = np.float32([[0, 0, 1, 1], [0, 0, 1, 0.9]]).reshape(1, 2, 1, 4)
    limits = np.int32(2), np.int32(2), np.float32(0.5), np.float32(0)
    types = ("float32",) * 3 + ("int32",)
    scores = np.ones((1, 2, 1), np.float32)
    kept, _, _, count = run("CombinedNonMaxSuppression", boxes, scores, *limits, types=types)
    assert (kept.tolist(), count.tolist()) == ([[[0, 0, 1, 1], [0, 0, 0, 0]]], [1])


def test_segnet_puts_each_maximum_back(corpus):
    x = np.random.default_rng(0).permutation(32).astype(np.float32).reshape(1, 4, 4, 2) + 1
    maxima = x.reshape(1, 2, 2, 2, 2, 2).max(axis=(2, 4)).repeat(2, 1).repeat(2, 2)
    (y,) = Runner(corpus / "select_tf/segnet_custom.tflite").run(x).values()
    assert_identical(y, x * (x == maxima))


ONE_BOX = (IMAGE, np.float32([[0, 0, 1, 1]]))
REFUSED = [
    ("CropAndResize", (*ONE_BOX, np.int32([0]), np.int32([2, 2])), {"method": "area"}, "method is"),
    ("CropAndResize", (*ONE_BOX, np.int32([-1]), np.int32([2, 2])), {}, "box_ind holds -1"),
    ("Conv2D", (IMAGE, whole(1, 1, 1, 1)), WINDOWS | {"data_format": "HWNC"}, "data_format is"),
    ("Conv2D", (IMAGE, whole(1, 1, 1, 1)), WINDOWS | {"strides": [2, 1, 1, 1]}, "strides is"),
    ("Conv2D", (IMAGE, whole(1, 1, 2, 1)), WINDOWS, "equal groups"),
    ("ResizeArea", (IMAGE, np.int32([2, 2])), {"antialias": True}, "attribute 'antialias'"),
    ("ResizeBicubic", (IMAGE, np.int32([HUGE, 2])), {}, "the limit is"),
    ("CropAndResize", (*ONE_BOX, np.int32([0]), np.int32([2, HUGE])), {}, "the limit is"),
    (
        "ExtractImagePatches",
        (IMAGE,),
        WINDOWS | {"ksizes": [1, 2**14, 2**14, 1], "rates": ONES},
        "the limit is",
    ),
    ("AvgPoolGrad", (np.int32([1, HUGE, 1, 1]), IMAGE), WINDOWS | {"ksize": ONES}, "the limit is"),
]


@pytest.mark.parametrize(("op", "inputs", "attributes", "message"), REFUSED)
def test_a_refusal_names_its_cause(op, inputs, attributes, message):
    with pytest.raises(OpError, match=message):
        run(op, *inputs, **attributes)


LONG = text(b"a" * 2000)
PADDED_ROW = (np.int64([-1, 2**20]), text(b"a"), np.array(b"", object), np.int64([0, 1]))
GROWING = [
    ("AsString", (np.int32([1]),), {"width": HUGE}),
    ("StaticRegexReplace", (LONG,), {"pattern": "a", "rewrite": "b" * 100}),
    ("StringJoin", (text(*[b""] * 100), LONG.reshape(())), {}),
    ("StringNGrams", (LONG, np.int64([0, 1])), NGRAMS | {"ngram_widths": [HUGE], "pad_width": -1}),
    ("RaggedTensorToTensor", PADDED_ROW, {"row_partition_types": ["ROW_SPLITS"]}),
    ("RaggedRange", (np.int64(0), np.int64(2**30), np.int64(1)), {}),
]


@pytest.mark.parametrize(("op", "inputs", "attributes"), GROWING, ids=[c[0] for c in GROWING])
def test_the_size_limit_holds_for_text_and_rows(monkeypatch, op, inputs, attributes):
    monkeypatch.setenv("TFLITE_EXT_MAX_TENSOR_BYTES", "100000")
    several = {"StringNGrams": ("string", "int64"), "RaggedRange": ("int64", "int64")}
    with pytest.raises(OpError, match="the limit is"):
        run(op, *inputs, types=several.get(op, ("string",)), **attributes)


def test_an_absent_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "re2", None)
    with pytest.raises(OpError, match="pip install google-re2"):
        run("StaticRegexReplace", LONG, types=("string",), pattern="a", rewrite="")


def test_the_hash_of_each_range_of_lengths():
    """The buckets are from Google's FarmHash, which has a formula for each range."""
    buckets = {
        0: 1936946117179621456,
        3: 6679267474675864636,
        4: 4684396951832156494,
        7: 1068915921694616633,
        8: 3091469948633056545,
        16: 761971308147033893,
        17: 2615701346778818730,
        32: 7955627040695111769,
        33: 8234898770369675324,
        64: 5865812216360253929,
        65: 7761901593711884380,
        128: 5642640032645776776,
        129: 5558916908689754577,
        250: 8257390240045764988,
    }
    texts = np.array([bytes(range(255, 255 - size, -1)) for size in buckets], object)
    found = run("StringToHashBucketFast", texts, types=("int64",), num_buckets=2**63 - 1)
    assert np.ravel(found).tolist() == list(buckets.values())


@pytest.mark.parametrize(("name", "rank"), [("MaxPool", 4), ("AvgPool3D", 5)])
def test_a_pools_data_format_is_refused_by_that_name(name, rank):
    builder = ModelBuilder()
    options = {"ksize": [1] * rank, "strides": [1] * rank, "data_format": "NCHW_VECT_C"}
    builder.output(builder.custom(name, [builder.input("x", [1] * rank)], options=options))
    with pytest.raises(OpError, match="data_format is 'NCHW_VECT_C'"):
        Runner(builder.build()).run(np.zeros([1] * rank, np.float32))
