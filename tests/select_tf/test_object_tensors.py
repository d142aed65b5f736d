"""Text, variant and resource tensors, as users' ops see them in a real interpreter."""

import weakref

import numpy as np
import pytest

import tflite_ext
from support.control_flow import branch, loop
from support.models import invoke
from tflite_ext import ModelBuilder, Op, OpError, Runner, op
from tflite_ext.bridge.stock.runtime import find_runtime
from tflite_ext.core.errors import EvalError

AWKWARD = [b"", b"a\0", b"\0", b"\0b\0c", "é".encode(), b"\xff\xfe", b"x" * 1000]


def interpreter_by(route, model, ops):
    stock = find_runtime().module.Interpreter
    if route == "Interpreter":
        return tflite_ext.Interpreter(model_content=model, ops=ops)
    if route == "delegate":
        return stock(model_content=model, experimental_delegates=[tflite_ext.delegate(ops=ops)])
    return tflite_ext.extend(stock(model_content=model), ops=ops)


routes = pytest.mark.parametrize("route", ["Interpreter", "delegate", "extend"])


def text_model(*names, shape=(-1,)):
    builder = ModelBuilder()
    x = builder.input("x", shape, "string")
    for name in names:
        x = builder.custom(name, [x])
    builder.output(x, "y")
    return builder.build()


@op("Mirror")
def mirror(x):
    assert x.dtype == object and all(type(item) is bytes for item in x.flat)
    return np.frompyfunc(lambda item: item[::-1], 1, 1)(x)


@op("Wrap")
def wrap(x):
    return [x.copy()]


@op("Grow")
def grow(history):
    return [*history, history[-1] * 2]


@op("Unwrap")
def unwrap(history):
    return np.stack(history)


def object_model(kind, middle=lambda builder, handle: handle):
    builder = ModelBuilder()
    handle = builder.custom("Wrap", [builder.input("x", [2])], builder.tensor([], kind))
    handle = middle(builder, handle)
    builder.output(builder.custom("Unwrap", [handle], builder.tensor([-1, 2])), "y")
    return builder.build()


@routes
def test_text_keeps_its_nul_bytes_and_empty_strings(route):
    interpreter = interpreter_by(route, text_model("Mirror"), [mirror])
    for strings in (AWKWARD, AWKWARD[:2], AWKWARD[2:4]):
        result = invoke(interpreter, np.array(strings, object))
        assert result.tolist() == [item[::-1] for item in strings]


@pytest.mark.parametrize("text", [*AWKWARD, [], [[b"\0a"], [b""]]], ids=lambda text: repr(text)[:9])
def test_a_runner_loses_nothing_of_text(text):
    x = np.array(text, object)
    result = Runner(text_model("Mirror", "Mirror", shape=[-1] * x.ndim), ops=[mirror]).run([x])["y"]
    assert result.shape == x.shape and result.tolist() == text


def test_a_function_may_return_a_list_of_str():
    words = op("Words")(lambda x: x[0].decode().split())
    runner = Runner(text_model("Words", "Mirror"), ops=[words, mirror])
    assert runner.run({"x": ["ab cd"]})["y"].tolist() == [b"ba", b"dc"]
    assert runner.run({"x": [" "]})["y"].shape == (0,)


def test_a_class_reads_constant_text_in_prepare_and_writes_into_data():
    class Suffix(Op):
        name = "Suffix"

        def prepare(self, node):
            node.outputs[0].resize(node.inputs[0].shape)
            return node.inputs[1].data.item()

        def eval(self, node):
            assert not node.inputs[0].data.flags.writeable
            node.outputs[0].data[...] = [item + node.plan for item in node.inputs[0].data]

    builder = ModelBuilder()
    builder.output(builder.custom("Suffix", [builder.input("x", [2], str), builder.constant("!")]))
    (result,) = Runner(builder.build(), ops=[Suffix]).run({"x": ["a", ""]}).values()
    assert result.tolist() == [b"a!", b"!"]


def test_what_is_not_text_is_refused():
    class Lazy(Op):
        name = "A"

        def eval(self, node):
            node.outputs[0].data[0] = b"only one"

    for source, problem in ((Lazy, "left unwritten"), (op("A")(lambda x: [1, 2]), "not int")):
        with pytest.raises(EvalError, match=problem):
            Runner(text_model("A", shape=[2]), ops=[source]).run({"x": ["a", "b"]})


def test_text_obeys_the_size_limit(monkeypatch):
    monkeypatch.setenv("TFLITE_EXT_MAX_TENSOR_BYTES", "1000")
    with pytest.raises(EvalError, match="the limit is 1,000"):
        Runner(text_model("A"), ops=[op("A")(lambda x: x * 1000)]).run({"x": ["a"]})


