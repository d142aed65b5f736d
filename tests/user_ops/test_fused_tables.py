"""A DEQUANTIZE, an elementwise op and a QUANTIZE as one table."""

import numpy as np
import pytest

import tflite_ext
from support.models import assert_identical, invoke
from tflite_ext import ModelBuilder, Notice, Quantization, Runner, UsageError, compare, op

pytestmark = pytest.mark.usefixtures("native")
X = np.arange(-128, 128, dtype=np.int8)
STEP = Quantization(0.125, 0)


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def halve(x):
    """Every other result is a tie, which XNNPACK and the builtin round differently."""
    return x * np.float32(0.5)


def as_builtins(node, graph):
    return graph.builtin("MUL", [node.inputs[0], graph.constant(0.5)])


def sandwich(builder, x, also=None):
    real = builder.builtin("DEQUANTIZE", [x], builder.tensor(x.shape))
    result = builder.custom("F", [real])
    if also:
        also(builder, real, result)
    return builder.builtin("QUANTIZE", [result], builder.tensor(x.shape, x.dtype, x.quantization))


def model(x=X, scale=STEP, also=None, count=1):
    builder = ModelBuilder()
    y = builder.input("x", x.shape, x.dtype, scale)
    for _ in range(count):
        y = sandwich(builder, y, also)
    builder.output(y, "y")
    return builder.build()


def backends(runner):
    return [node.backend for node in runner.nodes if node.op == "F"]


def assert_as_unfused(content, function, inputs, expected=("cpu",), **keywords):
    fused, plain = (
        Runner(content, ops=[make(function)], resize=True, **keywords)
        for make in (op("F", elementwise=True), op("F", shape=lambda x: x))
    )
    for x in inputs:
        for ours, theirs in zip(fused.run(x).values(), plain.run(x).values(), strict=True):
            assert_identical(ours, theirs)
    assert backends(fused) == list(expected)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kernels", ["default", "optimized", *slow("fast", "reference")])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
@pytest.mark.parametrize("function", [halve, *slow(np.log), lambda x: np.exp(9 * x)])
def test_it_changes_no_bit(kernels, dtype, function):
    x = np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)
    for scale in (STEP, Quantization(0.0407, 0 if dtype is np.int16 else 9)):
        assert_as_unfused(model(x, scale), function, [x[:7], x[5:28], x], kernels=kernels)


def test_several_tables_between_other_nodes_and_through_resizes():
    builder = ModelBuilder()
    x = builder.input("x", X.shape, np.int8, STEP)
    doubled = builder.builtin("ADD", [x, x])
    twice = sandwich(builder, sandwich(builder, doubled))
    builder.output(builder.builtin("ADD", [twice, sandwich(builder, doubled)]), "y")
    content, sizes = builder.build(), [X, np.tile(X, 40), X[:3], X]
    fused = Runner(content, ops=[op("F", elementwise=True)(halve)], resize=True)
    plain = Runner(content, ops=[op("F", shape=lambda x: x)(halve)], resize=True)
    for x in sizes:
        assert_identical(fused.run(x)["y"], plain.run(x)["y"])
    assert backends(fused) == ["cpu"] * 3


def test_in_a_loop():
    builder = ModelBuilder()
    condition, body = builder.subgraph("condition"), builder.subgraph("body")
    count, _ = condition.input("n", [1], np.int32), condition.input("x", X.shape, np.int8, STEP)
    goes_on = condition.tensor([1], bool)
    condition.output(condition.builtin("LESS", [count, condition.constant([2])], goes_on))
    count, x = body.input("n", [1], np.int32), body.input("x", X.shape, np.int8, STEP)
    body.output(body.builtin("ADD", [count, body.constant([1])]))
    body.output(sandwich(body, x))
    inputs = [builder.constant([0]), builder.input("x", X.shape, np.int8, STEP)]
    outputs = [builder.tensor([1], np.int32), builder.tensor(X.shape, np.int8, STEP)]
    options = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
    builder.builtin("WHILE", inputs, outputs, options=options)
    builder.output(outputs[1], "y")
    assert_as_unfused(builder.build(), halve, [X, X[::-1].copy()])


