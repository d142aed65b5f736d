"""Models that look odd are refused only where stock cannot run them, and then by their cause."""

import gc
import os
import weakref
from pathlib import PurePosixPath

import numpy as np
import pytest

import tflite_ext
from support.models import RUNTIME, Stock, assert_identical, chain, invoke
from tflite_ext import MissingOpsError, ModelBuilder, ModelError, Quantization, Runner, UsageError
from tflite_ext.model.editor import ModelEditor
from tflite_ext.model.load import load_model

X = np.float32([[1, -2], [3, -4]])


def same_as_stock(builder, *inputs):
    (y,) = Runner(builder.build()).run(list(inputs)).values()
    assert_identical(y, invoke(Stock(model_content=builder.build()), *inputs))


@pytest.mark.parametrize(
    ("name", "constant"),
    [("PAD", [[1, 0], [0, 1]]), ("PADV2", [[1, 0], [0, 1]]), ("FULLY_CONNECTED", X)],
)
def test_an_optional_input_left_out(name, constant):
    builder = ModelBuilder()
    inputs = [builder.input("x", X.shape), builder.constant(constant), None]
    builder.output(builder.builtin(name, inputs, builder.tensor([2, 2] if "F" in name else [3, 3])))
    same_as_stock(builder, X)


def test_an_input_that_stock_cannot_do_without():
    builder = ModelBuilder()
    builder.output(builder.builtin("RESHAPE", [builder.input("x", [4]), None]))
    with pytest.raises(ModelError, match=r"RESHAPE \(node 0\) refers to tensor -1"):
        Runner(builder.build())


@pytest.mark.parametrize("is_used", [False, True])
def test_an_if_may_leave_out_what_its_branches_do_not_use(is_used):
    builder = ModelBuilder()
    branch = builder.subgraph()
    a, b = (branch.input(name, X.shape) for name in "ab")
    branch.output(branch.builtin("ADD", [a, b if is_used else a]))
    inputs = [builder.constant(True), builder.input("x", X.shape), None]
    options = {"then_subgraph_index": 1, "else_subgraph_index": 1}
    builder.output(builder.builtin("IF", inputs, builder.tensor(X.shape), options=options))
    if is_used:
        with pytest.raises(ModelError, match=r"IF \(node 0\) refers to tensor -1"):
            Runner(builder.build())
    else:
        same_as_stock(builder, X)


def test_a_subtraction_that_only_some_runtimes_abort_on():
    builder, x = ModelBuilder(), np.int8([0, 1])
    inputs = [builder.input(name, [2], np.int8, Quantization(1)) for name in "ab"]
    builder.output(builder.builtin("SUB", inputs, builder.tensor([2], np.int8, Quantization(1e-9))))
    if RUNTIME.name == "tflite-runtime":
        with pytest.raises(ModelError, match=rf"would crash {RUNTIME.name}: SUB \(node 0\)"):
            Runner(builder.build())
    else:
        (y,) = Runner(builder.build()).run([x, x]).values()
        assert y.tolist() == [0, 0]  # where stock's sum wraps, and gives 1


def test_a_model_for_an_npu_names_its_hardware(corpus):
    with pytest.raises(MissingOpsError, match="Ethos-U"):
        Runner(corpus / "models/person_detect_vela.tflite")


