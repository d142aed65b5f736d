"""A runtime whose C structs differ from ours is refused before anything is written."""

import ctypes

import numpy as np
import pytest

import tflite_ext
from support.models import Stock, assert_identical, chain, invoke
from tflite_ext import ModelBuilder, Quantization, Runner, UsageError
from tflite_ext.bridge.abi import graph, structs

X = np.float32([1, -2, 3, -4])


def quantized_model():
    builder = ModelBuilder()
    x = builder.input("x", [-1, 4], np.int8, Quantization(0.5, 3))
    builder.output(builder.custom("Abs", [builder.builtin("ADD", [x, x], version=2)]))
    return builder.build()


def shift(monkeypatch, struct, field):
    """To us, a runtime that lacks a field looks just like this: we have one too many."""
    fields = list(getattr(structs, struct)._fields_)
    fields.insert([name for name, _ in fields].index(field), ("extra", ctypes.c_void_p))
    shifted = type(struct, (ctypes.Structure,), {"_fields_": fields})
    for module in (structs, graph):
        monkeypatch.setattr(module, struct, shifted, raising=False)


@pytest.mark.parametrize(
    ("struct", "field"),
    [
        (struct, field)
        for struct in ("TfLiteTensor", "TfLiteNode", "TfLiteRegistration", "TfLiteContext")
        for field, _ in getattr(structs, struct)._fields_
    ],
)
def test_a_struct_that_differs_at_any_field_is_refused(monkeypatch, struct, field):
    shift(monkeypatch, struct, field)
    with pytest.raises(UsageError, match=f"lays out its C struct {struct} in an unknown way"):
        tflite_ext.Interpreter(model_content=quantized_model())


def test_a_refusal_leaves_the_interpreter_as_it_was(monkeypatch):
    interpreter = Stock(model_content=chain("ABS", "NEG"))
    shift(monkeypatch, "TfLiteRegistration", "invoke")
    with pytest.raises(UsageError, match="TfLiteRegistration"):
        tflite_ext.extend(interpreter, builtins="all")
    assert_identical(invoke(interpreter, X), -np.abs(X))


@pytest.mark.parametrize("field", [field for field, _ in structs.Binding._fields_])
def test_entry_points_that_differ_from_the_python_are_refused(monkeypatch, native, field):
    shift(monkeypatch, "Binding", field)
    with pytest.raises(UsageError, match="compiled kernels lay out the C structs differently"):
        tflite_ext.Interpreter(model_content=quantized_model())


@pytest.mark.parametrize("skipped", [1, 2, 3])
def test_a_subgraph_that_the_runtime_skips_does_not_shift_the_others(skipped):
    """The subgraphs have the same tensors, so nothing but their position tells them apart."""

    def scaling(version):
        return tflite_ext.op("Scale", versions=[version])(lambda x: x * version)

    main = ModelBuilder()
    for number in range(5):
        builder = main.subgraph("VALIDATION:check" * (number == skipped)) if number else main
        builder.output(builder.custom("Scale", [builder.input("x", [4])], version=number + 1), "y")
        builder.signature(str(number))
    ops = [scaling(version) for version in range(1, 6)]
    for number in {0, 1, 2, 3, 4} - {skipped}:
        runner = Runner(main.build(), ops=ops, signature=str(number))
        assert_identical(runner.run({"x": X})["y"], X * (number + 1))
        assert number in [node.subgraph for node in runner.nodes]
        assert skipped not in [node.subgraph for node in runner.nodes]
