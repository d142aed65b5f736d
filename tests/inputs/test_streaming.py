"""Streaming: a long input is cut into frames, and the model's state carries over."""

import math
import wave

import numpy as np
import pytest

from support.command import nnrun_json, python
from support.metadata import serialized, stated, with_metadata
from tflite_ext import (
    InputError,
    ModelBuilder,
    Notice,
    Op,
    Quantization,
    Runner,
    UsageError,
    compare,
)
from tflite_ext.io.stacks import Stack, VaryingFrames

pytestmark = pytest.mark.filterwarnings("ignore::tflite_ext.Notice")


def passing(shape, dtype=np.float32, quantization=None):
    builder = ModelBuilder()
    builder.output(builder.input("x", shape, dtype, quantization), "x")
    return builder.build()


def frames(shape, x, **keywords):
    return np.stack([y["x"] for y in Runner(passing(shape)).stream(x, **keywords)])


@pytest.mark.parametrize(("length", "hop"), [(5, None), (5, 2), (5, 9), (1, 1), (23, 4)])
def test_every_source_gives_the_same_frames(tmp_path, length, hop):
    x = np.arange(46, dtype=np.float32).reshape(23, 2)
    right = np.stack([x[n : n + length] for n in range(0, 24 - length, hop or length)])[:, None]
    np.save(tmp_path / "c.npy", x)
    np.save(tmp_path / "fortran.npy", np.asfortranarray(x.astype(">f8")))
    np.savetxt(tmp_path / "x.csv", x, "%g", ",", header="a,b")
    np.savez(tmp_path / "x.npz", x=x)
    blocks = iter(np.split(x, [0, 1, 1, 8, 10]))
    for source in (x, x[None], blocks, *tmp_path.iterdir()):
        np.testing.assert_array_equal(frames([1, length, 2], source, hop=hop), right, str(source))


@pytest.mark.parametrize(
    ("shape", "given", "hop", "second"),
    [
        ([1, 4], [12], None, [4, 5, 6, 7]),
        ([1, 4], [3, 1, 4], None, [4, 5, 6, 7]),
        ([-1, 2], [6, 2], None, [2, 3]),
        ([-1, 1], [6], None, [1]),
        ([1, 6], [6, 2], 1, [2, 3, 4, 5, 6, 7]),
        ([1, 2, 2], [1, 2, 6], None, [2, 3, 8, 9]),
        ([1, 2, 2], [3, 4], None, [4, 5, 6, 7]),
        ([1, -1], [12], 3, [3, 4, 5]),
    ],
)
def test_the_axis_is_the_one_that_differs(shape, given, hop, second):
    x = np.arange(np.prod(given), dtype=np.float32).reshape(given)
    assert frames(shape, x, hop=hop)[1].ravel().tolist() == second


def test_a_live_source_may_reuse_its_buffer():
    def microphone(buffer=np.zeros(3, np.float32)):  # noqa: B008
        for start in (0, 3, 6):
            buffer[:] = range(start, start + 3)
            yield buffer

    assert frames([4], microphone()).tolist() == [[0, 1, 2, 3], [4, 5, 6, 7]]


def test_a_live_source_may_give_single_values_but_no_ragged_ones():
    assert frames([2], iter([1.0, 2.0, 3.0, 4.0])).tolist() == [[1, 2], [3, 4]]
    for ragged in ([[1, 2], [3]], iter([[[1, 2], [3]]])):
        with pytest.raises(InputError, match="is not an array"):
            frames([2], ragged)


def test_stereo_does_not_pass_for_mono():
    stereo = np.zeros((8, 2), np.float32)
    with pytest.warns(Notice, match="2 rows of 2 values, laid end to end"):
        frames([1, 4], stereo)
    runner = Runner(with_metadata(passing([1, 4]), serialized([stated(rate=16000, channels=1)])))
    assert len([*runner.stream(stereo[:, 0])]) == len([*runner.stream(stereo.reshape(4, 4)[:2])])
    with pytest.raises(InputError, match="audio of 1 channel"):
        runner.stream(stereo)


