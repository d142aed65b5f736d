"""Allocating and resizing: the right shapes, XNNPACK kept, and a node named when it fails."""

import numpy as np
import pytest

import tflite_ext
from support.control_flow import loop
from support.models import RUNTIME, Stock, assert_identical, invoke, ran
from tflite_ext import ModelBuilder, OpError, Quantization, Runner

WINDOW = {"filter_width": 2, "filter_height": 2, "stride_w": 2, "stride_h": 2, "padding": "VALID"}
KERNEL_SETS = ["default", "fast", "optimized", "reference"]


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape) % 7 - 3


def has_xnnpack(interpreter):
    return any(node["op_name"] == "DELEGATE" for node in interpreter._get_ops_details())


def plain_stock(model):
    return Stock(model_content=model, experimental_op_resolver_type=RUNTIME.kernel_set("optimized"))


def doubled(builder, x, through):
    x = builder.custom(through, [x]) if through else x
    return builder.builtin("ADD", [x, x])


def branching(builder, choice, x, through):
    """2x if chosen, or else x * x."""
    then, otherwise = builder.subgraph(), builder.subgraph()
    then.output(doubled(then, then.input("x", [-1, 4]), through))
    other = otherwise.input("x", [-1, 4])
    otherwise.output(otherwise.builtin("MUL", [other, other]))
    options = {"then_subgraph_index": then.index, "else_subgraph_index": otherwise.index}
    return builder.builtin("IF", [choice, x], builder.tensor([-1, 4]), options=options)


def looping(builder, choice, x, through, step=None):
    """Two steps, which double x unless another is given."""

    def write_body(body, _, choice, x):
        y = step(body, choice, x, through) if step else doubled(body, x, through)
        return body.builtin("LOGICAL_OR", [choice, choice]), y

    return loop(builder, [choice, x], 2, write_body)[1]


def nested(builder, choice, x, through):
    return looping(builder, choice, x, through, branching)


@pytest.mark.parametrize("kernels", ["default", "fast"])
@pytest.mark.parametrize("through", [None, "Abs"])
@pytest.mark.parametrize("flow", [branching, looping, nested])
def test_resizing_a_model_with_control_flow(flow, through, kernels):
    builder = ModelBuilder()
    choice, x = builder.input("choice", [1], bool), builder.input("x", [-1, 4])
    builder.output(
        doubled(builder, flow(builder, choice, doubled(builder, x, None), through), None)
    )
    interpreter = tflite_ext.Interpreter(model_content=builder.build(), kernels=kernels)
    for rows in (2, 5, 900, 1, 50000, 3):
        for chosen in (True, False):
            x = ramp(rows, 4)
            y = 2 * x
            for _ in range(1 if flow is branching else 2):
                y = 2 * (np.abs(y) if through else y) if chosen or flow is looping else y * y
            assert_identical(invoke(interpreter, np.array([chosen]), x), 2 * y)
        assert has_xnnpack(interpreter)


def convolved_and_pooled(pool):
    builder = ModelBuilder()
    y = builder.input("x", [1, -1, -1, 3])
    for _ in range(2):
        weights = [builder.constant(ramp(3, 3, 3, 3)), builder.constant(ramp(3))]
        y = builder.builtin("CONV_2D", [y, *weights], options={"padding": "SAME"})
        y = builder.builtin(pool, [y], options=WINDOW)
    builder.output(y, "y")
    return builder.build()


@pytest.mark.parametrize("builtins", ["auto", "all"])
@pytest.mark.parametrize("kernels", KERNEL_SETS)
@pytest.mark.parametrize("pool", ["MAX_POOL_2D", "AVERAGE_POOL_2D"])
def test_a_window_that_does_not_fit_yet_is_refused_only_in_a_run(pool, kernels, builtins):
    model = convolved_and_pooled(pool)
    interpreter = tflite_ext.Interpreter(model_content=model, kernels=kernels, builtins=builtins)
    interpreter.allocate_tensors()
    with pytest.raises(OpError, match=r"Pool \(node 1\): the window height is 2 but the input"):
        interpreter.invoke()
    for _ in range(2):
        x = ramp(1, 8, 12, 3)
        assert_identical(invoke(interpreter, x), invoke(plain_stock(model), x))
        with pytest.raises(OpError, match=r"\(node 3\): the window width is 2 but the input width"):
            invoke(interpreter, ramp(1, 8, 3, 3))


