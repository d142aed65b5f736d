"""What `rewrite` writes is what other tools expect, and every signature is checked at its cost."""

from dataclasses import replace

import numpy as np
import pytest

from support.blockwise import blockwise_model
from support.models import RUNTIME, Stock, assert_identical, invoke
from support.paths import EXAMPLES
from tflite_ext import ModelBuilder, op, rewrite
from tflite_ext.bridge.interpreters.session import Session
from tflite_ext.model.builtin_options import stored_table
from tflite_ext.model.builtins import OPTIONS_TABLES
from tflite_ext.model.editor import ModelEditor
from tflite_ext.model.load import load_model

pytestmark = pytest.mark.filterwarnings("ignore::tflite_ext.Notice")
X = np.float32([1, -2, 3, -4])


def assert_tidy(content):
    model = load_model(content)
    for graph in model.root.subgraphs:
        used = {index for node in graph.nodes for index in node.inputs + node.outputs}
        assert used | {*graph.inputs, *graph.outputs} >= set(range(len(graph.tensors)))
    assert all(stored_table(n.name, n.operator) for n in model.nodes() if n.name in OPTIONS_TABLES)


def signatures(*names):
    """Each signature runs its op inside an IF, beside a constant of its own."""
    builder = ModelBuilder()
    for number, name in enumerate(names):
        branch = builder.subgraph()
        branch.output(branch.custom(name, [branch.input("x", [4])]))
        graph = builder.subgraph() if number else builder
        graph.tensor([7])  # unused, and in front of those that the signature names
        scaled = graph.builtin("MUL", [graph.input("x", [4]), graph.constant(number + 1.0)])
        options = dict.fromkeys(("then_subgraph_index", "else_subgraph_index"), branch.index)
        y = graph.builtin("IF", [graph.constant(True), scaled], graph.tensor([4]), options=options)
        graph.output(y, "y")
        graph.signature(f"s{number}")
    return builder.build()


@pytest.mark.parametrize("name", ["edges_float", "edges_int8"])
def test_no_unused_tensor_and_every_options_table(name):
    editor = ModelEditor(load_model(EXAMPLES / f"{name}.tflite"))
    graph = editor.graphs[0]
    graph.add_builtin("ABS", [source := graph.constant(X)], [graph.tensor(source.shape)])
    graph.nodes[-1] = replace(graph.nodes[-1], builtin_options_type=0, builtin_options=None)
    content = rewrite(editor.write(), "builtin").content
    assert_tidy(content)
    names = [tensor.name for tensor in load_model(content).root.subgraphs[0].tensors]
    assert len(set(names)) == len(names)


def test_signatures_follow_the_tensors_that_move():
    result = rewrite(signatures("Neg", "Abs", "Neg"), "builtin")
    assert result.status == "match"
    assert_tidy(result.content)
    stock = Stock(model_content=result.content)
    for key, expected in {"s0": -X, "s1": 2 * abs(X), "s2": -3 * X}.items():
        assert_identical(stock.get_signature_runner(key)(x=X)["y"], expected)


def test_block_scales_follow_the_tensors_that_move():
    if not RUNTIME.profile.has_block_scales:
        pytest.skip("stock lacks blockwise quantisation")
    builder = blockwise_model("Neg", unused=9)
    content = rewrite(builder.build(), "builtin").content
    y = invoke(Stock(model_content=content), np.ones((1, 64), np.float32))
    np.testing.assert_allclose(y, [[-96, -224]], rtol=0.01)


def test_a_wrong_lowering_in_any_signature_is_found_and_named():
    wrong = op("Twice", lower=lambda node, graph: node.inputs[0])(lambda x: 2 * x)
    result = rewrite(signatures("Neg", "Twice", "Neg"), "builtin", ops=[wrong])
    assert result.status == "mismatch" and "signature 's1'" in result.reason


def test_the_work_grows_with_the_signatures_and_not_their_square(monkeypatch):
    opened, open_session = [], Session.__init__

    def counting(session, entry, setup):
        opened.append(len(entry.model.root.subgraphs))
        open_session(session, entry, setup)

    def subgraphs_opened(count):
        opened.clear()
        assert len(rewrite(signatures(*["Neg"] * count), "builtin").rewritten) == count
        return sum(opened)

    monkeypatch.setattr(Session, "__init__", counting)
    assert 0 < subgraphs_opened(8) < 6 * subgraphs_opened(2)