def test_a_table_of_one_frame_stays_the_same(tmp_path):
    builder = ModelBuilder()
    ports = [builder.input("x", [2]), builder.input("offset", [2])]
    builder.output(builder.builtin("ADD", ports, builder.tensor([2])), "y")
    (tmp_path / "a.csv").write_text("10,20\n")
    inputs = {"x": np.float32([1, 2, 3, 4]), "offset": tmp_path / "a.csv"}
    assert [y["y"].tolist() for y in Runner(builder.build()).stream(inputs)] == [[11, 22], [13, 24]]


def test_each_note_is_given_once():
    runner = Runner(passing([2], np.int8, Quantization(1.0)))
    with pytest.warns(Notice) as notes:
        assert len([*runner.stream(np.arange(101, dtype=np.float32) * 9)]) == 50
    texts = [str(each.message) for each in notes]
    assert [sum(word in t for t in texts) for word in ("quantised", "clipped", "last 1 ")] == [
        1
    ] * 3


@pytest.mark.parametrize(
    ("shape", "given", "hop", "cause"),
    [
        ([1, 4], [3], None, "has 3 step.*a frame takes 4"),
        ([1, 4, 3], [20, 5], None, "does not divide"),
        ([1, -1], [20], None, "choose one with `hop`"),
        ([4], [20], 0, "at least 1"),
    ],
)
def test_what_has_no_frames_is_refused(shape, given, hop, cause):
    with pytest.raises((InputError, UsageError), match=cause):
        frames(shape, np.zeros(given, np.float32), hop=hop)


def test_an_input_that_is_left_out_is_state():
    builder = ModelBuilder()
    x, gain = builder.input("x", [1]), builder.input("gain", [1])
    total, count = builder.input("total_in", [2]), builder.input("count_in", [2])
    builder.output(builder.builtin("ADD", [count, gain], builder.tensor([2])), "count_out")
    builder.output(builder.builtin("ADD", [total, x], builder.tensor([2])), "total_out")
    inputs = {"x": np.float32([1, 2, 4]), "gain": np.float32([10])}
    streamed = [*Runner(builder.build()).stream(inputs)]
    assert [(y["total_out"][0], y["count_out"][0]) for y in streamed] == [(1, 10), (3, 20), (7, 30)]
    assert compare(builder.build(), inputs, stream=True).outputs["total_out"][:, 1].tolist() == [
        1,
        3,
        7,
    ]
    with pytest.raises(InputError, match="'gain' is missing"):
        Runner(builder.build()).stream({"x": inputs["x"]})
    with pytest.raises(InputError, match="'gain' ends after 2 frame"):
        [*Runner(builder.build()).stream(inputs | {"gain": np.float32([1, 2])})]


class TiringAbs(Op):
    name, runs = "Abs", 0

    def eval(self, node):
        self.runs += 1
        node.outputs[0].data[...] = np.abs(node.inputs[0].data) + (self.runs > 3)


def test_a_comparison_names_the_first_frame_that_differs():
    builder = ModelBuilder()
    builder.output(builder.builtin("ABS", [builder.input("x", [2])]), "y")
    x = -np.arange(12, dtype=np.float32)
    assert compare(builder.build(), x, stream=True, expect=-x.reshape(6, 2))
    report = compare(builder.build(), x, ops=[TiringAbs], stream=True)
    assert (report.status, report.frame, report.outputs["y"].shape) == ("mismatch", 3, (6, 2))
    assert "frame 3" in report.reason


def places_of_positive_values():
    builder = ModelBuilder()
    operands = [builder.input("x", [1, 3]), builder.constant(np.float32(0))]
    is_positive = builder.builtin("GREATER", operands, builder.tensor([1, 3], bool))
    builder.output(builder.builtin("WHERE", [is_positive], builder.tensor([-1, 2], np.int64)), "y")
    builder.output(is_positive, "is_positive")
    return builder.build()