@routes
def test_text_grows_inside_loops_and_branches(route):
    double = op("Double")(lambda x: [*x, *(item + b"\0" for item in x)])
    main = ModelBuilder()
    choice, x = main.input("choice", [1], bool), main.input("x", [-1], "string")
    (x,) = loop(main, [x], 2, lambda body, _, text: [body.custom("Double", [text])])
    main.output(branch(main, choice, x, "Mirror", None))
    interpreter = interpreter_by(route, main.build(), [double, mirror])
    for is_chosen in (True, False, True):
        result = invoke(interpreter, np.array([is_chosen]), np.array([b"a"], object)).tolist()
        grown = [b"a", b"a\0", b"a\0", b"a\0\0"]
        assert result == ([item[::-1] for item in grown] if is_chosen else grown)


@routes
@pytest.mark.parametrize("kind", ["variant", "resource"])
def test_objects_pass_through_loops_and_branches(route, kind):
    def middle(main, handle):
        def body(builder, step, handle):
            is_late = builder.tensor([], bool)
            builder.builtin("GREATER", [step, builder.constant(1)], is_late)
            return [branch(builder, is_late, handle, "Grow", None)]

        return loop(main, [handle], 5, body)[0]

    interpreter = interpreter_by(route, object_model(kind, middle), [wrap, grow, unwrap])
    for x in np.float32([[1, 3], [2, -1]]):
        np.testing.assert_array_equal(invoke(interpreter, x), np.outer([1, 2, 4, 8], x))


@pytest.mark.parametrize("value", [None, (), (1, 2), [], np.ones(3), {"a": 1}, "text"], ids=repr)
def test_any_object_arrives_as_itself(value):
    ops = [op("Wrap")(lambda x: value), op("Unwrap")(lambda v: np.float32([[v is value] * 2]))]
    assert Runner(object_model("variant"), ops=ops).run(np.ones(2, "f4"))["y"].all()


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("kind", ["variant", "resource"])
def test_objects_are_freed_when_the_call_ends(kind, fails):
    made = []

    @op("Wrap")
    def remember(x):
        made.append(weakref.ref(value := x.copy()))
        return value

    @op("Unwrap")
    def use(value):
        assert value is made[0]()
        if fails:
            raise ValueError("as asked")
        return value[None].copy()

    runner = Runner(object_model(kind), ops=[remember, use])
    if fails:
        with pytest.raises(EvalError, match="as asked"):
            runner.run(np.ones(2, "f4"))
    else:
        runner.run(np.ones(2, "f4"))
    assert made[0]() is None


def test_stocks_variables_work_beside_ours_and_pass_through_an_op():
    def count_runs(main, handle):
        start = main.subgraph()
        variable = start.builtin("VAR_HANDLE", [], start.tensor([], "resource"), options=NAMED)
        start.builtin("ASSIGN_VARIABLE", [variable, start.constant([0.0])], [])
        main.builtin("CALL_ONCE", [], [], options={"init_subgraph_index": start.index})
        variable = main.builtin("VAR_HANDLE", [], main.tensor([], "resource"), options=NAMED)
        variable = main.custom("Pass", [variable])
        runs = main.builtin("READ_VARIABLE", [variable], main.tensor([1]))
        runs = main.builtin("ADD", [runs, main.constant([1.0])])
        main.builtin("ASSIGN_VARIABLE", [variable, runs], [])
        main.output(runs, "runs")
        return main.custom("Grow", [handle])

    ops = [wrap, grow, unwrap, op("Pass")(lambda resource: resource)]
    runner = Runner(object_model("resource", count_runs), ops=ops)
    for runs in (1, 2, 3):
        outputs = runner.run(np.ones(2, "f4"))
        assert outputs["runs"] == runs and outputs["y"].tolist() == [[1, 1], [2, 2]]


NAMED = {"container": "", "shared_name": "runs"}


def test_a_variant_that_nothing_wrote_is_an_error():
    builder = ModelBuilder()
    builder.output(
        builder.custom("Unwrap", [builder.input("x", [], "variant")], builder.tensor([]))
    )
    interpreter = tflite_ext.Interpreter(model_content=builder.build(), ops=[unwrap])
    interpreter.allocate_tensors()
    with pytest.raises(EvalError, match="carries no object"):
        interpreter.invoke()


def test_a_native_kernel_is_not_given_text():
    class Native(Op):
        name = "A"

        def prepare(self, node):
            return tflite_ext.Kernel(1)

    with pytest.raises(OpError, match="string"):
        Runner(text_model("A", shape=[1]), ops=[Native])
