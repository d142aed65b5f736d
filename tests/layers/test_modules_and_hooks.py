"""Reading a large model: by module, against forward hooks, and a slice at a time."""

import numpy as np
import pytest
from layer_models import chain

from support.command import nnrun
from tflite_ext import InputError, ModelBuilder, compare

NET = "__main__.Model/nets.Net_net/"
CONV, RELU = (f"{NET}nets.Block_0/torch.nn.{name}" for name in ("Conv2d_conv", "ReLU_act"))
RNG = np.random.default_rng(0)
X, W = (RNG.normal(size=shape).astype(np.float32) for shape in ((1, 3, 3, 3), (3, 3)))


def converted():
    """A block in a list, with a 1x1 convolution and its ReLU, and then a TANH. All sizes are 3."""
    builder = ModelBuilder()

    def named(tensor, name):
        builder._graph.tensors[tensor.index].name = name
        return tensor

    order = builder.constant([0, 2, 3, 1])
    x = named(builder.builtin("TRANSPOSE", [builder.input("x", X.shape), order]), f"{CONV};1")
    operands = [x, builder.constant(W.reshape(3, 1, 1, 3)), builder.constant(np.zeros(3, "f"))]
    x = builder.builtin("CONV_2D", operands, options={"fused_activation_function": "RELU"})
    x = named(
        builder.builtin("TANH", [named(x, f"{RELU};;{CONV};2")]), f"{NET}torch.nn.Tanh_squash;"
    )
    builder.output(builder.builtin("NEG", [x]), "y")
    return builder.build()


def hooks():
    conv = np.einsum("oc,nchw->nohw", W, X)
    act, squashed = np.maximum(conv, 0), np.tanh(np.maximum(conv, 0))
    block = {"blocks.0.conv": conv, "blocks.0.act": act, "blocks.0": act}
    return block | {"squash": squashed, "dropout": squashed}


@pytest.mark.parametrize("prefix", ["", "net."])
def test_hooks_in_nchw_match_and_what_was_fused_is_named(prefix):
    report = compare(converted(), X, expect={prefix + k: x for k, x in hooks().items()})
    assert report and len(report.differences) == 2
    assert f"fused them: 1 ({prefix}blocks.0.conv)" in report.reason


def test_a_module_that_is_a_percent_off_is_named():
    report = compare(converted(), X, expect={"squash": hooks()["squash"] * np.float32(1.01)})
    assert report.status == "mismatch" and report.first_divergence.op == "TANH"


@pytest.mark.parametrize("name", ["sqash", "blocks.1.act", "other.squash"])
def test_a_name_that_is_no_module_is_refused(name):
    with pytest.raises(InputError, match=f"name no tensor: {name}"):
        compare(converted(), X, expect=hooks() | {name: X})


@pytest.mark.slow
def test_the_table_has_the_worst_layers_or_modules(corpus):
    models = [corpus / f"pytorch/convnet_{kind}.tflite" for kind in ("a8", "f32")]
    command = "compare", models[0], "--against", models[1], "--top", 3
    by_layer, by_module = (nnrun(*command, *by).stdout for by in ((), ("--by", "module")))
    assert "the worst 3 of 21 layers" in by_layer and "\n *" in by_layer.replace("  *", " *")
    assert "the worst 3 of 18 modules" in by_module and "torch.nn" not in by_layer + by_module


def test_slices_give_the_figures_of_the_whole(monkeypatch):
    def figures():
        report = compare(chain("SIN", 1.01, "EXP", "ABS"), against=chain("SIN", 1.0, "EXP", "ABS"))
        return [(layer.op, layer.sqnr_db, layer.own_sqnr_db) for layer in report.layers]

    whole = figures()
    for limit in ("WHOLE_BYTES", "SLICE_BYTES"):
        monkeypatch.setattr(f"tflite_ext.comparing.running.slices.{limit}", 200)
    assert figures() == whole and len(whole) == 4
