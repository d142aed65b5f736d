"""Comparing with stock, as a library call."""

import base64
import io
import json
import os
import re

import numpy as np
import pytest

import tflite_ext
from support.models import RUNTIME, Case, chain, if_model, skewed_prelu, while_model
from support.paths import EXAMPLES
from tflite_ext import InputError, ModelBuilder, Quantization, UsageError, compare, op
from tflite_ext.comparing.difference import difference
from tflite_ext.comparing.tolerance import Tolerance

X = np.float32([1, -2, 3, -4])
EDGES = EXAMPLES / "edges_float.tflite"
OUR_BUILTINS = ("ABS", "NEG", "PRELU", "MAX_POOL_2D")
# On Linux, LiteRT's DEQUANTIZE rounds in a way of its own, so it stays with stock.
HAS_OUR_DEQUANTIZE = RUNTIME.name == "tflite-runtime" or os.name == "nt"
OUR_INTEGER_BUILTINS = ("SOFTMAX",) + ("DEQUANTIZE",) * HAS_OUR_DEQUANTIZE


@pytest.mark.parametrize("kernels", ["default", "optimized"])
@pytest.mark.parametrize(
    "name",
    ["face_landmark", "mtcnn_rnet_neg", "mtcnn_rnet_abs", "mtcnn_pnet_int8", "mtcnn_onet_int8"],
)
def test_published_models_match_with_every_node_native(corpus, native, name, kernels):
    path = corpus / "models" / f"{name}.tflite"
    report = compare(path, kernels=kernels, by_node=False, builtins="all")
    assert report and all(found.max_error == 0 for found in report.differences)
    ours = OUR_BUILTINS + (OUR_INTEGER_BUILTINS if "int8" in name else ())
    if "int8" in name and (kernels == "optimized" or RUNTIME.name == "tflite-runtime"):
        ours += ("CONV_2D", "FULLY_CONNECTED")  # XNNPACK leaves them
    count = sum(kind["count"] for kind in tflite_ext.inspect(path)["ops"] if kind["op"] in ours)
    assert [node.backend for node in report.nodes] == ["cpu"] * count


def test_a_model_that_amplifies_rounding_is_told_from_a_wrong_node(corpus):
    path = corpus / "models/selfie_segmentation.tflite"
    assert compare(path)
    assert compare(path, atol=0, rtol=0).status == "mismatch"


def test_a_wrong_op_is_found_blamed_and_reproduced():
    report = compare(EDGES, ops=[skewed_prelu])
    first = report.first_divergence
    assert (report.status, first.index, first.op) == ("mismatch", 3, "PRelu")
    assert report.blame.startswith("we are the odd one out")
    ours = {check.op: check for check in report.node_checks if check.backend != "stock"}
    assert ours["MaxPool"].isolated.matches and not ours["MaxPool"].accumulated.matches
    again = compare(report.repro.model, report.repro.inputs, ops=[skewed_prelu])
    assert again.differences[0].max_error == first.isolated.max_error > 0


def test_an_error_that_never_reaches_the_outputs_is_still_found():
    builder = ModelBuilder()
    y = builder.builtin("PRELU", [builder.input("x", [4]), builder.constant(np.ones(4, "f4"))])
    builder.output(builder.builtin("RELU", [y]))
    assert compare(builder.build(), X, ops=[skewed_prelu], by_node=False)
    assert compare(builder.build(), X, ops=[skewed_prelu]).first_divergence.index == 0


def test_a_shared_alpha_matches_though_xnnpack_is_wrong():
    case = Case("PRelu", -np.ones((1, 2, 2, 3), "f4"), np.full((1, 1, 1, 1), 0.5, "f4"))
    report = compare(case.model(builtin=True), case.inputs)
    assert report and ('"shared alpha"' in report.reason) == (RUNTIME.name == "tflite-runtime")


def test_a_fault_in_all_of_stocks_kernels_is_not_put_on_us():
    case = Case(
        "AveragePool", np.int8([[[[10], [20]]]]), None, {"filter": [1, 2]}, (0.5, 0), None, (1, 0)
    )
    report = compare(case.model(builtin=True), case.inputs)
    assert report and 'stock\'s fault "requantising pool" in AveragePool' in report.reason


def test_when_stock_dies_we_still_give_our_outputs(native):
    case = Case("PRelu", np.ones([2] * 9, "f4"), np.ones([2, 1] * 4 + [2], "f4"))
    report = compare(case.model(builtin=True), case.inputs)
    assert report.status == "skipped" and "crashed with SIGABRT" in report.reason
    assert (report.outputs["y"] == 1).all()
    assert report.node_checks[0].reference == "numpy"


