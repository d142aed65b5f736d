"""`kernels="fast"`: XNNPACK runs the 8-bit convolutions on every runtime."""

import warnings

import numpy as np
import pytest

import tflite_ext
from support.models import RUNTIME, assert_identical, invoke
from tflite_ext import Quantization
from tflite_ext.bridge.interpreters.guard import Guard


def left_to_stock(interpreter):
    extension = Guard.of(interpreter).extension
    nodes, plan = extension.live.nodes[0], extension.live.graphs[0].plan()
    return {nodes[index].name for index in plan if index < len(nodes)}


def random_input(interpreter):
    (details,) = interpreter.get_input_details()
    return np.random.default_rng(0).integers(0, 256, details["shape"]).astype(details["dtype"])


@pytest.mark.parametrize("threads", [None, 2])
@pytest.mark.parametrize("name", ["kws_ref_model", "mobilenet_v1_0.25_128_quant"])
def test_no_convolution_is_left_out(corpus, name, threads):
    path = corpus / "models" / f"{name}.tflite"
    fast = tflite_ext.Interpreter(path, num_threads=threads, kernels="fast")
    default = tflite_ext.Interpreter(path)
    x = random_input(fast)
    assert invoke(fast, x).argmax() == invoke(default, x).argmax()
    assert "CONV_2D" not in left_to_stock(fast)
    assert ("CONV_2D" in left_to_stock(default)) == RUNTIME.profile.default_omits_8_bit_xnnpack


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_a_layer_moves_by_at_most_a_step_at_every_size(dtype):
    generator, middle = np.random.default_rng(0), 128 * (dtype is np.uint8)
    builder = tflite_ext.ModelBuilder()
    x = builder.input("x", [1, -1, -1, 8], dtype, Quantization(0.02, 3))
    weights = generator.integers(middle - 127, middle + 128, (8, 3, 3, 8)).astype(dtype)
    weights = builder.constant(weights, Quantization(0.01, middle))
    bias = builder.constant(np.zeros(8, np.int32), Quantization(0.0002))
    y = builder.tensor([1, -1, -1, 8], dtype, Quantization(0.3, middle))
    builder.output(builder.builtin("CONV_2D", [x, weights, bias], y, options={"padding": "SAME"}))
    fast, default = (
        tflite_ext.Interpreter(model_content=builder.build(), kernels=kernels)
        for kernels in ("fast", "default")
    )
    for side in (9, 4, 20):
        x = generator.integers(0, 256, (1, side, side, 8)).astype(dtype)
        assert np.abs(invoke(fast, x).astype(int) - invoke(default, x)).max() <= 1
        assert not left_to_stock(fast)


def test_bench_says_when_they_would_pay(corpus):
    """Over stock's own kernels the gain is about tenfold, so no noise can hide it."""
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        tflite_ext.bench(
            corpus / "models" / "kws_ref_model.tflite", builtins="none", warmup=0, runs=10
        )
    is_noted = any('`kernels="fast"` this model runs' in str(note.message) for note in notes)
    assert is_noted == RUNTIME.profile.default_omits_8_bit_xnnpack


def test_where_they_fail_to_prepare_the_default_runs(corpus):
    path = corpus / "architectures" / "style_int8.tflite"
    fast, default = (tflite_ext.Interpreter(path, kernels=name) for name in ("fast", "default"))
    x = random_input(fast)
    assert_identical(invoke(fast, x), invoke(default, x))
    assert left_to_stock(fast) == left_to_stock(default)
