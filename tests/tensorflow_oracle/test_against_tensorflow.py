"""`compare(against="tensorflow")`."""

import json

import numpy as np
import pytest

from support.command import nnrun
from support.models import chain
from tflite_ext import Runner, compare, op, ops


def stored_inputs(corpus, name):
    stored = np.load(corpus / f"select_tf/{name}.npz")
    return [stored[key] for key in sorted(stored) if key.startswith("input")]


@pytest.mark.parametrize(
    "name", ["audio_flex", "det_custom", "lstm_flex", "lstm_custom", "text_flex", "vae_flex"]
)
def test_converted_models_match(corpus, name):
    model = corpus / f"select_tf/{name}.tflite"
    report = compare(model, stored_inputs(corpus, name), against="tensorflow")
    assert (report.status, report.unchecked) == ("match", [])
    assert {check.reference for check in report.node_checks} == {"tensorflow"}


def test_a_wrong_node_is_blamed_with_a_repro():
    wrong = op("Softplus")(lambda x: np.maximum(x, 0))
    report = compare(
        chain("FlexSinh", "FlexSoftplus", "FlexAtan"), ops=[wrong], against="tensorflow"
    )
    assert (report.status, report.first_divergence.op) == ("mismatch", "FlexSoftplus")
    assert [check.isolated.matches for check in report.node_checks] == [True, False, True]
    assert len(Runner(report.repro.model).run(report.repro.inputs)) == 1


def test_a_wrong_list_op_is_found(corpus):
    class Halving(ops.TensorListStack):
        def eval(self, node):
            super().eval(node)
            node.outputs[0].data[...] /= 2

    model, inputs = corpus / "select_tf/lstm_flex.tflite", stored_inputs(corpus, "lstm_flex")
    report = compare(model, inputs, ops=[Halving], against="tensorflow")
    assert report.status == "mismatch" and "list ops" in report.blame


@pytest.mark.parametrize(
    ("name", "keywords", "why"),
    [
        ("Mine", {"ops": [op("Mine")(np.negative)]}, "none of the TensorFlow ops"),
        ("FlexLgamma", {"fallback": "tensorflow"}, "TensorFlow itself ran it"),
        ("ABS", {}, "none of our custom nodes ran"),
    ],
)
def test_nothing_to_check_is_no_match(name, keywords, why):
    report = compare(chain(name), against="tensorflow", **keywords)
    assert report.status == "skipped" and why in report.reason


def test_unseeded_sampling_is_left_unchecked(corpus):
    report = compare(corpus / "select_tf/planestrike.tflite", against="tensorflow")
    assert [node.op for node in report.unchecked] == ["FlexMultinomial"]


def test_the_command(corpus):
    model = corpus / "models/multi_add_flex.tflite"
    comparison = json.loads(nnrun("compare", model, "--against", "tensorflow", "--json").stdout)
    assert [node["reference"] for node in comparison["comparison"]["nodes"]] == ["tensorflow"] * 3