def test_frames_whose_shapes_vary_are_saved_and_checked(tmp_path):
    (model := tmp_path / "m.tflite").write_bytes(places_of_positive_values())
    np.save(tmp_path / "x.npy", np.float32([0, 0, 0, 1, 0, 1, 0, 1, 1, 0, 1, 0]))
    np.save(tmp_path / "other.npy", np.float32([0, 0, 0, 1, 0, 1, 0, 1, 0, 0, 1, 1]))
    run, saved = (model, "--stream", "-i"), tmp_path / "y.npz"
    result = nnrun_json(*run, tmp_path / "x.npy", "-o", saved)
    assert [y["shape"] for y in result["outputs"]] == [[5, 2], [4, 2], [4, 1, 3]]
    with np.load(saved) as arrays:
        assert arrays["y"][:, 1].tolist() == [0, 2, 1, 2, 1]
        assert arrays["y/frame_shapes"].tolist() == [[0, 2], [2, 2], [2, 2], [1, 2]]
        damaged = {**arrays, "y": arrays["y"][1:]}
    again = nnrun_json(*run, tmp_path / "x.npy", "--expect", saved)
    assert result["comparison"]["status"] == again["comparison"]["status"] == "match"
    report = compare(model, tmp_path / "other.npy", stream=True, expect=saved)
    assert (report.status, report.frame) == ("mismatch", 2)
    assert report.to_html()
    with pytest.raises(InputError, match="'y/frame_shapes' does not fit"):
        compare(model, tmp_path / "x.npy", stream=True, expect=damaged)


@pytest.mark.parametrize("dtype", [np.float32, "S2"])
@pytest.mark.parametrize(
    ("shapes", "joined"),
    [
        ([(1, 2, 4), (1, 3, 4)], (5, 4)),
        ([(2, 3), (3, 2)], (12,)),
        ([(), (2,), (0, 2), (1, 2)], (5,)),
        ([(0, 1), (0, 2)], (0,)),
    ],
)
def test_frames_of_any_shapes_come_back(shapes, joined, dtype):
    given = [np.arange(math.prod(shape)).astype(dtype).reshape(shape) for shape in shapes]
    stack = Stack("y")
    for frame in given:
        stack.append(frame)
    values, table = stack.arrays().values()
    assert values.shape == joined
    for ours, frame in zip(VaryingFrames("y", values, table), given, strict=True):
        assert (ours.shape, ours.tolist()) == (frame.shape, frame.tolist())


@pytest.mark.parametrize(
    ("model", "key"),
    [
        ("models/audio_preprocessor_int8", "int8"),
        ("deployed/tflm_audio_preprocessor_float", "float"),
    ],
)
def test_tflite_micros_features(corpus, model, key):
    runner = Runner(corpus / f"{model}.tflite")
    for _ in range(2):
        streamed = runner.stream(corpus / "deployed/yes_1000ms.wav", hop=320)
        features = np.stack([y for outputs in streamed for y in outputs.values()])
        with np.load(corpus / "deployed/yes_1000ms_features.npz") as recorded:
            np.testing.assert_array_equal(features, recorded[key])
        runner.reset()


def test_a_recording_gets_its_label(corpus):
    folder = corpus / "deployed"
    result = nnrun_json(folder / "tfs_yamnet.tflite", "-i", folder / "yes_1000ms.wav", "--stream")
    (output,) = result["outputs"]
    assert output["top"][0]["label"] == "Speech"
    assert output["timeline"][0]["end_seconds"] == 15600 / 16000


@pytest.mark.slow
def test_an_hour_takes_the_memory_of_a_minute(tmp_path):
    (tmp_path / "m.tflite").write_bytes(passing([1, 16000]))
    program = """
import sys, tflite_ext
from tflite_ext.system import host_os
report = tflite_ext.compare(sys.argv[1], sys.argv[2], stream=True)
report.save_outputs(sys.argv[2] + ".npy")
print(report.to_dict()["outputs"][0]["shape"][0], host_os.peak_memory())
"""
    peaks = []
    for seconds in (60, 3600):
        with wave.open(str(tmp_path / "a.wav"), "wb") as file:
            file.setparams((1, 2, 16000, 0, "NONE", ""))
            for _ in range(seconds):
                file.writeframes(b"\1\2" * 16000)
        count, peak = map(int, python(program, tmp_path / "m.tflite", tmp_path / "a.wav").split())
        assert count == seconds
        peaks.append(peak)
    assert peaks[1] < peaks[0] + 2**23