def test_a_builtin_that_stock_refuses_is_held_against_its_twin(native):
    case = Case("Abs", np.int64([-1]))
    report = compare(case.model(builtin=True), case.inputs)
    assert report.status == "match" and 'fault "abs type"' in report.reason
    assert report.outputs["y"] == report.references["y"] == 1


def test_a_comparison_that_could_not_fail_is_no_match(native):
    for report in (compare(chain("TANH")), compare(chain("ABS"), builtins="none")):
        assert report.checks[0].status == "skipped"
        assert "none of our nodes ran" in report.checks[0].reason
    assert compare(chain("Abs", shape=[0])).status == "skipped"
    report = compare(chain("Erf", "Sinh"), ops=[op("Sinh")(np.sinh)])
    assert not report and report.status == "skipped" and "no twin" in report.reason
    erf, sinh = report.node_checks
    assert erf.reference == "numpy" and "its own NumPy eval" in erf.note
    assert sinh.reference is None and sinh.note.startswith("not compared")


def test_a_twin_through_float_is_allowed_one_step_and_says_so():
    case = Case("Neg", np.arange(-128, 128).astype(np.int8), x_q=(0.1, 3), y_q=(0.4, -4))
    report = compare(case.model(), case.inputs)
    assert report and "one step" in report.reason
    assert report.differences[0].max_steps == 1


def test_that_step_may_grow_in_later_nodes():
    builder = ModelBuilder()
    x = builder.input("x", [256], np.int8, Quantization(0.1))
    y = builder.custom("Neg", [x], builder.tensor([256], np.int8, Quantization(0.4)))
    builder.output(builder.builtin("DEQUANTIZE", [y], builder.tensor([256])))
    report = compare(builder.build(), by_node=False)
    assert report and "goes through float" in report.reason


def test_a_users_lowering_is_the_twin():
    def lower(node, graph):
        return graph.builtin("MUL", [node.inputs[0], graph.constant(2.0)])

    assert compare(chain("Twice"), ops=[op("Twice", lower=lower)(lambda x: x + x)])
    assert not compare(chain("Twice"), ops=[op("Twice", lower=lower)(lambda x: x * x)])


def test_nodes_inside_while():
    assert compare(while_model(3), X)
    first = compare(while_model(3), X, ops=[op("Neg")(np.abs)]).first_divergence
    assert (first.subgraph, first.index) == (2, 1)


def test_the_worst_sample_is_named():
    samples = (scale * X for scale in (1, 100, 10, 1))
    wrong_when_large = op("Abs")(lambda x: np.minimum(np.abs(x), 20))
    report = compare(chain("Abs"), samples=samples, ops=[wrong_when_large])
    assert (report.sample, report.samples, report.mismatched_samples) == ("sample 1", 4, 2)


def test_stored_answers_and_tolerances_by_name():
    near = {"y": np.abs(X) + np.float32(0.01)}
    assert compare(chain("Abs"), X, expect={"y": np.abs(X)})
    assert compare(chain("TANH"), X, expect=np.tanh(X))
    assert compare(chain("Abs"), X, expect=near).status == "mismatch"
    assert compare(chain("Abs"), X, expect=near, atol={"y": 0.02})
    assert compare(chain("Abs"), X, expect=near, rtol=0.02)
    assert "float32[3]" in compare(chain("Abs"), X, expect={"y": X[:3]}).differences[0].problem
    with pytest.raises(InputError, match="must hold every output"):
        compare(chain("Abs"), X, expect={"z": X})
    with pytest.raises(UsageError, match="a tolerance names 'z'"):
        compare(chain("Abs"), X, atol={"z": 1})


def test_integers_must_be_equal_unless_they_are_named():
    model, x = chain("Abs", shape=[1], dtype=np.int64), np.int64([2**60])
    assert not compare(model, x, expect={"y": x + 1}, atol=5)
    assert compare(model, x, expect={"y": x + 1}, atol={"y": 1})


def test_the_figures():
    found = difference(
        "y", np.int8([[3, 4, 0]]), np.int8([[4, 1, 0]]), Tolerance(0, 0), Quantization(0.5)
    )
    assert (found.mismatches, found.max_steps, found.max_error) == (2, 3, 1.5)
    assert found.mean_error == pytest.approx(2 / 3)
    assert found.cosine == pytest.approx(16 / (5 * 17**0.5))
    assert (found.worst.index, found.worst.ours, found.worst.reference) == ((0, 1), 4, 1)


