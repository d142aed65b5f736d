"""Models and arguments that stock takes, which we must take too."""

import os
import pathlib
from dataclasses import replace

import numpy as np
import pytest

import tflite_ext
from support.models import RUNTIME, Case, Stock, assert_identical, chain, invoke, ran
from tflite_ext import ModelBuilder, OpError, Quantization
from tflite_ext.model.editor import ModelEditor
from tflite_ext.model.load import load_model
from tflite_ext.model.schema import BlockScalesDef, QuantizationDef

X = np.float32([1, -2, 3, -4])


class Location:
    def __init__(self, path):
        self._path = path

    def __fspath__(self):
        return self._path


@pytest.mark.parametrize("kind", [str, pathlib.Path, os.fsencode, Location])
@pytest.mark.parametrize("name", ["model.tflite", "modèle 1"])
def test_every_kind_of_path(tmp_path, kind, name):
    (tmp_path / name).write_bytes(chain("Neg"))
    assert_identical(invoke(tflite_ext.Interpreter(kind(str(tmp_path / name))), X), -X)


def test_a_stock_interpreter_from_a_path_keeps_its_builtins_options(tmp_path):
    builder = ModelBuilder()
    window = {"filter_height": 1, "filter_width": 2, "stride_h": 1, "stride_w": 2}
    x = builder.input("x", [1, 1, 4, 1])
    builder.output(
        builder.builtin("MAX_POOL_2D", [x], builder.tensor([1, 1, 2, 1]), options=window)
    )
    builder.save(tmp_path / "model.tflite")
    interpreter = tflite_ext.extend(Stock(str(tmp_path / "model.tflite")), builtins="all")
    assert invoke(interpreter, X.reshape(x.shape)).ravel().tolist() == [1, 3]
    assert len(ran(interpreter)) == 1


def test_interpreters_of_one_file_share_its_weights(tmp_path):
    (tmp_path / "model.tflite").write_bytes(chain("Neg"))
    interpreters = [tflite_ext.Interpreter(tmp_path / "model.tflite") for _ in range(4)]
    assert len({id(interpreter._model_content) for interpreter in interpreters}) == 1


def edited(model, edit):
    editor = ModelEditor(load_model(model))
    edit(editor.graphs[0].tensors)
    return editor.write()


@pytest.mark.parametrize("builtin", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_a_constant_in_a_longer_buffer(host_backend, dtype, builtin):
    def shorten(tensors):
        tensors[1] = replace(tensors[1], shape=(4,))

    unit = (1, 0) if dtype is np.int8 else None
    case = Case("PRelu", X.astype(dtype), np.arange(1, 8).astype(dtype), {}, unit, unit, unit)
    model = edited(case.model(builtin), shorten)
    keywords = {"builtins": "all", "backend": host_backend}
    try:
        Stock(model_content=model)
    except ValueError:
        with pytest.raises(tflite_ext.ModelError, match="is refused by"):
            tflite_ext.Interpreter(model_content=model, **keywords)
    else:
        interpreter = tflite_ext.Interpreter(model_content=model, **keywords)
        assert invoke(interpreter, case.x).tolist() == [1, -4, 3, -16]
        assert ran(interpreter) == [("PRelu", host_backend)]


def test_a_tensor_that_is_quantised_in_blocks_reaches_no_op():
    builder = ModelBuilder()
    weights = builder.constant(np.ones((1, 32), np.int8), Quantization(1.0))
    scales = builder.constant(np.float16([[0.5]]))
    builder.output(builder.custom("Sum", [builder.input("x", [4]), weights]))

    def in_blocks(tensors):
        blocks = QuantizationDef(details_type=2, details=BlockScalesDef(scales.index, -1, 32))
        tensors[weights.index] = replace(
            tensors[weights.index], name="weights", quantization=blocks
        )

    model = edited(builder.build(), in_blocks)
    total = tflite_ext.op("Sum")(lambda x, weights: x + weights.sum())
    with pytest.raises(OpError, match=r"Sum \(node 0\): tensor 'weights' is quantised in blocks"):
        invoke(tflite_ext.extend(Stock(model_content=model), ops=[total]), X)


def test_kernels_chooses_stocks_kernel_set():
    for kernels, parts in {"default": 1, "fast": 1, "optimized": 0, "reference": 0}.items():
        interpreter = tflite_ext.Interpreter(model_content=chain("SQUARE"), kernels=kernels)
        assert_identical(invoke(interpreter, X), X * X)
        assert len(interpreter._get_ops_details()) == 1 + parts
    with pytest.raises(tflite_ext.UsageError, match="must be one of default, optimized"):
        tflite_ext.Interpreter(model_content=chain("SQUARE"), kernels="quick")
    with pytest.raises(tflite_ext.UsageError, match="give either kernels or"):
        tflite_ext.Interpreter(
            None, chain("SQUARE"), None, 1, RUNTIME.kernel_set("default"), kernels="fast"
        )
