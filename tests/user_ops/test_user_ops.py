"""Ops that users write, as functions and as classes."""

import ctypes
import gc
import signal
import sys
import traceback

import numpy as np
import pytest

import tflite_ext
from support.availability import needs_posix
from support.models import Case, Stock, assert_identical, chain, invoke, while_model
from tflite_ext import Kernel, MissingOpsError, ModelBuilder, Op, OpError, Quantization, Runner, op

X = np.float32([1, -2, 3, -4])
sinh = op("Sinh")(np.sinh)


def run(model, user_op, x=X):
    return invoke(tflite_ext.Interpreter(model_content=model, ops=[user_op]), x)


def one_node(name, shape, dtype=np.float32, **keywords):
    builder = ModelBuilder()
    x = builder.input("x", [4])
    builder.output(builder.custom(name, [x], builder.tensor(shape, dtype), **keywords), "y")
    return builder.build()


def test_a_function_needs_no_shape_rule_even_after_a_resize():
    interpreter = tflite_ext.Interpreter(model_content=chain("SQUARE", "Sinh", "NEG"), ops=[sinh])
    for x in (X, np.tile(X, (3, 1)), X, X[:1]):
        np.testing.assert_allclose(invoke(interpreter, x), -np.sinh(x * x), rtol=1e-6)


def test_the_decorated_function_can_still_be_called():
    assert_identical(sinh(X), np.sinh(X))


def test_an_output_size_that_depends_on_the_data():
    positives = op("Positives")(lambda x: x[x > 0])
    runner = Runner(one_node("Positives", []), ops=[positives])
    for x in (X, np.abs(X), -np.abs(X), X):
        assert_identical(runner.run(x)["y"], x[x > 0])


def test_options_arrive_as_keywords():
    @op("Affine")
    def affine(x, *, scale, shift=1.0, flip=False, node):
        assert flip is True and node.index == 0 and node.raw_options
        return (x * scale + shift)[::-1]

    model = chain("Affine", options={"scale": 2.0, "flip": -1, "unused": "fine"})
    assert_identical(run(model, affine), (2 * X + 1)[::-1])
    with pytest.raises(OpError, match=r"needs the option 'scale'; the node has \['flip'\]"):
        run(chain("Affine", options={"flip": 1}), affine)


def test_an_option_that_a_positional_parameter_would_miss_is_refused():
    with pytest.raises(OpError, match="make it keyword-only"):
        run(chain("Scale", options={"factor": 3}), op("Scale")(lambda x, factor=1: x * factor))


def test_a_shape_rule_gives_shapes_before_any_run():
    tile = op("Tile", shape=lambda x, *, times: (times, *x))(
        lambda x, *, times: np.tile(x, (times, 1))
    )
    interpreter = tflite_ext.Interpreter(
        model_content=chain("Tile", options={"times": 3}), ops=[tile]
    )
    interpreter.allocate_tensors()
    assert interpreter.get_output_details()[0]["shape"].tolist() == [3, 4]
    assert_identical(invoke(interpreter, X), np.tile(X, (3, 1)))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.astype(np.float64), "returned float64 for output 0, which is float32"),
        (lambda x: x[:1], r"returned shape \[1\] for output 0, but the model declares \[4\]"),
        (lambda x: (x, x), r"returned 2 value\(s\) for 1"),
        (lambda x: None, r"returned 0 value\(s\) for 1"),
        (lambda x, y: x, "do not fit"),
    ],
)
def test_a_wrong_result_is_never_cast_or_broadcast(function, message):
    with pytest.raises(OpError, match=message):
        run(chain("Wrong"), op("Wrong")(function))


def test_several_inputs_and_outputs_with_one_left_out():
    @op("Split")
    def split(x, missing, bias):
        assert missing is None
        return x + bias, np.argsort(x).astype(np.int32)

    builder = ModelBuilder()
    inputs = [builder.input("x", [4]), None, builder.constant(10.0)]
    for y in builder.custom("Split", inputs, [builder.tensor([4]), builder.tensor([4], np.int32)]):
        builder.output(y)
    total, order = Runner(builder.build(), ops=[split]).run(X).values()
    assert (total.tolist(), order.tolist()) == ([11, 8, 13, 6], [3, 1, 0, 2])


