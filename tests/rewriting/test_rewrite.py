"""Rewriting custom nodes as builtins, and back."""

import io
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from support.command import python
from support.models import RUNTIME, Stock, assert_identical, chain, if_model, invoke, while_model
from support.paths import EXAMPLES
from tflite_ext import ModelBuilder, Runner, UsageError, inspect, op, rewrite
from tflite_ext.model.load import load_model
from tflite_ext.model.schema import BufferDef, NamedIndex
from tflite_ext.model.write import write_model

pytestmark = pytest.mark.filterwarnings("ignore::tflite_ext.Notice")
X = np.float32([1, -2, 3, -4])


def custom_ops(model):
    return {kind["op"] for kind in inspect(model)["ops"] if kind["custom"]}


@pytest.mark.parametrize("name", ["edges_float", "edges_int8"])
def test_to_builtin_runs_on_stock(name):
    path, x = EXAMPLES / f"{name}.tflite", np.load(EXAMPLES / f"{name}.npy")
    result = rewrite(path, "builtin")
    assert (result.status, len(result.rewritten), result.remaining) == ("match", 4, [])
    np.testing.assert_array_equal(
        invoke(Stock(model_content=result.content), x), Runner(path).run(x)["edges"]
    )


def test_there_and_back(corpus):
    path = corpus / "models/mtcnn_pnet_int8.tflite"
    custom = rewrite(path, "custom")
    assert custom.status == "match" and custom_ops(custom.content) == {"PRelu", "MaxPool"}
    back = rewrite(custom.content, "builtin")
    assert back.status == "match"
    for key in ("ops", "signatures", "metadata", "inputs", "outputs"):
        assert inspect(back.content)[key] == inspect(path)[key]


def test_nodes_in_other_subgraphs():
    assert_identical(invoke(Stock(model_content=rewrite(while_model(3), "builtin").content), X), -X)


def test_what_cannot_be_lowered_is_listed():
    result = rewrite(chain("Abs", "Erf"), "builtin")
    assert [(node.index, node.op) for node in result.remaining] == [(1, "Erf")]
    assert result.status == "match" and custom_ops(result.content) == {"Erf"}
    unknown = rewrite(chain("Abs", "Unknown"), "builtin")
    assert unknown.status == "skipped" and unknown.remaining[0].reason == "nothing implements it"


def test_a_wrong_lowering_fails_the_verification():
    wrong = op("Twice", lower=lambda node, graph: node.inputs[0])(lambda x: 2 * x)
    assert rewrite(chain("Twice"), "builtin", ops=[wrong]).status == "mismatch"


def test_offsets_alignment_metadata_and_an_appended_zip_survive():
    builder, alpha = ModelBuilder(), np.float32([2, 3, 4, 5])
    builder.output(builder.custom("PRelu", [builder.input("x", [4]), builder.constant(alpha)]), "y")
    builder.signature("serve")
    plain = load_model(builder.build())
    tail = plain.content.ljust(4096, b"\0") + alpha.tobytes()
    buffers = [
        BufferDef(),
        BufferDef(offset=4096, size=16),
        BufferDef(np.frombuffer(b"mine", "u1")),
    ]
    root = replace(plain.root, buffers=buffers, metadata=[NamedIndex("note", 2)])
    file = io.BytesIO(write_model(root, tail))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat")

    content = rewrite(file.getvalue(), "builtin").content
    runner = Stock(model_content=content).get_signature_runner("serve")
    assert runner(x=X)["y"].tolist() == [1, -6, 3, -20]
    model = load_model(content)
    assert model.root.buffers[1].offset % 64 == 0
    assert model.root.buffers[model.root.metadata[0].index].data.tobytes() == b"mine"
    assert zipfile.ZipFile(io.BytesIO(content)).read("labels.txt") == b"cat"


def test_selfie_segmentation_needs_no_plugin_afterwards(corpus, tmp_path):
    original, path = corpus / "models/selfie_segmentation.tflite", tmp_path / "portable.tflite"
    path.write_bytes(rewrite(original, "builtin").content)
    program = f"""
import sys
import numpy as np
from {RUNTIME.module.__name__} import Interpreter
golden, interpreter = np.load(sys.argv[2]), Interpreter(sys.argv[1])
interpreter.allocate_tensors()
interpreter.set_tensor(interpreter.get_input_details()[0]["index"], golden["input_0"])
interpreter.invoke()
y = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
assert "tflite_ext" not in sys.modules
print(np.abs(y - golden["output_0"]).max())
"""
    golden = corpus / "golden/selfie_segmentation__astronaut.npz"
    assert float(python(program, path, golden)) < 5e-4
    assert not custom_ops(path)
    assert zipfile.ZipFile(path).read("labels.txt") == zipfile.ZipFile(original).read("labels.txt")


def pools(shape):
    """The declared shape between the two pools is wrong, as ModelBuilder leaves it by default."""
    builder = ModelBuilder()
    x = builder.custom("MaxPool", [builder.input("x", shape)], options={"filter": 2, "strides": 2})
    builder.output(builder.custom("MaxPool", [x], options={"global": True}), "y")
    return builder.build()


def test_nodes_are_lowered_at_the_shapes_that_they_really_have():
    x = np.arange(64, dtype=np.float32).reshape(1, 8, 8, 1)
    content = rewrite(pools(x.shape), "builtin").content
    assert Runner(content, kernels="reference", builtins="none").run(x)["y"].tolist() == [[[[63]]]]


def test_a_twin_for_one_shape_has_no_dynamic_dimensions():
    model, x = pools([-1, -1, -1, 1]), np.ones((2, 4, 6, 1), np.float32)
    assert Runner(rewrite(model, "builtin", x).content).inputs[0].shape_signature == x.shape
    with pytest.raises(UsageError, match="give an input of the shape that you need"):
        rewrite(chain("MaxPool", shape=[1, -1, -1, 1], options={"global": True}), "builtin")


def test_a_result_that_stock_refuses_fails_the_verification():
    def lower(node, graph):
        return graph.builtin("RESHAPE", [node.inputs[0], graph.constant([5])])

    result = rewrite(chain("Same"), "builtin", ops=[op("Same", lower=lower)(lambda x: x)])
    assert result.status == "mismatch" and "stock refused it" in result.reason


def test_a_lowering_in_a_branch_that_was_not_taken_is_verified_too():
    wrong = op("Twice", lower=lambda node, graph: node.inputs[0])(lambda x: 2 * x)
    result = rewrite(if_model("Twice", "TANH"), "builtin", [np.array([False]), X], ops=[wrong])
    assert result.status == "mismatch"
