"""The three ways into a stock interpreter, and what stock can do that must keep working."""

import gc
import sys

import numpy as np
import pytest

import tflite_ext
from support.models import (
    RUNTIME,
    Case,
    Stock,
    assert_identical,
    chain,
    if_model,
    invoke,
    ran,
    while_model,
)
from tflite_ext import MissingOpsError, ModelBuilder, OpError, OpResolver, Runner, UsageError
from tflite_ext.ops import Abs

X = np.float32([1, -2, 3, -4])


def drop_in(model, **keywords):
    return tflite_ext.Interpreter(model_content=model, **keywords)


def delegated(model, **keywords):
    return Stock(model_content=model, experimental_delegates=[tflite_ext.delegate(**keywords)])


def extended(model, **keywords):
    return tflite_ext.extend(Stock(model_content=model), **keywords)


def extended_late(model, **keywords):
    interpreter = Stock(model_content=model)
    try:
        interpreter.allocate_tensors()
    except RuntimeError as error:
        assert "custom op" in str(error)
    return tflite_ext.extend(interpreter, **keywords)


@pytest.fixture(params=[drop_in, delegated, extended, extended_late])
def way_in(request):
    return request.param


def test_custom_nodes_run_between_stock_ones(way_in, host_backend):
    interpreter = way_in(chain("SQUARE", "Neg", "FLOOR", "Abs"), backend=host_backend)
    assert_identical(invoke(interpreter, X), X * X)
    assert ran(interpreter) == [("Neg", host_backend), ("Abs", host_backend)]


@pytest.mark.parametrize(("builtins", "count"), [("all", 2), ("auto", 0), ("none", 0)])
def test_builtins_decides_who_runs_a_builtin(way_in, builtins, count):
    interpreter = way_in(chain("ABS", "SQUARE", "NEG"), builtins=builtins)
    assert_identical(invoke(interpreter, X), -X * X)
    assert len(ran(interpreter)) == count


def test_auto_takes_int8_prelu(way_in, native):
    case = Case("PRelu", np.int8([-4, 4]), np.int8([1]), {}, (1, 0), (0.5, 0), (1, 0))
    interpreter = way_in(case.model(builtin=True))
    assert invoke(interpreter, case.x).tolist() == [-2, 4]
    assert ran(interpreter) == [("PRelu", "cpu")]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_resizing_back_and_forth(way_in, dtype):
    builder = ModelBuilder()
    squared = builder.builtin("SQUARE", [builder.input("x", [4])])
    narrow = builder.builtin("CAST", [squared], builder.tensor([4], dtype))
    builder.output(builder.custom("Neg", [narrow]))
    interpreter = way_in(builder.build())
    for size in (4, 1000, 1, 4):
        x = np.arange(size, dtype=np.float32) % 7 + 1
        assert_identical(invoke(interpreter, x), (-x * x).astype(dtype))


def test_a_subclass_may_choose_its_options_anew_at_each_size(way_in):
    class AdaptivePool(tflite_ext.ops.MaxPool):
        def prepare(self, node):
            half = node.inputs[0].shape[1] // 2
            node.options = {"filter": half, "strides": half}
            return super().prepare(node)

    builder = ModelBuilder()
    builder.output(builder.custom("MaxPool", [builder.input("x", [1, 4, 4, 1])]))
    interpreter = way_in(builder.build(), ops=[AdaptivePool])
    for half in (2, 4, 3):
        x = np.arange(4 * half**2, dtype=np.float32).reshape(1, 2 * half, 2 * half, 1)
        assert_identical(invoke(interpreter, x), x.reshape(1, 2, half, 2, half, 1).max((2, 4)))


def test_alpha_computed_by_another_node(way_in):
    builder = ModelBuilder()
    slopes = builder.constant(np.float16([0.5, 0.25, 2, 4]))
    alpha = builder.builtin("DEQUANTIZE", [slopes], builder.tensor([4]))
    builder.output(builder.builtin("PRELU", [builder.input("x", [4]), alpha]))
    assert invoke(way_in(builder.build(), builtins="all"), X).tolist() == [1, -0.5, 3, -16]


@pytest.mark.parametrize("step", ["Neg", "NEG"])
def test_nodes_inside_while(way_in, host_backend, step):
    interpreter = way_in(while_model(3, step), builtins="all", backend=host_backend)
    for _ in range(2):
        assert_identical(invoke(interpreter, X), -X)
    assert ran(interpreter) == [("Neg", host_backend)]


