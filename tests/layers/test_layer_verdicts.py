"""Pairing, bounds and the verdict, on models that are small enough to work out by hand."""

import tracemalloc

import numpy as np
import pytest
from layer_models import chain, rounded

from support.models import RUNTIME
from tflite_ext import InputError, ModelBuilder, Notice, Quantization, UsageError, compare

pytestmark = pytest.mark.filterwarnings("ignore::tflite_ext.Notice")
X = np.linspace(-1, 1, 32, dtype=np.float32).reshape(4, 8)
LOOSE = [{"atol": 1e9}, {"min_cosine": -1}, {"min_sqnr": -300}, {"min_top1": 0}]


def test_without_bounds_only_identical_outputs_match():
    assert compare(chain(1.0, "TANH"), X, against=chain("TANH")).status == "match"
    assert compare(chain(1.0000002), X, against=chain(1.0)).status == "skipped"


@pytest.mark.parametrize(
    ("keyword", "passing", "failing"),
    [("atol", 0.11, 0.09), ("rtol", 0.11, 0.09), ("min_sqnr", 19.9, 20.1)],
)
def test_bounds_on_an_error_of_a_tenth(keyword, passing, failing):
    for bound, status in ((passing, "match"), (failing, "mismatch"), ({"y": failing}, "mismatch")):
        assert compare(chain(1.1), X, against=chain(1.0), **{keyword: bound}).status == status


def test_top1_is_a_share_of_all_the_samples_and_cosine_holds_for_each():
    models = {"model": chain("ABS"), "against": chain(1.0), "samples": [X + 2, X + 2, X + 2, X - 2]}
    assert compare(**models, min_top1=0.75).agreements[0].top1 == 0.75
    assert compare(**models, min_top1=0.75) and not compare(**models, min_top1=0.76)
    report = compare(**models, min_cosine=0)
    assert (report.status, report.mismatched_samples, report.sample) == ("mismatch", 1, "sample 3")


@pytest.mark.parametrize("bound", LOOSE, ids=str)
def test_no_bound_excuses_nan_a_shape_or_a_missing_output(bound):
    report = compare(chain("SQRT"), X, against=chain("ABS", "SQRT"), **bound)
    assert report.status == "mismatch" and "NaN" in report.reason
    builder = ModelBuilder()
    x = builder.input("x", [4, 8])
    builder.output(builder.builtin("TANH", [x]), "y")
    builder.output(builder.builtin("SIN", [x]), "z")
    for model, other in ((builder.build(), chain("TANH")), (chain("TANH"), builder.build())):
        report = compare(model, X, against=other, **bound)
        assert report.status == "mismatch" and "'z'" in report.reason
        assert compare(model, X, against=other).status == "skipped"
    builder = ModelBuilder()
    inputs = [builder.input("x", [4, 8]), builder.constant([32])]
    builder.output(builder.builtin("RESHAPE", inputs, builder.tensor([32])), "y")
    assert compare(builder.build(), X, against=chain(1.0), **bound).status == "mismatch"
    assert compare(builder.build(), X, against=chain(1.0)).status == "mismatch"


@pytest.mark.parametrize("bound", [{}, *LOOSE], ids=str)
def test_outputs_that_are_empty_or_all_nan_never_match(bound):
    assert compare(chain("SQRT"), X - 2, against=chain("SQRT"), **bound).status == "skipped"
    empty = chain("ABS", shape=(0, 8))
    assert compare(empty, X[:0], against=empty, **bound).status == "skipped"


def test_a_bound_that_cannot_apply_gives_no_match():
    one = {"shape": (4, 1)}
    assert compare(chain(2.0, **one), against=chain(1.0, **one), min_top1=1).status == "skipped"
    assert compare(chain(0.0), X, against=chain(1.0), min_cosine=-1).status == "mismatch"


def test_an_error_counts_against_its_own_layer_only():
    report = compare(chain("SIN", 1.1, "TANH", "COS"), X, against=chain("SIN", 1.0, "TANH", "COS"))
    assert [round(layer.own_sqnr_db) for layer in report.layers] == [300, 20, 300, 300]
    assert [layer.sqnr_db < 40 for layer in report.layers] == [False, True, True, True]
    assert report.worst_layer is report.layers[1]


def test_the_verdict_quotes_the_sample_that_it_shows():
    samples = [X + 0.9, X - 0.5, X + 0.5]
    report = compare(chain("ABS"), against=chain(1.0), samples=samples, min_cosine=0.9999999)
    assert report.sample == "sample 1" and f"{report.differences[0].cosine:.6f}" in report.reason


def test_an_input_that_is_rounded_to_zero_makes_no_layer_infinite():
    def model(coarse, fine):
        builder, dtype = ModelBuilder(), np.int8 if coarse else np.float32
        x = builder.input("x", [4, 8])
        if coarse:
            x = builder.builtin("QUANTIZE", [x], builder.tensor(x.shape, dtype, coarse))
        builder.output(builder.builtin("RSQRT", [x], builder.tensor(x.shape, dtype, fine)), "y")
        return builder.build()

    quantized = model(Quantization(0.5, -128), Quantization(4 / 255, -128))
    report = compare(quantized, np.abs(X) + 0.07, against=model(None, None))
    assert report.worst_layer.op == "QUANTIZE" and report.layers[1].own_sqnr_db > 0


def test_the_share_of_clipped_values():
    report = compare(rounded(1 / 256), X, against=chain(1.0))
    assert report.worst_layer.op == "QUANTIZE" and "too narrow" in report.worst_layer.cause
    assert report.worst_layer.clipped == report.worst_layer.own_clipped == 0.5


