"""Files that are no model, or a damaged one, and models that are only odd."""

import gzip
import io
import struct
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import tflite_ext
from support.availability import needs_posix
from support.command import python
from support.models import RUNTIME, assert_identical, chain, while_model
from support.paths import EXAMPLES
from tflite_ext import ModelBuilder, ModelError, Notice, Quantization, Runner
from tflite_ext.model.builtin_options import with_options
from tflite_ext.model.editor import ModelEditor
from tflite_ext.model.load import load_model

MODEL = (EXAMPLES / "edges_int8.tflite").read_bytes()
X = np.float32([1, -2, 3, -4])


def bundle(**members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        for name, content in members.items():
            file.writestr(f"{name}.tflite", content)
    return b"\0\0" + archive.getvalue()


@pytest.mark.parametrize("opener", [Runner, tflite_ext.Interpreter, tflite_ext.inspect])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (MODEL[:6], "is truncated"),
        (MODEL[: len(MODEL) // 2], "is truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (b"\n\n<!DOCTYPE html>\n<html>", "HTML page"),
        (gzip.compress(MODEL), "gzip"),
        (b"\x08\x07\x12\x07pytorch\x1a\x032.1:", "ONNX"),
        (b"just some text", "not a TFLite model"),
        (bundle(), "holds no .tflite model"),
        (bundle(a=MODEL)[:-30], "damaged zip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_is_called_what_it_is(tmp_path, opener, content, message):
    path = tmp_path / "model.tflite"
    path.write_bytes(content)
    with pytest.raises(ModelError, match=f"model.tflite .*{message}"):
        opener(path)


def test_a_missing_file(tmp_path):
    with pytest.raises(ModelError, match=r"cannot read .*absent.tflite: No such file"):
        Runner(tmp_path / "absent.tflite")


def test_a_model_newer_than_the_runtime():
    builder = ModelBuilder()
    builder.output(builder.builtin("TANH", [builder.input("x", [1])], version=99))
    with pytest.raises(ModelError, match=rf"newer than {RUNTIME.name}.*TANH version 99.*litert"):
        Runner(builder.build())
    assert tflite_ext.inspect(builder.build())["ops"][0]["version"] == 99


def test_an_op_that_no_runtime_knows():
    editor = ModelEditor(load_model(chain("TANH")))
    graph = editor.graphs[0]
    graph.nodes[0] = replace(graph.nodes[0], opcode_index=editor.code_index(900, "", 1))
    with pytest.raises(ModelError, match=r"newer than .*900"):
        Runner(editor.write())


def test_a_task_bundle():
    assert Runner(bundle(only=chain("Neg"))).run(X)["y"][0] == -1
    both = bundle(absolute=chain("Abs"), negative=chain("Neg"))
    assert Runner(both, member="negative.tflite").run(X)["y"][0] == -1
    with pytest.raises(ModelError, match=r"several models.*absolute.tflite, negative.tflite"):
        Runner(both)
    with pytest.raises(ModelError, match="has no member 'other'"):
        Runner(both, member="other")


@pytest.mark.parametrize(
    ("table", "changes", "message"),
    [
        ("nodes", {"inputs": (9,)}, "refers to tensor 9"),
        ("nodes", {"inputs": (-1,)}, "refers to tensor -1"),
        ("nodes", {"inputs": (2,)}, "before anything writes it"),
        ("nodes", {"outputs": (0,)}, "already has a source"),
        ("tensors", {"buffer": 7}, "refers to buffer 7"),
        ("tensors", {"type": 99}, "unknown type 99"),
        ("tensors", {"shape": (-3,)}, "every dimension must be from 0"),
    ],
)
def test_damage_is_named(table, changes, message):
    editor = ModelEditor(load_model(chain("TANH", "Abs")))
    items = getattr(editor.graphs[0], table)
    items[0] = replace(items[0], **changes)
    with pytest.raises(ModelError, match=message):
        Runner(editor.write())


@pytest.mark.parametrize("scales", [(1, None, 1), (1, -1, 1), (1, 1, 1e-9)])
def test_scales_that_make_stocks_add_abort(scales):
    builder = ModelBuilder()
    a, b, result = (scale and Quantization(scale) for scale in scales)
    inputs = [builder.input("a", [1], np.int8, a), builder.input("b", [1], np.int8, b)]
    builder.output(builder.builtin("ADD", inputs, builder.tensor([1], np.int8, result)))
    with pytest.raises(ModelError, match=r"ADD \(node 0\) cannot combine scales"):
        Runner(builder.build())


def test_convolution_groups_that_make_stock_divide_by_zero():
    builder = ModelBuilder()
    inputs = [builder.input("x", [1, 1, 1, 5]), builder.constant(np.ones((2, 1, 1, 1), "f4"))]
    inputs.append(builder.constant([0.0, 0.0]))
    builder.output(builder.builtin("CONV_2D", inputs, options={"stride_w": 1, "stride_h": 1}))
    dies = RUNTIME.profile.release < (2, 2)
    message = "has 5 groups of channels, but 2 filters" if dies else "CONV_2D"
    with pytest.raises(ModelError, match=message):
        Runner(builder.build())


def test_a_subgraph_that_calls_itself():
    editor = ModelEditor(load_model(while_model(1)))
    main = editor.graphs[0]
    main.nodes[0] = with_options(main.nodes[0], "WHILE", {"cond_subgraph_index": 1})
    with pytest.raises(ModelError, match="calls itself"):
        Runner(editor.write())


def test_a_quantized_dimension_that_a_vector_lacks_is_read_as_zero():
    builder = ModelBuilder()
    x = builder.input("x", [2], np.int8, Quantization(1))
    alpha = builder.constant(np.int8([1, 1]), Quantization([2, 3], axis=3))
    builder.output(builder.builtin("PRELU", [x, alpha]), "y")
    with pytest.warns(Notice, match="quantized_dimension"):
        assert Runner(builder.build()).run(np.int8([-1, -1]))["y"].tolist() == [-2, -3]


def test_person_detect_runs_and_tells_a_person_from_a_wall(corpus):
    with pytest.warns(Notice, match="quantized_dimension"):
        runner = Runner(corpus / "models/person_detect.tflite")
    image = pytest.importorskip("PIL.Image").open(corpus / "images/astronaut.png")
    person = np.asarray(image.convert("L").resize((96, 96))).reshape(1, 96, 96, 1) - np.int16(128)
    for x, winner in ((person.astype(np.int8), 1), (np.zeros(person.shape, np.int8), 0)):
        (scores,) = runner.run(x).values()
        assert scores.argmax() == winner


def test_a_file_that_is_overwritten_while_loaded(tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(MODEL)
    runner, x = Runner(path), np.load(EXAMPLES / "edges_int8.npy")
    before = runner.run(x)["edges"]
    path.write_bytes(b"")
    assert_identical(runner.run(x)["edges"], before)


def too_many_nodes():
    editor = ModelEditor(load_model(chain("Abs")))
    editor.graphs[0].nodes *= 100_001
    return editor.write()


def nested_options(depth):
    options = {}
    for _ in range(depth):
        options = {"filter": options}
    return chain("MaxPool", options=options)


def huge_result():
    builder = ModelBuilder()
    column, row = builder.input("x", [10**5, 1]), builder.input("alpha", [10**5])
    builder.output(builder.custom("PRelu", [column, row]))
    return builder.build()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: chain("Abs", shape=[2**16, 2**16]), "the limit is 1,073,741,824"),
        (huge_result, "the limit is 1,073,741,824"),
        (lambda: chain("Abs", shape=[1] * 33), "rank 33; the limit is 32"),
        (too_many_nodes, "100,001 nodes; the limit is 100,000"),
        (lambda: nested_options(40), "nest deeper than the limit of 32"),
    ],
)
@needs_posix
def test_limits_are_refused_under_a_memory_cap(tmp_path, make, message):
    (tmp_path / "model.tflite").write_bytes(make())
    program = """
import resource, sys, tflite_ext
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
try:
    tflite_ext.Runner(sys.argv[1])
except tflite_ext.Error as error:
    print(error)
"""
    assert message in python(program, tmp_path / "model.tflite")


def test_the_size_limit_can_be_moved(monkeypatch):
    monkeypatch.setenv("TFLITE_EXT_MAX_TENSOR_BYTES", "15")
    with pytest.raises(ModelError, match="takes 16 bytes; the limit is 15"):
        Runner(chain("Abs"))
    monkeypatch.setenv("TFLITE_EXT_MAX_TENSOR_BYTES", str(2**35))
    assert tflite_ext.inspect(chain("Abs", shape=[2**16, 2**16]))["inputs"]


def test_a_length_that_passes_the_end_is_damage_and_no_count():
    content = bytearray(chain("Abs"))
    (graph,) = load_model(bytes(content)).root.subgraphs
    words = np.frombuffer(content, "<u4", len(content) // 4)
    (pointer,) = np.flatnonzero(words + 4 * np.arange(words.size) == graph.position)
    words[pointer - 1] = 500_000
    with pytest.raises(ModelError, match="truncated or damaged"):
        load_model(bytes(content))


def test_tables_that_share_one_long_name_cannot_multiply_the_work():
    builder = ModelBuilder()
    builder.output(builder.input("n" * 100_000, [1]))
    editor = ModelEditor(load_model(builder.build()))
    editor.graphs[0].tensors *= 10_000
    with pytest.raises(ModelError, match="far more data than the file holds"):
        Runner(editor.write())


def test_a_root_offset_beyond_the_file():
    with pytest.raises(ModelError, match="truncated or damaged"):
        Runner(struct.pack("<I", 2**31) + MODEL[4:])
