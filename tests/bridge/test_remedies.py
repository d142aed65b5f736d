"""Applying the remedies for stock's faults: at every entry point, and only where one is needed."""

import numpy as np
import pytest

import tflite_ext
from support.control_flow import loop
from support.fault_examples import example
from support.models import Stock, assert_identical, invoke
from tflite_ext import ModelBuilder, OpError, OpResolver, Quantization, Runner
from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.bridge.settings import Settings
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import load_model

BYTES = Quantization(0.02, -128)


def long_mean():
    """XNNPACK holds both nodes, so the MEAN's input is inside its part."""
    builder = ModelBuilder()
    x = builder.input("x", [1, -1], np.int8, BYTES)
    x = builder.builtin("MAXIMUM", [x, x], version=2)
    y = builder.tensor([1], np.int8, BYTES)
    builder.output(builder.builtin("SUM", [x, builder.constant([1])], y))
    y = builder.tensor([1], np.int8, BYTES)
    builder.output(builder.builtin("MEAN", [x, builder.constant([1])], y))
    return builder.build()


def made_inside_a_block(model):
    with tflite_ext.extending():
        return Stock(model_content=model)


def allocated_first(model):
    stock = Stock(model_content=model)
    stock.allocate_tensors()
    return tflite_ext.extend(stock)


@pytest.mark.parametrize(
    "make",
    [
        lambda model: tflite_ext.Interpreter(model_content=model),
        lambda model: Stock(model_content=model, experimental_delegates=[tflite_ext.delegate()]),
        made_inside_a_block,
        allocated_first,
    ],
)
def test_a_fault_that_only_a_resize_brings_is_remedied(make):
    interpreter = make(long_mean())
    for length in (8, 16384, 8):
        invoke(interpreter, np.full((1, length), -120, np.int8))
        assert interpreter.get_tensor(interpreter.get_output_details()[1]["index"]) == [-120]


def test_a_stock_interpreter_is_not_left_to_crash():
    with pytest.raises(tflite_ext.ModelError, match=r"would crash .*: ADD \(node 0\)"):
        tflite_ext.extend(Stock(model_content=example("tiny scale of a sum").model))


def frames(is_sized_in_eval):
    builder = ModelBuilder()
    x, size = builder.input("x", [1, 1, -1, 1]), builder.input("size", [4], np.int32)
    if is_sized_in_eval:
        x = builder.builtin("SLICE", [x, builder.constant([0] * 4), size])
    weights = [builder.constant(np.ones(shape, np.float32)) for shape in ([4, 1, 40, 1], [4])]
    options, y = {"padding": "VALID", "stride_w": 16}, builder.tensor([1, 1, -1, 4])
    builder.output(builder.builtin("CONV_2D", [x, *weights], y, options=options), "y")
    return builder.build()


@pytest.mark.parametrize("is_sized_in_eval", [False, True])
@pytest.mark.parametrize("kernels", ["default", "optimized"])
def test_a_refusal_names_the_node_and_leaves_the_runner_usable(is_sized_in_eval, kernels):
    runner = Runner(frames(is_sized_in_eval), kernels=kernels)

    def run(length):
        return runner.run([np.ones((1, 1, length, 1), np.float32), np.int32([1, 1, length, 1])])

    for length in (39, 1, 30):
        with pytest.raises(OpError, match=rf"CONV_2D \(node {int(is_sized_in_eval)}\)"):
            run(length)
        assert_identical(run(72)["y"], np.full((1, 1, 3, 4), 41, np.float32))


def test_a_node_in_a_loop_is_refused_too():
    def step(body, _, x, total):
        weights = [body.constant(np.ones(shape, np.float32)) for shape in ([1, 1, 4, 1], [1])]
        y = body.builtin("CONV_2D", [x, *weights], options={"padding": "VALID"})
        y = body.builtin("SUM", [y, body.constant([1, 2, 3])], body.tensor([1]))
        return body.builtin("ABS", [x]), body.builtin("ADD", [total, y])

    builder = ModelBuilder()
    carried = [builder.input("x", [1, 1, -1, 1]), builder.constant([0.0])]
    builder.output(loop(builder, carried, 2, step)[1], "y")
    runner = Runner(builder.build())
    for _ in range(2):
        assert runner.run(np.ones((1, 1, 6, 1), np.float32))["y"] == [30]
        with pytest.raises(OpError, match="has a VALID window of width 4"):
            runner.run(np.ones((1, 1, 3, 1), np.float32))


