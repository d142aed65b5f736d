"""An export is right under every runtime, whichever one made it. CI runs these under both."""

import numpy as np
import pytest
from exported_models import run

from support.models import RUNTIME, Stock
from tflite_ext import ModelBuilder, Quantization, export
from tflite_ext.model.schema import TYPE_NAMES, BlockScalesDef, QuantizationDef

GENERATOR = np.random.default_rng(0)


def whole(*shape):
    return GENERATOR.integers(-4, 5, shape).astype(np.float32)


def long_sum(builder):
    x = np.full((1, 16384), -120, np.int8)
    inputs = [builder.input("x", x.shape, np.int8, Quantization(1)), builder.constant([1])]
    y = builder.builtin("SUM", inputs, builder.tensor([1], np.int8, Quantization(16384)))
    return y, x, [-120]


def transposed_square(builder):
    x = whole(2, 4, 4)
    turned = builder.builtin(
        "TRANSPOSE", [builder.input("x", x.shape), builder.constant([0, 2, 1])]
    )
    y = builder.builtin("BATCH_MATMUL", [turned, turned])
    return y, x, x.swapaxes(1, 2) @ x.swapaxes(1, 2)


def large_stride(builder):
    x, w = whole(1, 20, 20, 3), whole(2, 3, 3, 3)
    inputs = [builder.input("x", x.shape), builder.constant(w), builder.constant([0.0, 0.0])]
    options = {"padding": "SAME", "stride_h": 10, "stride_w": 10}
    y = builder.builtin("CONV_2D", inputs, builder.tensor([1, 2, 2, 2]), options=options)
    windows = x[0].reshape(2, 10, 2, 10, 3)[:, :3, :, :3]
    return y, x, np.einsum("ihjwc,ohwc->ijo", windows, w)[None]


def dense_with_many_scales(builder):
    x, w, scales = whole(2, 8), whole(4, 8), np.float32([1, 2, 4, 8])
    x[:, 0] = 127  # so that the kernel's own step is 1
    weights = builder.constant(w.astype(np.int8), Quantization(scales, np.zeros(4, int), 0))
    inputs = [builder.input("x", x.shape), weights, None]
    y = builder.builtin("FULLY_CONNECTED", inputs, builder.tensor([2, 4]), version=1)
    return y, x, x @ w.T * scales


@pytest.fixture(autouse=True)
def no_cc(monkeypatch):
    monkeypatch.setenv("CC", "/absent/cc")


@pytest.mark.parametrize(
    "case, remedy",
    [
        (long_sum, "IF"),
        (transposed_square, "IF"),
        (large_stride, "IF"),
    ],
)
def test_the_model_itself_holds_the_remedy(tmp_path, case, remedy):
    builder = ModelBuilder()
    y, x, expected = case(builder)
    builder.output(y)
    stock = Stock(str(export(builder.build(), tmp_path / "out", x).model))
    assert remedy in [node["op_name"] for node in stock._get_ops_details()]
    stock.allocate_tensors()
    np.testing.assert_allclose(run(stock, [x])[0], expected, rtol=0.02, atol=1e-6)


def test_block_scales_go_with_a_node_that_is_kept_from_xnnpack(tmp_path):
    if not RUNTIME.profile.has_block_scales:
        pytest.skip("stock lacks blockwise quantisation")
    builder, x = ModelBuilder(), np.ones((1, 64), np.float32)
    weights = builder.constant(np.full(128, 0x11, np.uint8))
    scales = builder.constant(np.float16([[1, 2], [3, 4], [5, 6], [7, 8]]))
    stored = builder._graph.tensors[weights.index]
    stored.shape, stored.type = (4, 64), TYPE_NAMES.index("int4")
    blocks = BlockScalesDef(scales.index, -1, 32)
    stored.quantization = QuantizationDef(details_type=2, details=blocks)
    halves = builder.constant(np.float16([100, 200, 300, 400]))
    bias = builder.builtin("DEQUANTIZE", [halves], builder.tensor([4]))
    inputs = [builder.input("x", x.shape), weights, bias]
    builder.output(builder.builtin("FULLY_CONNECTED", inputs, builder.tensor([1, 4])))
    stock = Stock(str(export(builder.build(), tmp_path / "out", x).model))
    assert "IF" in [node["op_name"] for node in stock._get_ops_details()]
    stock.allocate_tensors()
    np.testing.assert_allclose(run(stock, [x])[0], [[196, 424, 652, 880]], rtol=0.01)


def test_the_library_holds_a_node_that_only_tflite_runtime_gets_wrong(tmp_path):
    builder = ModelBuilder()
    x = builder.input("x", [1, 4, 4, 8])
    builder.output(builder.builtin("PRELU", [x, builder.constant(np.float32([0.25]))]))
    assert [node.op for node in export(builder.build(), tmp_path / "out").nodes] == ["PRelu"]


@pytest.mark.slow
def test_the_library_scales_each_channel_of_a_dense_layer(tmp_path, monkeypatch):
    monkeypatch.delenv("CC")
    builder = ModelBuilder()
    y, x, expected = dense_with_many_scales(builder)
    builder.output(y)
    exported = export(builder.build(), tmp_path / "out", x)
    stock = Stock(
        str(exported.model),
        experimental_delegates=[RUNTIME.module.load_delegate(str(exported.library))],
    )
    stock.allocate_tensors()
    np.testing.assert_allclose(run(stock, [x])[0], expected, rtol=0.02, atol=1e-6)