def test_blockwise_weights_run_or_are_refused_by_name(corpus):
    path = corpus / "models/qwen_fc_int4.tflite"
    if not RUNTIME.profile.has_block_scales:
        with pytest.raises(ModelError, match=r"lacks the blockwise quantisation of int4 tensor"):
            Runner(path)
        return
    x = np.random.default_rng(0).random((1, 1, 1024), np.float32)
    (y,) = Runner(path).run(x).values()
    assert y.any()
    assert_identical(y, invoke(Stock(str(path)), x))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("STABLEHLO_COMPOSITE", {"name": "mine", "decomposition_subgraph_index": 1}),
        ("STABLEHLO_WHILE", {"cond_subgraph_index": 1, "body_subgraph_index": 1}),
        ("STABLEHLO_CASE", {"branch_subgraph_indices": [1]}),
        ("STABLEHLO_REDUCE_WINDOW", {"body_subgraph_index": 1}),
    ],
)
def test_any_op_that_calls_its_own_subgraph(name, options):
    builder = ModelBuilder()
    for graph in (builder, builder.subgraph()):
        graph.output(graph.builtin(name, [graph.input("x", [1])], options=options))
    with pytest.raises(ModelError, match="subgraph 1 calls itself"):
        Runner(builder.build())


class BytesPath:
    def __init__(self, path):
        self.path = path

    def __fspath__(self):
        return os.fsencode(self.path)


@pytest.mark.parametrize("kind", [str, PurePosixPath, os.fsencode, BytesPath])
def test_every_kind_of_path(tmp_path, kind):
    path = tmp_path / ("modèle é" if os.name == "nt" else os.fsdecode(b"mod\xe8le \xc3\xa9"))
    path.write_bytes(chain("Neg", shape=X.shape))
    assert_identical(invoke(tflite_ext.Interpreter(kind(path)), X), -X)


def test_what_is_no_path():
    with pytest.raises(UsageError, match="a path or bytes, not int"):
        Runner(3)
    with pytest.raises(ModelError, match="cannot read"):
        Runner("a\0b")


def test_interpreters_of_one_file_share_it_until_it_changes(tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(chain("Neg", shape=X.shape))
    interpreters = [tflite_ext.Interpreter(path) for _ in range(2)]
    del interpreters[0]
    gc.collect()
    interpreters += [tflite_ext.Interpreter(path) for _ in range(3)]
    assert len({id(interpreter._model_content) for interpreter in interpreters}) == 1
    tables = weakref.ref(load_model(path).root)

    path.write_bytes(chain("Abs", shape=X.shape))
    assert_identical(invoke(tflite_ext.Interpreter(path), X), abs(X))
    assert_identical(invoke(interpreters[0], X), -X)
    del interpreters
    gc.collect()
    assert tables() is None


def test_files_that_differ_in_one_weight_are_not_shared():
    def model(position):
        builder = ModelBuilder()
        builder.output(builder.constant(np.eye(1, 10_000, position, np.int8)))
        return load_model(builder.build())

    models = list(map(model, range(20)))
    assert [each.tensor(0, 0).data.argmax() for each in models] == list(range(20))


@pytest.mark.parametrize(("reader", "function"), [("SIN", np.sin), ("SIGN", np.sign)])
def test_a_result_that_is_written_again(reader, function):
    """XNNPACK takes both writers and not the reader, which must still run between them."""
    builder = ModelBuilder()
    x = builder.input("x", X.shape)
    y = builder.builtin("NEG", [x])
    first = builder.builtin(reader, [y])
    builder.output(builder.builtin("ADD", [first, builder.builtin("ABS", [x], y)]))
    (y,) = Runner(builder.build()).run(X).values()
    np.testing.assert_allclose(y, function(-X) + abs(X), rtol=1e-6)
    assert tflite_ext.compare(builder.build(), X)
    assert tflite_ext.compare(builder.build(), X, kernels="optimized")


def test_a_constant_that_is_listed_as_an_input():
    builder = ModelBuilder()
    x, weights = builder.input("x", X.shape), builder.constant(X * 3)
    builder.output(builder.builtin("ADD", [builder.builtin("NEG", [x]), weights]))
    editor = ModelEditor(load_model(builder.build()))
    editor.graphs[0].inputs.append(weights.index)
    runner = Runner(editor.write())
    assert [port.name for port in runner.inputs] == ["x"]
    assert_identical(*runner.run(X).values(), X * 2)
    assert tflite_ext.compare(editor.write())