def test_a_refused_request_changes_no_placement():
    builder = ModelBuilder()
    x, window = builder.input("x", [1, 8, 8, 2]), {"filter_width": 2, "filter_height": 2}
    for _ in range(2):
        x = builder.builtin("AVERAGE_POOL_2D", [x], options={"padding": "VALID", **window})
    builder.output(x)
    runner = Runner(builder.build(), resize=True)
    with pytest.raises(OpError, match=r"AveragePool \(node 0\): the window height is 2"):
        runner.run(np.ones((1, 1, 1, 2), np.float32))
    runner.run(np.ones((1, 8, 8, 2), np.float32))
    assert runner.nodes == []


@pytest.mark.parametrize("builtins", ["auto", "none"])
def test_a_node_can_be_kept_from_xnnpack(builtins):
    builder = ModelBuilder()
    x = builder.input("x", [4])
    for name in ("ADD", "MUL", "SUB"):
        x = builder.builtin(name, [x, builder.constant(3.0)])
    builder.output(x)
    settings = Settings.of(builtins=builtins)._replace(kept_from_xnnpack=frozenset({(0, 1)}))
    session = Session(Entry.of(load_model(builder.build())), Setup(settings))
    assert session.run([np.float32([0, 1, 2, 3])])[0].tolist() == [6, 9, 12, 15]
    assert [p.delegate for p in session.placements.values()] == ["XNNPACK", None, "XNNPACK"]


def test_inspect_shows_a_remedy_unless_the_table_is_off(monkeypatch):
    builder = ModelBuilder()
    x = builder.input("x", [4], np.int8, BYTES)
    builder.output(builder.builtin("NEG", [x]))

    def shown():
        (node,) = tflite_ext.inspect(builder.build(), backend="numpy", nodes=True)["nodes"]
        return node["runs_on"], node["fault"]

    assert shown() == ("tflite_ext", "quantised neg")
    monkeypatch.setenv("TFLITE_EXT_STOCK_FAULTS", "off")
    assert shown() == ("stock", None)


def product_of_selected_rows():
    builder = ModelBuilder()
    x, b = builder.input("x", [4, 3, 4]), builder.input("b", [1, 3, 5])
    keep = builder.input("keep", [4], np.bool_)
    rows = builder.builtin("WHERE", [keep], builder.tensor([-1, 1], np.int64))
    x = builder.builtin("GATHER_ND", [x, rows], builder.tensor([-1, 3, 4]))
    y = builder.tensor([-1, 4, 5])
    builder.output(builder.builtin("BATCH_MATMUL", [x, b], y, options={"adj_x": True}), "y")
    return builder.build()


def test_a_fault_that_needs_a_batch_is_remedied_where_the_batch_comes_late():
    runner = Runner(product_of_selected_rows(), kernels="optimized")
    x = np.arange(48, dtype=np.float32).reshape(4, 3, 4)
    for keep in np.bool_([[0, 1, 0, 0], [1, 1, 0, 1]]):
        b = np.arange(15, dtype=np.float32).reshape(1, 3, 5)
        assert_identical(runner.run([x, b, keep])["y"], x[keep].swapaxes(1, 2) @ b)


def test_a_wrong_answer_that_no_kernel_of_ours_can_mend_is_refused():
    builder = ModelBuilder()
    x, y = builder.input("x", [1, 2, 2, 1], np.int8, BYTES), Quantization(0.5, 0)
    y, window = builder.tensor([1, 1, 1, 1], np.int8, y), {"filter_width": 2, "filter_height": 2}
    builder.output(builder.builtin("MAX_POOL_2D", [x], y, options={"padding": "VALID", **window}))
    with pytest.raises(OpError, match=r"quantisation differs, .* lacks the shipped ops$"):
        Runner(builder.build(), resolver=OpResolver()).run(np.ones((1, 2, 2, 1), np.int8))
