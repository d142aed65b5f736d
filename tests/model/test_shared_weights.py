"""Edits and child processes share a model's bytes, and interpreters do not share their changes."""

import os
import pickle

import numpy as np
import pytest

import tflite_ext
from tflite_ext import ModelBuilder, ModelError, UsageError
from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.model.entry import Entry
from tflite_ext.model.extract import exposing
from tflite_ext.model.file import LARGE
from tflite_ext.model.load import load_model

X = np.ones((1, 4), np.float32)


def scaled(rows=1):
    """x * 3, and then the first row of a table of ones. Tensor 1 is the weight 3."""
    builder = ModelBuilder()
    x = builder.input("x", [1, 4])
    y = builder.builtin("MUL", [x, builder.constant(np.full(4, 3, np.float32))])
    table = builder.constant(np.ones((rows, 4), np.float32))
    row = builder.builtin("GATHER", [table, builder.constant([0])], builder.tensor([1, 4]))
    builder.output(builder.builtin("ADD", [y, row]), "y")
    return builder.build()


def result(interpreter):
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, X)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])[0, 0]


@pytest.fixture
def large(tmp_path):
    path = tmp_path / "large.tflite"
    path.write_bytes(scaled(LARGE // 16))
    return path


def test_an_edit_of_an_edit_is_pickled_without_the_weights(large):
    entry = exposing(exposing(Entry.of(load_model(large)), [5]), [2, 5])
    sent = pickle.dumps(entry.model)
    assert len(sent) < 2000
    outputs = Session(entry.within(pickle.loads(sent)), Setup(None)).run([X])
    assert [y[0, 0] for y in outputs] == [3, 1]


@pytest.mark.skipif(os.name == "nt", reason="Windows lets nobody replace a mapped file")
def test_a_mapped_file_that_is_replaced_is_refused(large):
    model = load_model(large)
    sent, other = pickle.dumps(model), large.with_name("other")
    other.write_bytes(scaled())
    other.replace(large)
    for use in (lambda: pickle.loads(sent), lambda: Session(Entry.of(model), Setup(None))):
        with pytest.raises(ModelError, match="was changed while it was in use"):
            use()


def test_what_outlives_its_call_keeps_its_own_bytes(large):
    interpreter, runner = tflite_ext.Interpreter(large), tflite_ext.Runner(large)
    large.write_bytes(b"")
    runner.reset()
    assert result(interpreter) == runner.run(X)["y"][0, 0] == 4


def test_a_changed_weight_reaches_no_other_interpreter():
    edited, other = (tflite_ext.Interpreter(model_content=scaled()) for _ in range(2))
    edited.set_tensor(1, np.full(4, 7, np.float32))
    assert (result(edited), result(other)) == (8, 4)


def test_the_weights_of_a_file_cannot_be_changed(tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(scaled())
    interpreter = tflite_ext.Interpreter(path)
    with pytest.raises(UsageError, match="give the file's bytes"):
        interpreter.set_tensor(1, np.zeros(4, np.float32))
    assert not interpreter.tensor(1)().flags.writeable
    assert result(interpreter) == 4


@pytest.mark.parametrize("most_packed", [0, LARGE])
def test_a_large_model_is_inspected_as_a_small_one(large, monkeypatch, most_packed):
    monkeypatch.setattr("tflite_ext.bridge.stock.dry_run.MOST_PACKED", most_packed)

    def placed(model):
        nodes = tflite_ext.inspect(model, nodes=True)["nodes"]
        return [(node["runs_on"], node["reason"], node["delegate"]) for node in nodes]

    assert placed(large) == placed(scaled(2))
