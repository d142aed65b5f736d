"""`compare(against=...)` on converted networks."""

import importlib.util

import numpy as np
import pytest
from layer_models import with_range_scaled

from support.command import nnrun, nnrun_json
from tflite_ext import MissingOpsError, ModelBuilder, compare
from tflite_ext.bridge.stock.runtime import find_runtime
from tflite_ext.model.load import load_model

pytestmark = pytest.mark.filterwarnings("ignore::tflite_ext.Notice")


@pytest.fixture
def cnn(corpus):
    return corpus / "converted/cnn_int8.tflite", corpus / "converted/cnn_float.tflite"


def test_the_second_convolution_and_its_channel_0_are_named(cnn):
    comparison = nnrun_json("compare", cnn[0], "--against", cnn[1])["comparison"]
    worst = comparison["worst_layer"]
    assert worst == [layer for layer in comparison["layers"] if layer["op"] == "CONV_2D"][1]
    assert worst["worst_channel"] == 0 and "set by channel 0" in worst["cause"]
    assert min(layer["own_sqnr_db"] for layer in comparison["layers"]) < worst["own_sqnr_db"]
    assert comparison["status"] == "skipped" and "--min-sqnr" in comparison["reason"]


def test_the_command_prints_it_and_fails_on_a_bound(cnn):
    shown = nnrun("compare", cnn[0], "--against", cnn[1], "--min-sqnr", 30, status=1).stdout
    assert "worst     CONV_2D (node 3)" in shown and "set by channel 0" in shown
    assert "PartitionedCall:0 (output_0)" in shown
    assert max(map(len, shown.replace(str(cnn[1]), "").splitlines())) <= 80


def test_either_model_may_come_first(cnn):
    worst = compare(cnn[1], against=cnn[0], samples=3).worst_layer
    assert (worst.name, worst.worst_channel) == ("Relu;Conv2D_1", 0)


def test_the_figures_are_those_of_stock(cnn):
    x = np.random.default_rng(0).uniform(-1, 1, (1, 16, 16, 3)).astype(np.float32)
    found = []
    for path in cnn:
        runtime = find_runtime()
        stock = runtime.module.Interpreter(
            str(path),
            experimental_op_resolver_type=runtime.kernel_set("optimized"),
            experimental_preserve_all_tensors=True,
        )
        stock.allocate_tensors()
        stock.set_tensor(0, x)
        stock.invoke()
        tensor = next(t for t in stock.get_tensor_details() if t["name"] == "Relu_1;Conv2D_2")
        scale, zero = tensor["quantization"]
        found.append(
            (stock.get_tensor(tensor["index"]).astype(float).ravel() - zero) * (scale or 1)
        )
    a, b = found
    layer = compare(cnn[0], x, against=cnn[1], kernels="optimized", builtins="none").layers[4]
    assert layer.sqnr_db == pytest.approx(10 * np.log10(b @ b / ((a - b) @ (a - b))), abs=1e-3)
    assert layer.cosine == pytest.approx(a @ b / np.linalg.norm(a) / np.linalg.norm(b))


@pytest.mark.parametrize(
    ("node", "factor", "other", "cause"),
    [
        (12, 40, "float", "too wide"),
        (28, 40, "int8", "too wide"),
        (28, 1 / 8, "float", "too narrow"),
    ],
)
def test_a_wrong_range_is_named(corpus, node, factor, other, cause):
    model = with_range_scaled(corpus / "architectures/encoder_int8.tflite", node, factor)
    report = compare(model, against=corpus / f"architectures/encoder_{other}.tflite")
    assert report.worst_layer.index == node and cause in report.worst_layer.cause
    assert bool(report.worst_layer.own_clipped) == (factor < 1)


@pytest.mark.parametrize("name", ["encoder", pytest.param("style", marks=pytest.mark.slow)])
def test_architectures_pair_every_layer_though_their_names_differ(corpus, name):
    ours, theirs = (corpus / f"architectures/{name}_{kind}.tflite" for kind in ("int8", "float"))
    report = compare(ours, against=theirs)
    assert len(report.layers) == len(list(load_model(ours).nodes())) and not report.unpaired
    # A wrong partner would be about 0 dB away.
    assert min(layer.own_sqnr_db for layer in report.layers if not layer.cause) > 20
    assert report.worst_layer.own_sqnr_db > 20


def test_the_first_node_at_which_xnnpack_differs_is_named(corpus, tmp_path):
    path, dumps = corpus / "architectures/mobilenet_v3_int8.tflite", []
    for kernels in ("fast", "reference"):
        dump = tmp_path / f"{kernels}.npz"
        compare(path, kernels=kernels, builtins="none", run_only=True, dump=dump)
        dumps.append(np.load(dump))
    first = next(name for name in dumps[0] if not np.array_equal(dumps[0][name], dumps[1][name]))
    report = compare(path, against="reference", kernels="fast", builtins="none")
    assert report.status == "mismatch" and report.first_divergence.isolated.name == first
    assert report.first_divergence.isolated.max_steps == 1
    assert compare(path, against="reference", kernels="fast", min_cosine=0.99)


def test_float_kernel_sets_match_and_one_set_alone_shows_nothing(cnn):
    assert compare(cnn[1], against="reference").status == "match"
    assert compare(cnn[1], against="reference", atol=1e-12).status == "mismatch"
    assert compare(cnn[1], against="default", builtins="none").status == "skipped"


def test_custom_nodes_run_on_both_sides_and_count_as_unchecked(corpus):
    builder = ModelBuilder()
    builder.output(builder.custom("Abs", [builder.input("x", [8])]))
    assert compare(builder.build(), against="reference").status == "skipped"
    report = compare(corpus / "select_tf/crop_flex.tflite", against="reference")
    assert report and [node.op for node in report.unchecked] == ["FlexCropAndResize"]


def test_ops_that_only_the_other_model_needs_are_asked_for(cnn):
    with pytest.raises(MissingOpsError, match="SoftClip"):
        compare(cnn[1], against=cnn[1].with_name("cnn_softclip.tflite"))


def test_a_model_with_loops_and_lists(corpus):
    report = compare(corpus / "select_tf/lstm_flex.tflite", against="reference")
    assert report and "WHILE" in {layer.op for layer in report.layers}


def test_the_other_runtime(cnn):
    if not all(map(importlib.util.find_spec, ("ai_edge_litert", "tflite_runtime"))):
        pytest.skip("only one runtime is installed")
    report = compare(cnn[1], runtime="litert", against="tflite-runtime")
    assert report and report.against.startswith("tflite-runtime") and len(report.layers) == 6
