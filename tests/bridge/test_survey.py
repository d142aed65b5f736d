"""`inspect` reports the placement that an interpreter really makes."""

from collections import Counter

import pytest

import tflite_ext
from support.models import RUNTIME
from tflite_ext import ModelBuilder
from tflite_ext.bridge.interpreters.guard import Guard


def answers(model, **keywords):
    kinds = tflite_ext.inspect(model, **keywords)["ops"]
    return {kind["op"]: (kind["runs_on"], kind["reason"]) for kind in kinds}


@pytest.mark.parametrize("is_too_new", [False, True])
def test_the_runtime_is_asked_what_it_has(is_too_new):
    builder = ModelBuilder()
    x = builder.input("x", [4])
    for name in ("Mfcc", "Neg", "Unheard"):
        builder.output(builder.custom(name, [x], options={"dct_coefficient_count": 1}))
    builder.output(builder.custom("TFLite_Detection_PostProcess", [x], version=7))
    builder.output(builder.builtin("FLOOR", [x]))
    builder.output(builder.builtin("CEIL", [x], version=99 if is_too_new else 1))
    assert answers(builder.build()) == {
        "Mfcc": ("stock", "stock has this custom op"),
        "Neg": ("tflite_ext", "a shipped op"),
        "Unheard": ("nobody", "nothing implements it"),
        "TFLite_Detection_PostProcess": ("nobody", "nothing implements it"),
        "FLOOR": ("stock", "a builtin"),
        "CEIL": ("nobody", f"it is newer than {RUNTIME.name}")
        if is_too_new
        else ("stock", "a builtin"),
    }


def test_it_says_why_a_kernel_of_ours_declines_a_node(native):
    builder, scale = ModelBuilder(), tflite_ext.Quantization(1e-3)
    x = builder.input("x", [64], "int16", tflite_ext.Quantization(1.0))
    builder.output(builder.builtin("MUL", [x, x], builder.tensor([64], "int16", scale)))
    reason = "our kernel declines it: stock's product can overflow at these scales"
    assert answers(builder.build()) == {"MUL": ("stock", reason)}


@pytest.mark.parametrize("builtins", ["auto", "all", "none"])
@pytest.mark.parametrize("name", ["models/mtcnn_onet_int8", "architectures/style_int8"])
def test_it_counts_the_nodes_that_an_interpreter_runs(corpus, name, builtins):
    path = corpus / f"{name}.tflite"
    interpreter = tflite_ext.Interpreter(path, builtins=builtins)
    interpreter.allocate_tensors()
    reasons = Counter()
    for kind in tflite_ext.inspect(path, builtins=builtins)["ops"]:
        reasons[kind["reason"]] += kind["count"] * (kind["runs_on"] == "tflite_ext")
    running = Guard.of(interpreter).extension.running()
    assert +reasons == Counter(record.reason for record in running)


def test_xnnpack_gets_no_credit_where_nothing_can_be_allocated():
    builder = ModelBuilder()
    x = builder.builtin("ADD", [builder.input("x", [3]), builder.input("y", [4])])
    builder.output(builder.builtin("LOG", [builder.builtin("MUL", [x, x])]))
    for node in tflite_ext.inspect(builder.build(), nodes=True)["nodes"]:
        assert (node["reason"], node["delegate"]) == ("a builtin", None)