class Accumulate(Op):
    name = "Accumulate"

    def prepare(self, node):
        self.total = np.zeros(node.inputs[0].shape, np.float32)
        node.outputs[0].resize(node.inputs[0].shape)

    def eval(self, node):
        self.total += node.inputs[0].data
        node.outputs[0].data[...] = self.total


@pytest.mark.parametrize("source", [Accumulate, Accumulate()])
def test_each_node_has_its_own_state(source):
    runner = Runner(chain("Accumulate", "Accumulate"), ops=[source])
    assert [runner.run(X)["y"][0] for _ in range(3)] == [1, 3, 6]


def test_quantisation_and_constants_are_there_in_prepare():
    class Scale(Op):
        name = "PRelu"

        def prepare(self, node):
            x, factor = node.inputs
            with pytest.raises(OpError, match="only in Eval"):
                x.data.sum()
            assert x.quantization == Quantization(0.5, 3)
            return factor.quantization.dequantize(factor.data)

        def eval(self, node):
            (x, _), (y,) = node.inputs, node.outputs
            real = x.quantization.dequantize(x.data) * node.plan
            y.data[...] = y.quantization.quantize(real, y.dtype)

    case = Case(
        "PRelu", np.int8([5, 7]), np.int8([1, 1]), {}, (0.5, 3), ([2, 3], [0, 0], 0), (1, 0)
    )
    assert case.run(ops=[Scale]).tolist() == [2, 6]


@pytest.mark.parametrize("from_path", [False, True])
def test_versions(tmp_path, from_path):
    ops = [
        op("V", versions=[1])(lambda x: x),
        op("V", versions=[2, 3])(lambda x, *, node: x * node.version),
    ]

    def opened(version):
        path = tmp_path / f"{version}.tflite"
        path.write_bytes(one_node("V", [4], version=version))
        stock = Stock(str(path)) if from_path else Stock(model_content=path.read_bytes())
        return tflite_ext.extend(stock, ops=ops)

    assert_identical(invoke(opened(1), X), X)
    assert_identical(invoke(opened(3), X), 3 * X)
    with pytest.raises(MissingOpsError, match="it is version 4, and the op implements only"):
        invoke(opened(4), X)


@pytest.mark.parametrize("name", ["Abs", "ABS"])
def test_a_users_op_replaces_the_shipped_one_and_its_builtin(name):
    assert_identical(run(chain(name), op("Abs")(lambda x: x + 1)), X + 1)


def test_a_subclass_that_changes_eval_loses_the_native_kernel():
    class Zero(tflite_ext.ops.Abs):
        def eval(self, node):
            node.outputs[0].data[...] = 0

    assert not run(chain("Abs"), Zero).any()


@pytest.mark.parametrize("step", ["prepare", "eval"])
def test_an_exception_keeps_its_traceback_and_gains_the_node(step):
    def broken_step(self, node):
        raise ZeroDivisionError("oops")

    broken = type("Broken", (Accumulate,), {"name": "Broken", step: broken_step})
    with pytest.raises(
        OpError, match=r"Broken \(node 2\): ZeroDivisionError in \w+: oops"
    ) as caught:
        run(chain("SQUARE", "ABS", "Broken"), broken)
    assert "broken_step" in "".join(traceback.format_exception(caught.value))
    assert isinstance(caught.value, tflite_ext.RunError) == (step == "eval")


def test_the_interpreter_works_after_an_exception():
    @op("Picky")
    def picky(x):
        assert x[0] > 0
        return x

    runner = Runner(chain("Picky"), ops=[picky])
    with pytest.raises(OpError) as kept:
        runner.run(-X)
    assert_identical(runner.run(X)["y"], X)
    assert isinstance(kept.value.__cause__, AssertionError)


