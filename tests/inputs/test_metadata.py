"""A model's metadata: its normalisation and labels are used, and damage to it stops nothing."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from support.command import nnrun
from support.metadata import serialized, stated, with_metadata
from tflite_ext import ModelBuilder, Notice, Quantization, Runner, compare, inspect
from tflite_ext.model.load import load_model
from tflite_ext.model.schema import NamedIndex
from tflite_ext.model.write import write_model

pytestmark = pytest.mark.filterwarnings("ignore::tflite_ext.Notice")
PIXEL = np.uint8([10, 200, 90])
BIRDS = {"birds.txt": "\ufeffheron\r\nplover \x1b[2J\r\nwren\r\n"}


@pytest.fixture
def picture(tmp_path):
    Image.fromarray(PIXEL.reshape(1, 1, 3)).save(tmp_path / "a.png")
    return tmp_path / "a.png"


def passing(shape=(1, 1, 1, 3), dtype=np.float32, quantization=None):
    builder = ModelBuilder()
    x = builder.input("x", shape, dtype, quantization)
    y = builder.tensor([1, 3], dtype, quantization)
    builder.output(builder.builtin("RESHAPE", [x, builder.constant([1, 3])], y), "y")
    return builder.build()


def classifier(content, mean=(1, 2, 3), std=(2, 4, 8), files=BIRDS):
    metadata = serialized([stated(mean=mean, std=std)], [stated(files=[("birds.txt", 2)])])
    return with_metadata(content, metadata, files)


def without_its_buffer(content):
    entries = [NamedIndex(name, 99) for name in ("TFLITE_METADATA", "min_runtime_version")]
    return write_model(replace(load_model(content).root, metadata=entries), content)


def test_a_picture_is_normalised_unless_a_range_is_given(picture):
    model = classifier(passing())
    assert Runner(model).run(picture)["y"].tolist() == [[4.5, 49.5, 10.875]]
    assert Runner(model, image_range=(0, 255)).run(picture)["y"].tolist() == [PIXEL.tolist()]


def test_a_quantised_input_is_normalised_unless_it_takes_the_pixels(picture):
    content = passing(dtype=np.uint8, quantization=Quantization(1 / 64, 128))
    assert Runner(classifier(content, [128], [128])).run(picture)["y"].tolist() == [[69, 164, 109]]
    assert Runner(classifier(content, [0], [1])).run(picture)["y"].tolist() == [PIXEL.tolist()]


def test_labels_are_shown_as_text(tmp_path):
    model = classifier(passing(dtype=np.int8, quantization=Quantization(0.25, -4)))
    x = np.int8([-3, 0, -2]).reshape(1, 1, 1, 3)
    top = compare(model, x).to_dict()["outputs"][0]["top"]
    assert [(each["index"], each["score"]) for each in top] == [(1, 1), (2, 0.5), (0, 0.25)]
    assert top[2]["label"] == "heron"
    (tmp_path / "m.tflite").write_bytes(model)
    np.save(tmp_path / "x.npy", x)
    shown = nnrun(tmp_path / "m.tflite", "-i", tmp_path / "x.npy").stdout
    assert "1  plover \\x1b[2J" in shown


def test_a_stream_has_a_timeline():
    rows = np.float32([[1, 0, 0], [3, 0, 0], [0, 0, 2], [2, 1, 0]])
    answer = compare(classifier(passing()), rows, stream=True).labels["y"]
    spans = [(s.label, s.first_frame, s.frames, s.score) for s in answer.timeline]
    assert spans == [("heron", 0, 2, 3), ("wren", 2, 1, 2), ("heron", 3, 1, 2)]
    assert (answer.top[0].label, answer.top[0].score) == ("heron", 1.5)


def test_a_detectors_classes_are_named():
    builder = ModelBuilder()
    for name in ("classes", "scores"):
        builder.output(builder.input(name, [1, 3]), name)
    outputs = [stated("category", files=[("birds.txt", 3)]), stated("score")]
    model = with_metadata(builder.build(), serialized(outputs=outputs), BIRDS)
    top = (
        compare(model, [np.float32([[0, 2, 9]]), np.float32([[0.25, 0.5, 1]])])
        .labels["classes"]
        .top
    )
    assert [(each.label, each.score) for each in top] == [("wren", 0.5), ("heron", 0.25)]


def test_inspect_shows_it():
    facts = inspect(classifier(passing()))
    assert facts["about"] == {"name": "a model"}
    assert facts["inputs"][0]["metadata"]["std"] == [2, 4, 8]
    assert facts["outputs"][0]["metadata"]["axis_labels"] == "birds.txt"
    assert facts["packed_files"] == [
        {"name": "birds.txt", "bytes": len(BIRDS["birds.txt"].encode())}
    ]


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (classifier(passing(), std=[0]), "a std of"),
        (classifier(passing(), files={}), "labels 'birds.txt' .* are ignored"),
        (classifier(passing())[:-30], "labels 'birds.txt' .* are ignored"),
        (classifier(passing(), files={"birds.txt": "one\ntwo"}), "2 labels .* do not fit"),
        (with_metadata(passing(), serialized([stated()] * 2)), "describes 2 inputs"),
        (with_metadata(passing(), serialized([stated(rate=7)])), "rate of 7 Hz"),
        (with_metadata(passing(), b"{}"), "unknown format"),
        (without_its_buffer(passing()), "buffer that does not exist"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_wrong_is_ignored_with_a_note(picture, model, cause):
    with pytest.warns(Notice, match=cause):
        assert compare(model, picture, run_only=True).labels == {}


def test_no_damage_stops_the_model(picture):
    whole = serialized([stated(mean=[1], std=[2])], [stated(files=[("birds.txt", 2)])])
    for place in range(0, len(whole), 3):
        model = with_metadata(passing(), whole[:place] + b"\xf7" + whole[place + 1 :], BIRDS)
        assert compare(model, picture, run_only=True).outputs["y"].shape == (1, 3)