@pytest.mark.parametrize("kernels", KERNEL_SETS)
def test_a_resize_that_fails_names_its_node_and_can_be_undone(kernels):
    builder = ModelBuilder()
    x = builder.input("x", [-1])
    builder.output(builder.builtin("ADD", [doubled(builder, x, None), builder.constant(ramp(4))]))
    interpreter = tflite_ext.Interpreter(model_content=builder.build(), kernels=kernels)
    for size in (3, 5):
        assert_identical(invoke(interpreter, ramp(4)), 3 * ramp(4))
        assert has_xnnpack(interpreter) == (kernels in ("default", "fast"))
        with pytest.raises(RuntimeError, match=r"Node number 1 \(ADD\) failed") as failure:
            invoke(interpreter, ramp(size))
        assert str(failure.value).count("failed to prepare") == 1


def test_a_node_that_only_xnnpack_cannot_prepare_is_named(monkeypatch):
    """XNNPACK takes the middle node, and only then finds that its scales are too far apart."""
    monkeypatch.setenv("TFLITE_EXT_STOCK_FAULTS", "off")  # as for a fault that nobody has found
    builder = ModelBuilder()
    x = builder.input("x", [1, 4], np.int8, Quantization(1.0))
    for scale in (1.0, 1e-3, 1e-3):
        weights = builder.constant(np.eye(4, dtype=np.int8), Quantization(1.0))
        y = builder.tensor([1, 4], np.int8, Quantization(scale))
        x = builder.builtin("FULLY_CONNECTED", [x, weights, None], y, version=6)
    builder.output(x, "y")
    model, x = builder.build(), np.int8([[0, 1, -1, 0]])
    try:
        expected = invoke(Stock(model_content=model), x)
    except RuntimeError:
        with pytest.raises(tflite_ext.Error, match=r"XNNPACK .* FULLY_CONNECTED \(node 1\)"):
            Runner(model).run(x)
    else:  # this runtime does without XNNPACK by itself
        assert_identical(Runner(model).run(x)["y"], expected)


def test_prepare_runs_once_for_each_change_of_shape():
    shapes = []

    class Counted(tflite_ext.ops.Abs):
        def prepare(self, node):
            shapes.append(node.inputs[0].shape)
            return super().prepare(node)

    builder = ModelBuilder()
    choice, x = builder.input("choice", [1], bool), builder.input("x", [-1, 4])
    builder.output(looping(builder, choice, x, "Abs"))
    interpreter = tflite_ext.Interpreter(model_content=builder.build(), ops=[Counted])
    for rows in (3, 3, 3):
        assert_identical(invoke(interpreter, np.array([True]), -ramp(rows, 4)), 4 * abs(ramp(3, 4)))
    assert shapes == [(3, 4)]
    assert [name for name, _ in ran(interpreter)] == ["Abs"]


def test_shapes_that_come_back_give_what_they_gave(corpus, native):
    """There are more sizes than a node remembers."""
    path = corpus / "models" / "mtcnn_pnet_int8.tflite"
    ours, theirs = tflite_ext.Interpreter(path), Stock(str(path))
    generator = np.random.default_rng(0)
    for side in [*range(12, 32), 31, 20, 12, 31, 13]:
        x = generator.integers(-128, 128, (1, side, 40 - side // 2, 3), np.int8)
        assert_identical(invoke(ours, x), invoke(theirs, x))


def test_xnnpack_outlives_a_first_allocation_that_fails():
    builder = ModelBuilder()
    builder.output(builder.builtin("ADD", [builder.input(name, [-1]) for name in "xy"]))
    interpreter = tflite_ext.Interpreter(model_content=builder.build())
    with pytest.raises(RuntimeError, match=r"Node number 0 \(ADD\) failed"):
        invoke(interpreter, ramp(3), ramp(4))
    assert_identical(invoke(interpreter, ramp(4), ramp(4)), 2 * ramp(4))
    assert has_xnnpack(interpreter)


@pytest.mark.parametrize("is_sized_in_eval", [False, True])
def test_a_window_that_no_longer_fits_is_refused_behind_other_nodes(is_sized_in_eval):
    builder = ModelBuilder()
    x, size = builder.input("x", [1, 8, 8, 2]), builder.input("size", [4], np.int32)
    if is_sized_in_eval:
        x = builder.builtin(
            "SLICE", [x, builder.constant([0] * 4), size], builder.tensor([1, -1, -1, 2])
        )
    builder.output(builder.builtin("MAX_POOL_2D", [doubled(builder, x, None)], options=WINDOW), "y")
    runner = Runner(builder.build(), resize=True)

    def pooled(side):
        return runner.run([ramp(1, side, side, 2), np.int32([1, side, side, 2])])["y"]

    assert pooled(8).shape == (1, 4, 4, 2)
    with pytest.raises(OpError, match="the window height is 2 but the input height is 1"):
        pooled(1)
    assert pooled(4).shape == (1, 2, 2, 2)