def test_nodes_inside_if(way_in, host_backend):
    interpreter = way_in(if_model("Abs", "Neg"), backend=host_backend)
    assert_identical(invoke(interpreter, np.array([True]), X), np.abs(X))
    assert_identical(invoke(interpreter, np.array([False]), X), -X)


def two_signatures():
    first = ModelBuilder()
    for name, builder in {"Abs": first, "Neg": first.subgraph()}.items():
        builder.output(builder.custom(name, [builder.input("x", [-1])]), "y")
        builder.signature(name.lower())
    return first.build()


def test_signatures(way_in):
    interpreter = way_in(two_signatures())
    assert_identical(interpreter.get_signature_runner("neg")(x=X)["y"], -X)
    assert_identical(interpreter.get_signature_runner("abs")(x=X[:2])["y"], np.abs(X[:2]))
    assert_identical(Runner(two_signatures(), signature="neg").run({"x": X})["y"], -X)
    assert tflite_ext.compare(two_signatures(), {"x": X}, signature="neg")


def test_it_is_the_stock_class(tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(chain("Neg", "Abs"))
    kernels = RUNTIME.kernel_set("optimized")
    interpreter = tflite_ext.Interpreter(
        path, None, None, 2, kernels, experimental_preserve_all_tensors=True
    )
    assert isinstance(interpreter, Stock)
    invoke(interpreter, X)
    assert_identical(interpreter.get_tensor(1), -X)
    view = interpreter.tensor(0)()
    with pytest.raises(RuntimeError, match="reference to internal data"):
        interpreter.invoke()
    view[:] = 5
    del view
    interpreter.invoke()
    assert interpreter.get_tensor(2).tolist() == [5] * 4


def test_invoke_does_not_enter_python_for_native_nodes(native):
    interpreter = drop_in(chain(*["Neg"] * 50))
    invoke(interpreter, X)
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    interpreter.invoke()
    sys.setprofile(None)
    assert calls == ["invoke", "_ensure_safe", "_safe_to_run", "Invoke"]


def test_a_resolver_replaces_the_shipped_set(way_in):
    assert_identical(invoke(way_in(chain("Abs"), resolver=OpResolver([Abs])), X), np.abs(X))
    with pytest.raises(MissingOpsError, match="Neg"):
        invoke(way_in(chain("Neg"), resolver=OpResolver([Abs])), X)


def test_a_failed_prepare_comes_from_the_users_call_and_can_be_mended(way_in):
    case = Case("PRelu", X, np.float32([1, 2, 3]))
    interpreter = way_in(case.model())
    with pytest.raises(OpError, match=r"PRelu \(node 0\): input \[4\] and alpha \[3\]") as kept:
        interpreter.allocate_tensors()
    assert invoke(interpreter, -np.ones(3, np.float32)).tolist() == [-1, -2, -3]
    assert kept.traceback


def test_extending_twice_keeps_the_first_ops(backend):
    double = tflite_ext.op("Double")(lambda x: 2 * x)
    interpreter = drop_in(
        chain("Double", "Neg", "ABS"), ops=[double], builtins="none", backend=backend
    )
    tflite_ext.extend(interpreter, builtins="all", backend=backend)
    assert_identical(invoke(interpreter, X), 2 * np.abs(X))
    assert len(ran(interpreter)) == 3


@pytest.mark.parametrize("first", [0, 1])
def test_the_delegate_and_its_interpreters_can_be_dropped_in_any_order(first):
    held = [tflite_ext.delegate()]
    held.append(Stock(model_content=chain("Neg"), experimental_delegates=[held[0]]))
    survivor = Stock(model_content=chain("Abs"), experimental_delegates=[held[0]])
    invoke(held[1], X)
    for position in (first, 0):
        del held[position]
        gc.collect()
        assert_identical(invoke(survivor, X), np.abs(X))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"builtins": "some"}, "auto, all, none"),
        ({"backend": "cuda"}, "cpu, numpy, opencl"),
        ({"ops": [np.sinh]}, "is not an op"),
        ({"ops": Abs}, "must be a list"),
        ({"ops": [tflite_ext.Op]}, "needs a `name`"),
        ({"device": "0"}, "it must be opencl"),
    ],
)
def test_bad_keywords(way_in, keywords, message):
    with pytest.raises(UsageError, match=message):
        way_in(chain("Abs"), **keywords)


def test_a_resize_before_extending():
    interpreter = Stock(model_content=chain("Same"))
    interpreter.resize_tensor_input(0, [2])
    tflite_ext.extend(interpreter, ops=[tflite_ext.op("Same")(lambda x: x)])
    assert_identical(invoke(interpreter, X[:2]), X[:2])