def test_a_node_that_one_side_lacks_is_said_and_the_rest_pair():
    ours, theirs = chain("SIN", "NEG", "TANH", "COS", name="a"), chain("SIN", "TANH", "COS", "ABS")
    report = compare(ours, X, against=theirs)
    assert [layer.op for layer in report.layers] == ["SIN", "TANH", "COS"]
    assert [(each.side, each.op) for each in report.unpaired] == [
        ("model", "NEG"),
        ("other", "ABS"),
    ]


def test_siblings_pair_by_their_weights_and_ports_by_name():
    def model(order):
        builder = ModelBuilder()
        inputs = {name: builder.input(name, [4, 8]) for name in "ab"[::order]}
        scaled = {
            factor: builder.builtin("MUL", [inputs["a"], builder.constant(factor)])
            for factor in (2.0, -3.0)[::order]
        }
        for name, factor in (("p", 2.0), ("q", -3.0))[::order]:
            builder.output(builder.builtin("SUB", [scaled[factor], inputs["b"]]), name)
        return builder.build()

    report = compare(model(1), against=model(-1))
    assert report and len(report.layers) == 4 and report.worst_layer is None


def of_two(op, names="ab", dtype="float32"):
    builder = ModelBuilder()
    builder.output(builder.builtin(op, [builder.input(name, [4, 8], dtype) for name in names]), "y")
    return builder.build()


def test_inputs_that_pair_only_by_order_are_said():
    with pytest.warns(Notice, match="the other model gets 'a' as 'v', 'b' as 'u'"):
        assert compare(of_two("SUB"), [X, -X], against=of_two("SUB", "vu"))


def test_integers_are_pointed_at_a_named_bound():
    ours, theirs = (of_two(op, dtype="int32") for op in ("ADD", "SUB"))
    inputs = [np.ones((4, 8), np.int32)] * 2
    assert "by the output's name" in compare(ours, inputs, against=theirs, atol=0).reason
    assert compare(ours, inputs, against=theirs, atol={"y": 0}).status == "mismatch"


def test_the_default_kernels_do_not_match_themselves_under_another_name():
    report = compare(chain("SIN"), X, against="fast", builtins="none")
    assert report.status == ("match" if RUNTIME.profile.default_omits_8_bit_xnnpack else "skipped")


def test_each_model_rounds_and_clips_its_own_inputs():
    builder = ModelBuilder()
    x = builder.input("stored", [4, 8], np.int8, Quantization(0.25, 3))
    builder.output(builder.builtin("DEQUANTIZE", [x], builder.tensor([4, 8])), "y")
    coarse = builder.build()
    assert compare(coarse, np.int8(X * 100), against=chain(1.0)).status == "match"
    for model, other in ((coarse, chain(1.0)), (chain(1.0), coarse)):
        assert compare(model, np.round(X * 4) / 4, against=other).status == "match"
        assert compare(model, X, against=other, atol=0.125)
        assert compare(model, X, against=other, atol=0.1).status == "mismatch"
        assert compare(model, X * 100, against=other, atol=1).differences[0].max_error == 69


def test_memory_stays_flat_over_samples():
    shape = 512, 512  # so that one tensor is far more than what Python's free lists gather

    def peak(samples):
        tracemalloc.start()
        compare(rounded(0.01, shape), against=chain(1.0, shape=shape), samples=samples)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    peak(1)
    assert peak(30) < peak(3) + 4 * np.prod(shape)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"against": "referense"}, UsageError, "one of default"),
        ({"against": chain("ABS", shape=(2, 8))}, InputError, "the other model: input 'x' must"),
        ({"against": "reference", "min_top1": 95}, UsageError, "from 0 to 1"),
        ({"against": "reference", "min_sqnr": float("nan")}, UsageError, "must be from"),
        ({"against": "reference", "min_cosine": {"z": 1}}, UsageError, "names 'z'"),
        ({"min_cosine": 0.9}, UsageError, "needs `expect`"),
        ({"dump": "all.npy"}, UsageError, "a .npz file"),
    ],
)
def test_refusals(keywords, error, message):
    with pytest.raises(error, match=message):
        compare(chain("ABS"), X, **keywords)


def test_builtins_default_to_auto_and_can_still_be_all():
    assert not compare(chain("ABS"), X, against="reference").nodes
    assert compare(chain("ABS"), X, against="reference", builtins="all").nodes


@pytest.mark.parametrize(
    "bound", [{"min_cosine": 0.99}, {"min_sqnr": -9}, {"min_top1": 1}], ids=str
)
def test_only_a_named_minimum_excuses_plain_integers(bound):
    def classes(name):
        builder = ModelBuilder()
        inputs = [builder.input("x", [4, 8]), builder.constant(np.int32(1))]
        y, options = builder.tensor([4], np.int32), {"output_type": "int32"}
        builder.output(builder.builtin(name, inputs, y, options=options), "y")
        return builder.build()

    model, named = classes("ARG_MAX"), {key: {"y": value} for key, value in bound.items()}
    right, wrong = ({"y": np.full(4, value, np.int32)} for value in (7, 3))
    assert compare(model, X, expect=right, **bound).status == "match"
    assert compare(model, X, expect=wrong, **bound).status == "mismatch"
    assert compare(model, X, expect=wrong, **named).status == "match"
    x = np.tile(np.float32([1, 0, 1, 1, 1, 1, 1, 2]), (4, 1))
    assert compare(classes("ARG_MIN"), x, against=model, **bound).status == "skipped"
