"""Random inputs must run, and must give the ops something to do."""

import numpy as np
import pytest

from support.models import chain
from tflite_ext import ModelBuilder, Notice, OpError, RunError, Runner
from tflite_ext.bridge.interpreters.session import Setup
from tflite_ext.bridge.settings import Settings
from tflite_ext.io.random_data import random_inputs, suspecting_random_data
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import load_model

TABLE = np.arange(30, dtype=np.float32).reshape(10, 3)


def drawn(model, seed=0):
    return random_inputs(Entry.of(load_model(model)), seed, Setup(Settings.of()))


def one_node(name, operands, shape, dtype=np.float32, **options):
    """An operand that is a list is the shape of an int32 input, and any other is a constant."""
    builder = ModelBuilder()
    inputs = [
        builder.input(f"x{n}", x, np.int32) if isinstance(x, list) else builder.constant(x)
        for n, x in enumerate(operands)
    ]
    builder.output(builder.builtin(name, inputs, builder.tensor(shape, dtype), options=options))
    return builder.build()


@pytest.mark.parametrize(
    "model",
    [
        one_node("RANGE", [[], [], []], [-1], np.int32),
        one_node("GATHER", [TABLE, [20]], [10, 20], axis=1),
        one_node("GATHER_ND", [TABLE, [20, 2]], [20]),
        one_node("EMBEDDING_LOOKUP", [[20], TABLE], [20, 3]),
        one_node("FILL", [[2], 1.0], [-1, -1]),
        one_node("RESHAPE", [TABLE, [3]], [2, 3, 5]),
        one_node("TILE", [TABLE, [2]], [-1, -1]),
        one_node("PAD", [TABLE, [2, 2]], [-1, -1]),
        one_node("SLICE", [TABLE, [2], [2]], [-1, -1]),
        one_node("TRANSPOSE", [TABLE, [2]], [10, 3]),
        one_node("SEGMENT_SUM", [TABLE, [10]], [-1, 3]),
        one_node("REVERSE_SEQUENCE", [TABLE, [10]], [10, 3], seq_dim=1),
        one_node("SCATTER_ND", [[10, 1], TABLE, [2]], [4, 3]),
        one_node("FLOOR_DIV", [[50], [50]], [50], np.int32),
        one_node("POW", [[50], [50]], [50], np.int32),
        one_node("SUM", [TABLE, []], [3]),
    ],
    ids=lambda model: load_model(model).op_names[0],
)
def test_lengths_and_indices_are_usable(model):
    runner = Runner(model)
    assert all(y.size for seed in range(8) for y in runner.run(drawn(model, seed)).values())


def test_tokens_reach_the_whole_table_through_a_branch_and_a_keras_embedding():
    builder = ModelBuilder()
    branch = builder.subgraph()
    indices = branch.builtin("CAST", [branch.input("x", [200])], branch.tensor([200], np.int32))
    is_negative = branch.builtin("LESS", [indices, branch.constant(0)], branch.tensor([200], bool))
    wrapped = branch.builtin("ADD", [indices, branch.constant(10)])
    indices = branch.builtin("SELECT", [is_negative, wrapped, indices], branch.tensor([200], "i4"))
    branch.output(branch.builtin("GATHER", [branch.constant(TABLE), indices]))
    inputs = [builder.constant(True), builder.input("tokens", [200])]
    options = {"then_subgraph_index": 1, "else_subgraph_index": 1}
    builder.output(builder.builtin("IF", inputs, builder.tensor([200, 3]), options=options))
    builder.output(builder.custom("Abs", [builder.input("other", [200], np.int32)]))
    tokens, other = drawn(builder.build())
    assert set(tokens.tolist()) == set(range(10))
    assert other.min() < 0 < other.max()


def test_complex_values_and_text():
    builder = ModelBuilder()
    builder.output(builder.input("z", [50], np.complex64))
    builder.output(builder.input("text", [4, 2], "string"))
    z, text = drawn(builder.build())
    assert z.dtype == np.complex64 and z.imag.min() < 0 < z.imag.max()
    assert text.shape == (4, 2) and len({line.decode() for line in text.flat}) > 4


@pytest.mark.parametrize(("window", "size"), [(3, 32), (100, 128)])
def test_a_dynamic_dimension_gets_a_size_that_runs(window, size):
    options = {"filter": window, "padding": "VALID"}
    with pytest.warns(Notice, match=rf"random data is \[1, {size}, {size}, 2\]"):
        (x,) = drawn(chain("MaxPool", shape=[-1, -1, -1, 2], options=options))
    assert x.shape == (1, size, size, 2)


def test_a_failure_says_to_give_inputs():
    options = {"filter": 5000, "padding": "VALID"}
    with pytest.raises(OpError, match="give `inputs`"):
        drawn(chain("MaxPool", shape=[1, -1, -1, 2], options=options))
    model = one_node("GATHER", [TABLE, [1]], [1, 3])
    with pytest.raises(RunError, match=r"GATHER.*give `inputs`"), suspecting_random_data():
        Runner(model).run(np.int32([10]))
