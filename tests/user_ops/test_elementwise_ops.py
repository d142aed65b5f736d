"""`@op(elementwise=True)` on float and quantised tensors."""

import numpy as np
import pytest

from support.models import assert_identical
from tflite_ext import ModelBuilder, Notice, OpError, Quantization, Runner, check_op, compare, op

SOURCE, TARGET = Quantization(0.0625, 3), Quantization(0.03125, -5)
INT8 = np.arange(-128, 128, dtype=np.int8)


def all_values(dtype):
    return np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)


def real(stored, quantization=SOURCE):
    return (stored.astype(np.float32) - quantization.zero_point) * np.float32(quantization.scale)


def stored(values, dtype=np.int8, quantization=TARGET):
    steps = (values.astype(np.float32) / np.float32(quantization.scale)).astype(float)
    steps = np.sign(steps) * np.floor(np.abs(steps) + 0.5) + quantization.zero_point
    return np.clip(steps, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def model(x=INT8, dtype=np.int8, source=SOURCE, target=TARGET, operands=None, **keywords):
    builder = ModelBuilder()
    first = builder.input("x", x.shape, x.dtype, source)
    inputs = operands(builder, first) if operands else [first]
    builder.output(builder.custom("F", inputs, builder.tensor(x.shape, dtype, target), **keywords))
    return builder.build()


def run(function, content, x=INT8, **keywords):
    runner = Runner(content, ops=[op("F", elementwise=True)(function)], **keywords)
    (y,) = runner.run(x).values()
    return y, runner.nodes[0].backend


@pytest.mark.parametrize("source", [np.int8, np.uint8, np.int16])
@pytest.mark.parametrize("target", [np.int8, np.uint8, np.int16, np.float32])
def test_every_value_of_every_type(source, target, host_backend):
    def soft_clip(x, *, limit):
        return limit * np.tanh(x / limit)

    x, is_float = all_values(source), target is np.float32
    scale = None if is_float else Quantization(0.02, 100 * (target is np.uint8))
    content = model(x, target, target=scale, options={"limit": 3.0})
    y, backend = run(soft_clip, content, x, backend=host_backend)
    expected = soft_clip(real(x), limit=3.0)
    assert_identical(y, expected if is_float else stored(expected, target, scale))
    assert backend == host_backend


def test_a_table_calls_no_python_and_survives_a_resize(native):
    calls = []
    counted = op("F", elementwise=True)(lambda x: calls.append(x.shape) or -x)
    runner = Runner(model(), ops=[counted], resize=True)
    for x in (INT8, np.tile(INT8, 3), INT8[:5]):
        runner.run(x)
        calls.clear()
        assert_identical(*runner.run(x).values(), stored(-real(x)))
        assert not calls


@pytest.mark.parametrize("order", [1, -1])
def test_a_constant_operand_is_in_the_table(order, native):
    def operands(builder, x):
        return [x, builder.constant(np.int8([7]), Quantization(0.25, 1))][::order]

    y, backend = run(np.subtract, model(operands=operands))
    assert_identical(y, stored(order * (real(INT8) - 1.5)))
    assert backend == "cpu"


def test_other_operands_are_real_numbers_too_but_make_no_table():
    weights = np.linspace(-1, 1, 256, dtype=np.float32)
    for second, factor in (
        (lambda b, x: b.constant(weights), weights),
        (lambda b, x: x, real(INT8)),
    ):
        y, backend = run(np.multiply, model(operands=lambda b, x, f=second: [x, f(b, x)]))
        assert_identical(y, stored(real(INT8) * factor))
        assert backend == "numpy"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_infinity_saturates_and_nan_is_zero_with_a_notice(host_backend):
    with pytest.warns(Notice, match=r"F \(node 0\) gives NaN for some input values"):
        y, _ = run(np.log, model(), backend=host_backend)
    assert set(y[INT8 < 3]) == {TARGET.zero_point}
    assert y[INT8 == 3] == -128
    assert_identical(y[INT8 > 3], stored(np.log(real(INT8[INT8 > 3]))))


@pytest.mark.parametrize(
    "function",
    [lambda x: x - x.mean(), lambda x: x / np.abs(x).max(), np.sort, np.flip, np.cumsum, np.sum],
)
def test_a_function_that_is_not_elementwise_is_refused(function):
    with pytest.raises(OpError, match=r"F \(node 0\): it is not elementwise"):
        run(lambda x: function(x), model())


def test_a_function_that_refuses_some_values_runs_without_a_table():
    def root(x):
        if (x < 0).any():
            raise ValueError("negative")
        return np.sqrt(x)

    x = INT8[INT8 >= 3]
    with pytest.warns(Notice, match="gets no table.*ValueError: negative"):
        y, backend = run(root, model(x), x)
    assert_identical(y, stored(np.sqrt(real(x))))
    assert backend == "numpy"


def test_floats_are_sized_in_prepare():
    x = np.float32([[1, 2]])
    sinh = op("F", elementwise=True)(np.sinh)
    runner = Runner(model(x, np.float32, None, None), ops=[sinh], resize=True)
    for values in (x, np.tile(x, (3, 1))):
        assert_identical(*runner.run(values).values(), np.sinh(values))
    with pytest.raises(OpError, match=r"it is elementwise, so it must be \[1, 2\]"):
        run(lambda x: x[0], model(x, np.float32, None, None), x)


def test_check_op_tests_the_promise_and_the_table(native):
    tanh = op("F", elementwise=True)(np.tanh)
    checks = check_op(tanh, [INT8], quantization=[SOURCE])
    assert checks["kernel"] == checks["elementwise"] == "passed"
    centred = op("F", elementwise=True)(lambda x: x - x.mean())
    with pytest.raises(OpError, match=r"elementwise: .* depends on"):
        check_op(centred, [real(INT8)])


@pytest.mark.parametrize(("builtin", "status"), [("TANH", "match"), ("LOGISTIC", "mismatch")])
def test_the_twin_is_written_in_real_numbers_too(builtin, status):
    tanh = op("F", elementwise=True, lower=lambda node, graph: graph.builtin(builtin, node.inputs))
    assert compare(model(), INT8, ops=[tanh(np.tanh)]).status == status


def test_floats_for_a_quantised_output_point_at_elementwise():
    builder = ModelBuilder()
    x = builder.input("x", INT8.shape, np.int8, SOURCE)
    builder.output(builder.builtin("EXP", [x], builder.tensor(INT8.shape, np.int8, TARGET)), "y")
    with pytest.raises(OpError, match="declare the op with elementwise=True"):
        Runner(builder.build(), ops=[op("EXP")(lambda x: x / 2)]).run(INT8)