@needs_posix
def test_ctrl_c_ends_an_endless_loop():
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    interpreter = tflite_ext.Interpreter(model_content=while_model(None), backend="numpy")
    try:
        for delay in np.linspace(0.02, 0.04, 20):  # it must be caught wherever it lands
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delay)
                invoke(interpreter, X)
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_sys_exit_in_an_op_exits():
    with pytest.raises(SystemExit):
        run(chain("Quit"), op("Quit")(lambda x: sys.exit(4)))


def test_inputs_are_read_only():
    @op("InPlace")
    def in_place(x):
        x += 1
        return x

    with pytest.raises(OpError, match="read-only"):
        run(chain("InPlace"), in_place)


def test_views_are_of_the_interpreters_own_memory():
    addresses = []
    spy = op("Spy")(lambda x: addresses.append(x.ctypes.data) or x)
    interpreter = tflite_ext.Interpreter(model_content=chain("Spy"), ops=[spy])
    invoke(interpreter, X)
    assert addresses == [interpreter.tensor(0)().ctypes.data]


def test_a_kept_view_is_refused_and_stays_readable():
    kept = []
    hoard = op("Hoard")(lambda x: kept.append(x[1:]) or x)
    interpreter = tflite_ext.Interpreter(model_content=chain("Hoard"), ops=[hoard])
    with pytest.raises(OpError, match="kept a view of 'x' past Eval"):
        invoke(interpreter, X)
    with pytest.raises(tflite_ext.RunError, match="still holds a view"):
        interpreter.resize_tensor_input(0, [10**6])
    del interpreter
    gc.collect()
    assert_identical(kept[0], X[1:])


def test_a_kept_node_has_no_data_and_cannot_resize():
    kept = []
    run(chain("Hoard"), op("Hoard")(lambda x, *, node: kept.append(node) or x))
    gc.collect()
    assert kept[0].inputs[0].shape == (4,)
    with pytest.raises(OpError, match="only in Eval"):
        kept[0].inputs[0].data.sum()
    with pytest.raises(OpError, match="only outputs can be resized"):
        kept[0].outputs[0].resize([1])


def test_a_numba_kernel():
    numba = pytest.importorskip("numba")
    pointers = numba.types.CPointer(numba.types.voidptr)

    @numba.cfunc(numba.int32(pointers, pointers, numba.types.CPointer(numba.int64)))
    def cube(inputs, outputs, counts):
        x = numba.carray(inputs[0], counts[0], np.float32)
        numba.carray(outputs[0], counts[1], np.float32)[:] = x * x * x
        return 7 if x[0] == 0 else 0

    class Cube(Op):
        name = "Cube"

        def prepare(self, node):
            node.outputs[0].resize(node.inputs[0].shape)
            return cube

    runner = Runner(chain("Cube", shape=[-1]), ops=[Cube])
    assert_identical(runner.run(X)["y"], X**3)
    assert runner.nodes[0].backend == "cpu"
    with pytest.raises(tflite_ext.RunError, match=r"Cube \(node 0\): its kernel returned 7"):
        runner.run(0 * X)


@pytest.mark.parametrize("install", ["native", "no_compiler"])
def test_a_ctypes_kernel_with_params(request, install):
    request.getfixturevalue(install)
    floats = ctypes.POINTER(ctypes.c_float)

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(floats), ctypes.POINTER(floats), floats)
    def shift(inputs, outputs, params):
        for i in range(4):
            outputs[0][i] = inputs[0][i] + params[0]
        return 0

    class Shift(Op):
        name = "Shift"

        def prepare(self, node):
            return Kernel(shift, np.float32([node.options["by"]]))

    assert_identical(run(chain("Shift", options={"by": 5}), Shift), X + 5)


def test_a_mistyped_option_name_is_pointed_out():
    with pytest.warns(tflite_ext.Notice, match="'facter' keeps its default; the node has 'factor'"):
        run(chain("Scale", options={"factor": 3}), op("Scale")(lambda x, *, facter=1: x * facter))
