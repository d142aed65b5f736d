"""Text on its way through check_op, saved outputs, expected outputs and the command."""

import numpy as np
import pytest

import tflite_ext
from support.command import nnrun
from tflite_ext import ModelBuilder, Op, OpError, UsageError, check_op, op
from tflite_ext.io.array_files import load_arrays, save_arrays


@pytest.fixture
def lower(tmp_path):
    builder = ModelBuilder()
    builder.output(builder.custom("StringLower", [builder.input("x", [-1, 2], "string")]), "y")
    builder.save(tmp_path / "lower.tflite")
    return tmp_path / "lower.tflite"


def test_check_op_passes_a_sound_op_on_text():
    pad = op("Pad0")(lambda x: [item + b"\0" for item in x])
    assert check_op(pad, [["a", ""]])["resize"] == "passed"
    lengths = op("Lengths")(lambda x: np.int32([len(item) for item in x]))
    assert check_op(lengths, [np.array([b"ab"])], ["int32"])["outputs"] == "passed"
    assert check_op(tflite_ext.ops.StringLower, [np.array(["A", "b"])])["resize"] == "passed"


def test_check_op_finds_faults_in_an_op_on_text():
    class Stale(Op):
        name = "Stale"
        count = None

        def prepare(self, node):
            self.count = self.count or node.inputs[0].size
            node.outputs[0].resize(node.inputs[0].shape)

        def eval(self, node):
            node.outputs[0].data[...] = b""
            node.outputs[0].data[: self.count] = node.inputs[0].data[: self.count]

    noisy = op("Noisy")(lambda x: [np.random.default_rng().bytes(8)])
    for source, fault in ((Stale, "after a resize"), (noisy, "differs from run to run")):
        with pytest.raises(OpError, match=fault):
            check_op(source, [["a"]])


@pytest.mark.parametrize("suffix", [".npy", ".npz"])
@pytest.mark.parametrize("text", [b"a\0", [[b"\0\0", b""], [b"a\0b", b"\xff\n"]], [b"plain"]])
def test_saved_text_reads_back_whole(tmp_path, text, suffix):
    save_arrays(path := tmp_path / f"y{suffix}", {"y": np.array(text, object)})
    loaded = load_arrays(path)
    assert (loaded["y"] if suffix == ".npz" else loaded).tolist() == text


@pytest.mark.parametrize("string", [b"two\nlines", b"\r", b"\xff"])
def test_a_txt_file_takes_only_what_it_can_give_back(tmp_path, string):
    with pytest.raises(UsageError, match="not lines of UTF-8"):
        save_arrays(tmp_path / "y.txt", {"y": np.array([string])})


def test_a_final_nul_counts_in_an_expected_output(lower):
    inputs = np.array([[b"A\0", b""]], object)
    for expected, status in ((b"a\0", "match"), (b"a", "mismatch")):
        report = tflite_ext.compare(lower, inputs, expect=np.array([[expected, b""]], object))
        assert report.status == status


def test_lines_go_in_and_come_out(lower, tmp_path):
    given, saved = tmp_path / "x.txt", tmp_path / "y.txt"
    given.write_text("One\n\nÉA\nFOUR\n")
    nnrun(lower, "--input", given, "--output", saved)
    assert saved.read_text() == "one\n\nÉa\nfour\n"
    assert tflite_ext.compare(lower, given, expect=saved).status == "match"
    assert tflite_ext.compare(lower, given, expect=given).status == "mismatch"


def test_a_text_output_is_shown(lower, tmp_path):
    strings = [b"A \xc3\xa9", b"", b"\x1b[2J", b"\xff", b"X" * 201, b"unseen"]
    np.save(given := tmp_path / "x.npy", np.reshape(strings, (3, 2)))
    (output,) = tflite_ext.compare(lower, given).to_dict()["outputs"]
    assert output["dtype"] == "string"
    assert output["text"] == ["a é", "", "\x1b[2j", "\\xff", "x" * 200 + "..."]
    shown = " ".join(nnrun(lower, "--input", given).stdout.split())
    assert "y: string[3, 2] 'a é', '', '\\x1b[2j'," in shown
    assert "and 1 more" in shown
