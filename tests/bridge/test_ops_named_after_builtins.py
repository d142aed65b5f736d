"""A user's op that is named like a builtin replaces it."""

import numpy as np
import pytest

import tflite_ext
from support.models import Case, Stock, assert_identical, chain, invoke, ran
from tflite_ext import ModelBuilder, Runner, op

X = np.float32([1, -2, 3, np.nan])


def drop_in(path, ops):
    return tflite_ext.Interpreter(path, ops=ops)


def delegated(path, ops):
    return Stock(path, experimental_delegates=[tflite_ext.delegate(ops=ops)])


def extended_late(path, ops):
    interpreter = Stock(path)
    interpreter.allocate_tensors()
    return tflite_ext.extend(interpreter, ops=ops)


@pytest.fixture(params=[drop_in, delegated, extended_late])
def opened(request, tmp_path):
    def open_file(model, *ops):
        (tmp_path / "model.tflite").write_bytes(model)
        return request.param(str(tmp_path / "model.tflite"), ops)

    return open_file


def test_it_mends_a_stock_kernel(opened):
    interpreter = opened(chain("SQUARE", "EXP", "NEG"), op("EXP")(lambda x: np.exp(x)))
    assert_identical(invoke(interpreter, X), -np.exp(X * X))
    assert ran(interpreter) == [("EXP", "numpy")]


def test_it_gets_the_builtins_options(opened):
    builder = ModelBuilder()
    builder.output(
        builder.builtin("LEAKY_RELU", [builder.input("x", [4])], options={"alpha": 0.25})
    )
    interpreter = opened(builder.build(), op("LEAKY_RELU")(lambda x, *, alpha: x + alpha))
    assert_identical(invoke(interpreter, X), X + 0.25)


@pytest.mark.parametrize(
    ("name", "option", "value"), [("MAX_POOL_2D", "filter_width", 2), ("MaxPool", "filter", [1, 2])]
)
def test_a_pools_options_are_spelled_like_the_ops_name(opened, name, option, value):
    seen = {}
    case = Case("MaxPool", np.ones((1, 1, 2, 1), "f4"), options={"filter": [1, 2]})
    pool = op(name)(lambda x, **options: seen.update(options) or x[:, :, :1] * 5)
    interpreter = opened(case.model(builtin=True, shape=[1, 1, 1, 1]), pool)
    assert invoke(interpreter, case.x).item() == 5
    assert seen[option] == value


@pytest.mark.parametrize("name", ["RESHAPE", "ADD"])
def test_its_output_never_shares_an_inputs_memory(opened, name):
    """Stock lets these builtins work in place."""

    class Apart(tflite_ext.Op):
        def eval(self, node):
            y = node.outputs[0].data
            y[...] = any(np.shares_memory(x.data, y) for x in node.inputs)

    Apart.name = name
    builder = ModelBuilder()
    x = builder.builtin("SIN", [builder.input("x", [4])])
    other = builder.constant([4] if name == "RESHAPE" else [1.0])
    builder.output(builder.builtin("SIGN", [builder.builtin(name, [x, other])]))
    assert invoke(opened(builder.build(), Apart), X).tolist() == [0] * 4


@pytest.mark.filterwarnings('ignore:no node uses .* since builtins is "none"')
def test_none_keeps_every_builtin_and_inspect_agrees():
    ops = [op("EXP")(lambda x: x)]
    for builtins, runs_on in {"auto": "tflite_ext", "all": "tflite_ext", "none": "stock"}.items():
        nodes = Runner(chain("EXP"), ops=ops, builtins=builtins).nodes
        assert bool(nodes) == (runs_on == "tflite_ext")
        (kind,) = tflite_ext.inspect(chain("EXP"), ops=ops, builtins=builtins)["ops"]
        assert kind["runs_on"] == runs_on