@pytest.mark.parametrize("size", [1e-20, 1, 1e20])
def test_the_default_tolerance_follows_the_magnitude_but_not_outliers(size):
    reference = np.float32([*np.linspace(1, 2, 99), 1e9]) * np.float32(size)
    assert difference("y", reference * np.float32(1.00005), reference, Tolerance()).matches
    assert (
        difference("y", reference + np.float32(size / 1000), reference, Tolerance()).mismatches
        == 99
    )


def test_nan_and_infinity_are_never_averaged_away():
    ours, theirs = (
        np.float32([np.nan, np.nan, np.inf, -np.inf, 1]),
        np.float32([np.nan, 1, np.inf, np.inf, 1]),
    )
    found = difference("y", ours, theirs, Tolerance(1e30, 1))
    assert (found.mismatches, found.nan, found.infinite) == (2, (2, 1), (2, 2))
    report = compare(chain("Abs"), X, ops=[op("Abs")(lambda x: x * np.nan)])
    assert "nan" in json.dumps(report.to_dict(), allow_nan=False)


def test_the_page_is_whole_and_names_stay_text():
    name = "<script>alert(1)</script>$title"
    builder = ModelBuilder()
    builder.output(builder.custom("Abs", [builder.input("x", [1, 8, 6, 2])]), name)

    @op("Abs")
    def one_bad_pixel(x):
        y = np.abs(x)
        y[0, 5, 2, 1] += 1
        return y

    page = compare(builder.build(), ops=[one_bad_pixel]).to_html(name)
    assert "<script" not in page and "&lt;script&gt;alert(1)&lt;/script&gt;$title" in page
    assert "<svg" in page and "http" not in page.replace("http-equiv", "")
    png = base64.b64decode(re.search(r'base64,([^"]+)', page)[1])
    pixels = np.asarray(pytest.importorskip("PIL.Image").open(io.BytesIO(png)))
    assert np.argwhere(pixels[..., 0] > 200).tolist() == [[5, 2]]


def test_a_large_drift_matches_only_where_it_is_shown_to_be_rounding():
    builder = ModelBuilder()
    x = builder.input("x", [256], np.int8, Quantization(0.1))
    y = builder.custom("Neg", [x], builder.tensor([256], np.int8, Quantization(0.4)))
    real = builder.builtin("DEQUANTIZE", [y], builder.tensor([256]))
    builder.output(builder.builtin("SIN", [builder.builtin("MUL", [real, builder.constant(9.0)])]))
    report = compare(builder.build())
    assert report and f"moved by up to {report.differences[0].max_error:.3g}" in report.reason
    assert report.differences[0].max_error > 1
    assert compare(builder.build(), atol=0.5).status == "mismatch"


def test_a_node_in_a_branch_that_was_not_taken_did_not_run():
    model, inputs, wrong = if_model("Neg", "TANH"), [np.array([False]), X], op("Neg")(np.abs)
    report = compare(model, inputs, ops=[wrong], by_node=False)
    assert (report.checks[0].status, report.nodes) == ("skipped", [])
    assert compare(model, inputs, ops=[wrong]).first_divergence.subgraph == 1


def test_each_sample_starts_from_the_models_own_state():
    builder = ModelBuilder()
    weights = builder.constant(np.eye(4, dtype="f4"))
    state = builder.tensor([1, 4])
    builder._graph.tensors[state.index].is_variable = True
    inputs = [
        builder.input("x", [1, 4]),
        weights,
        weights,
        builder.constant(np.ones(4, "f4")),
        state,
    ]
    builder.output(builder.builtin("ABS", [builder.builtin("RNN", inputs)]))
    assert compare(builder.build(), samples=3)


@pytest.mark.parametrize(
    "case",
    [
        Case(
            "PRelu",
            -np.ones([2] * 7, "i1"),
            np.ones([2] * 7, "i1"),
            {},
            (1, 0),
            ([2, 3], [0, 1], 3),
            (1, 0),
        ),
        Case("Neg", np.ones([2] * 7, "i2"), x_q=(0.5, 3), y_q=(0.25, 1)),
        Case(
            "AveragePool", np.int8([[[[1], [8]]]]), options={"filter": [1, 2], "activation": "RELU"}
        ),
    ],
    ids=["high rank, per axis", "high rank, int16", "plain integers"],
)
def test_twins_avoid_what_old_reference_kernels_lack(case):
    assert compare(case.model(), case.inputs, kernels="reference")
