"""Converted and published models with TensorFlow's own ops, against TensorFlow's outputs."""

import numpy as np
import pytest

import tflite_ext
from support.command import nnrun, nnrun_json, python
from tflite_ext import Runner

STORED = (
    *("lstm_flex", "lstm_custom", "gru_flex", "impsy_lstm", "text_flex", "text_custom"),
    *("audio_flex", "det_flex", "det_custom", "crop_flex", "vit_flex", "vae_flex", "id_detector"),
)
TRAINING = ("train_flex", "flower_logreg_train")
TOLERANCE = {"rtol": 1e-5, "atol": 1e-5}


@pytest.fixture
def folder(corpus):
    return corpus / "select_tf"


def numbered(stored, prefix):
    return [stored[f"{prefix}_{n}"] for n in range(sum(key.startswith(prefix) for key in stored))]


@pytest.mark.parametrize("name", STORED)
def test_a_model_gives_tensorflows_values(folder, name):
    stored, runner = np.load(folder / f"{name}.npz"), Runner(folder / f"{name}.tflite")
    outputs = runner.run(numbered(stored, "input")).values()
    for ours, theirs in zip(outputs, numbered(stored, "output"), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, **TOLERANCE)
    assert runner.nodes


@pytest.mark.parametrize("name", TRAINING)
def test_five_training_steps_give_tensorflows_losses(folder, name):
    stored = np.load(folder / f"{name}.npz")
    interpreter = tflite_ext.Interpreter(folder / f"{name}.tflite")
    train = interpreter.get_signature_runner("train")
    losses = [train(x=stored["x"], y=stored["y"])["loss"] for _ in range(5)]
    np.testing.assert_allclose(losses, stored["losses"], **TOLERANCE)
    if "after" in stored:
        logits = interpreter.get_signature_runner("infer")(x=stored["x"])["logits"]
        np.testing.assert_allclose(logits, stored["after"], **TOLERANCE)

    runner = Runner(folder / f"{name}.tflite", signature="train")
    losses = [runner.run({"x": stored["x"], "y": stored["y"]})["loss"] for _ in range(5)]
    np.testing.assert_allclose(losses, stored["losses"], **TOLERANCE)


def test_an_lstm_follows_its_input_through_resizes(folder):
    """A step depends only on those before it, and a row on no other."""
    stored, runner = np.load(folder / "lstm_flex.npz"), Runner(folder / "lstm_flex.tflite")
    x, y = stored["input_0"], stored["output_0"]
    for rows, steps in ((1, 2), (len(x), 1), (len(x), x.shape[1]), (1, 3)):
        (result,) = runner.run(x[:rows, :steps]).values()
        np.testing.assert_allclose(result, y[:rows, :steps], **TOLERANCE)


def test_segnet_keeps_each_maximum_in_place(folder):
    x = np.random.default_rng(0).permutation(32).astype(np.float32).reshape(1, 4, 4, 2) + 1
    maxima = x.reshape(1, 2, 2, 2, 2, 2).max(axis=(2, 4)).repeat(2, axis=1).repeat(2, axis=2)
    (result,) = Runner(folder / "segnet_custom.tflite").run(x).values()
    np.testing.assert_array_equal(result, np.where(x == maxima, x, 0))


def test_planestrike_samples_cells_of_the_board(folder):
    runner = Runner(folder / "planestrike.tflite")
    inputs = [np.zeros(port.shape, port.dtype) for port in runner.inputs]
    actions = {action.item() for _ in range(50) for action in runner.run(inputs).values()}
    assert actions <= set(range(64)) and len(actions) > 1


def test_multi_add_flex(corpus):
    outputs = Runner(corpus / "models/multi_add_flex.tflite").run(
        [*np.float32([[1], [2], [4], [8]])]
    )
    assert [y.tolist() for y in outputs.values()] == [[7], [14]]


def test_an_lstm_needs_neither_tensorflow_nor_the_other_families(folder):
    code = """import sys, numpy, tflite_ext
tflite_ext.Runner(sys.argv[1]).run(numpy.ones((1, 2, 8), "f4"))
print(*sys.modules)"""
    modules = python(code, folder / "lstm_flex.tflite").split()
    assert "tflite_ext.ops.tensorflow.lists.set_item" in modules
    assert not {"tensorflow", "re2", "tflite_ext.ops.tensorflow.images"} & set(modules)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*STORED, *TRAINING, "segnet_custom", "planestrike"])
def test_nnrun_runs_it_with_no_flag(folder, name):
    nnrun(folder / f"{name}.tflite")


@pytest.mark.parametrize(
    "name",
    [
        n if n in ("lstm_flex", "text_flex") else pytest.param(n, marks=pytest.mark.slow)
        for n in STORED
    ],
)
def test_nnrun_gives_tensorflows_values(folder, name):
    stored = folder / f"{name}.npz"
    result = nnrun_json(folder / f"{name}.tflite", "--input", stored, "--expect", stored)
    assert result["comparison"]["status"] == "match"