@pytest.mark.parametrize(
    "also",
    [
        lambda builder, real, result: builder.output(real, "real"),
        lambda builder, real, result: builder.output(result, "result"),
        lambda builder, real, result: builder.output(builder.builtin("SIN", [real]), "sine"),
        lambda builder, real, result: builder.output(builder.builtin("SIN", [result]), "sine"),
    ],
)
def test_not_where_a_float_tensor_has_another_reader(also):
    assert_as_unfused(model(also=also), halve, [X], ["numpy"])


@pytest.mark.filterwarnings("ignore:.*preserve_all_tensors")
def test_not_where_all_tensors_are_preserved():
    interpreter = tflite_ext.Interpreter(
        model_content=model(),
        ops=[op("F", elementwise=True)(halve)],
        experimental_preserve_all_tensors=True,
    )
    invoke(interpreter, X)
    assert_identical(interpreter.get_tensor(2), X * np.float32(0.0625))


def test_not_for_a_function_that_is_not_elementwise():
    with pytest.warns(Notice, match="gets no table, since it is not elementwise"):
        assert_as_unfused(model(), lambda x: x - x.mean(), [X], ["numpy"])


def test_extending_again_keeps_the_table():
    fused = op("F", elementwise=True)(halve)
    interpreter = tflite_ext.Interpreter(model_content=model(), ops=[fused])
    first = invoke(interpreter, X)
    assert_identical(invoke(tflite_ext.extend(interpreter, ops=[fused]), X), first)
    with pytest.raises(UsageError, match="already part of a table"):
        tflite_ext.extend(interpreter, ops=[op("F")(np.sin)])


@pytest.mark.parametrize("builtins", ["auto", "all"])
def test_a_comparison_judges_the_function_and_the_table(builtins):
    def verdict(function, lower=as_builtins):
        ops = [op("F", elementwise=True, lower=lower)(function)]
        return compare(model(), X[:77], ops=ops, builtins=builtins, resize=True)

    report = verdict(halve)
    assert (report.status, backends(report)) == ("match", ["cpu"])
    assert verdict(lambda x: x * np.float32(0.51)).status == "mismatch"
    for lower in (as_builtins, None):  # right on the input, and wrong in the table
        report = verdict(lambda x: halve(x) if x.size == 77 else x, lower)
        assert report.status == "mismatch"
        assert "the table of F (node 1)" in report.blame


def test_the_tools_show_it():
    ops = [op("F", elementwise=True, lower=as_builtins)(halve)]
    rows = tflite_ext.inspect(model(), ops=ops)["ops"]
    assert [(row["runs_on"], "in one table" in row["reason"]) for row in rows] == [
        ("tflite_ext", True)
    ] * 3
    figures = tflite_ext.bench(model(), ops=ops, runs=5, warmup=1)
    (row,) = figures["profile"]
    assert (row["op"], row["nodes"], row["backend"]) == ("F", [0, 1, 2], "cpu")
    assert figures["stock"]
    assert tflite_ext.rewrite(model(), "builtin", ops=ops).status == "match"


def test_a_constant_can_be_set_until_it_is_in_a_table():
    builder = ModelBuilder()
    real = builder.builtin(
        "DEQUANTIZE", [builder.input("x", X.shape, "int8", STEP)], builder.tensor(X.shape)
    )
    result = builder.custom("F", [real, factor := builder.constant([1.0])])
    builder.output(builder.builtin("QUANTIZE", [result], builder.tensor(X.shape, "int8", STEP)))
    ops = [op("F", elementwise=True)(lambda x, factor: x * factor)]
    early, late = (tflite_ext.Interpreter(model_content=builder.build(), ops=ops) for _ in "12")
    for value in (0, -1):
        early.set_tensor(factor.index, np.float32([value]))
        assert_identical(invoke(early, X)[1:], X[1:] * np.int8(value))
    assert_identical(invoke(late, X), X)
    with pytest.raises(UsageError, match="gone into a table"):
        late.set_tensor(factor.index, np.float32([2]))
