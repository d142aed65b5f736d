"""Faults that hide near a tie, behind a given tolerance, or outside a node's results."""

import ctypes

import numpy as np
import pytest

from support.models import chain
from tflite_ext import ModelBuilder, Op, Quantization, compare, op, rewrite

pytestmark = pytest.mark.filterwarnings("ignore::tflite_ext.Notice")
QUARTERS = np.float32([0.5, 0.25, 1.25, 3])


def scaled(factor, ending):
    def lower(node, graph):
        return ending(graph, graph.builtin("MUL", [node.inputs[0], graph.constant(factor)]))

    return lower


def mask(graph, x):
    above = graph.builtin("GREATER", [x, graph.constant(1.0)], graph.tensor(x.shape, bool))
    return graph.builtin("CAST", [above], graph.tensor(x.shape))


def staircase(name):
    return lambda graph, x: graph.builtin(name, [x])


def builtin_model(name):
    builder = ModelBuilder()
    builder.output(builder.builtin(name, [builder.input("a", [4]), builder.input("b", [4])]))
    return builder.build()


@pytest.mark.parametrize(
    ("ending", "right", "wrong"),
    [
        (mask, lambda x: x > 1, lambda x: x >= 1),
        (staircase("FLOOR"), np.floor, lambda x: np.ceil(x) - 1),
        (staircase("ROUND"), np.round, lambda x: np.floor(x + 0.5)),
    ],
)
def test_a_tie_that_nothing_rounded_has_one_right_answer(ending, right, wrong):
    for function, status in ((right, "match"), (wrong, "mismatch")):
        mine = op("Mine", lower=scaled(2.0, ending))(lambda x, f=function: np.float32(f(x * 2)))
        assert compare(chain("Mine"), QUARTERS, ops=[mine]).status == status


@pytest.mark.parametrize("stored", [None, Quantization(1.0)])
def test_a_mask_of_bytes_has_no_step_to_spare(stored):
    def lower(node, graph):
        graph.approximate()
        real = mask(graph, graph.builtin("DEQUANTIZE", node.inputs, graph.tensor([4])))
        y = graph.tensor([4], np.uint8, stored)
        return graph.builtin("QUANTIZE" if stored else "CAST", [real], y)

    builder = ModelBuilder()
    x = builder.input("x", [4], np.uint8, Quantization(0.25))
    builder.output(builder.custom("Above", [x], builder.tensor([4], np.uint8, stored)))
    for function, status in ((np.greater, "match"), (np.less_equal, "mismatch")):
        above = op("Above", lower=lower)(lambda x, f=function: np.uint8(f(x, 4)))
        assert compare(builder.build(), np.uint8([0, 4, 5, 200]), ops=[above]).status == status


def test_a_value_that_was_rounded_may_cross_an_edge():
    x, factor = np.float32([0.7, 0.9, 1.3, 2.1]), 10.0
    precise = op("Mine", lower=scaled(factor, staircase("FLOOR")))(
        lambda x: np.float32(np.floor(x.astype(float) * factor))
    )
    report = compare(chain("Mine"), x, ops=[precise])
    assert report and "moved by up to 1" in report.reason


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("SUB", np.subtract, lambda a, b: b - a),
        ("FLOOR_MOD", np.mod, lambda a, b: np.where(a % b, a % b, b / 2)),
        ("FLOOR_DIV", np.floor_divide, lambda a, b: np.ceil(a / b) - 1),
    ],
)
def test_one_operation_is_held_to_its_result(name, right, wrong):
    inputs = [np.float32([1e4, 10000.01, 10000.02, 9999.99]), np.full(4, 1e4, np.float32)]
    for function, status in ((right, "match"), (wrong, "mismatch")):
        mine = op(name)(lambda a, b, f=function: f(a, b))
        assert compare(builtin_model(name), inputs, ops=[mine]).status == status


@pytest.mark.parametrize("by_node", [False, True])
def test_a_tolerance_for_floats_excuses_no_mask(by_node):
    builder = ModelBuilder()
    y = builder.custom("Abs", [builder.input("x", [4])])
    builder.output(
        builder.builtin("GREATER", [y, builder.constant(0.0)], builder.tensor([4], bool))
    )
    negative = op("Abs")(lambda x: -np.abs(x))
    report = compare(builder.build(), QUARTERS / 1000, ops=[negative], atol=0.1, by_node=by_node)
    assert (report.status, report.first_divergence.op) == ("mismatch", "Abs")
    assert "beyond its own" in report.blame


def test_random_numbers_do_not_hide_a_write_to_an_input():
    @op("Abs")
    def spoiling(x):
        y = np.abs(x)
        ctypes.memset(x.ctypes.data, 0, 4)
        return y

    builder = ModelBuilder()
    x = builder.builtin("TANH", [builder.input("x", [4])])
    noise = builder.builtin("RANDOM_UNIFORM", [builder.constant([4])], builder.tensor([4]))
    total = builder.builtin("ADD", [builder.custom("Abs", [x]), x])
    builder.output(builder.builtin("ADD", [total, noise]))
    assert compare(builder.build(), QUARTERS)
    report = compare(builder.build(), QUARTERS, ops=[spoiling])
    assert report.status == "mismatch" and "writes to its input" in report.blame


def test_the_replay_finds_a_write_to_another_nodes_tensor():
    addresses = []

    class Spoiling(Op):
        name = "Abs"

        def eval(self, node):
            node.outputs[0].data[...] = np.abs(node.inputs[0].data)
            addresses.append(node.inputs[0].data.ctypes.data)
            if node.index == 2:
                ctypes.memset(addresses[-2], 0, 4)

    builder = ModelBuilder()
    x = builder.builtin("TANH", [builder.input("x", [4])])
    builder.output(builder.builtin("ADD", [builder.custom("Abs", [builder.custom("Abs", [x])]), x]))
    report = compare(builder.build(), QUARTERS, ops=[Spoiling])
    assert report.status == "mismatch" and "the outputs are not ours" in report.blame


@pytest.mark.parametrize("name", ["RandomUniform", "TruncatedNormal"])
def test_tensorflows_generators_start_anew_for_each_sample(name):
    builder = ModelBuilder()
    options = {"seed": 3, "seed2": 4}
    noise = builder.custom(name, [builder.constant([4])], builder.tensor([4]), options=options)
    builder.output(builder.custom("Abs", [noise]))
    builder.output(builder.custom("Neg", [builder.input("x", [4])]))
    seen = []
    watching = op("Abs")(lambda x: seen.append(x.tolist()) or np.abs(x))
    compare(builder.build(), samples=3, ops=[watching])
    assert len(seen) >= 3 and all(values == seen[0] for values in seen)


def test_tensorflows_random_numbers_do_not_block_a_rewrite():
    builder = ModelBuilder()
    noise = builder.custom("FlexRandomUniform", [builder.constant([4])], builder.tensor([4]))
    builder.output(builder.custom("Abs", [noise]))
    rewritten = rewrite(builder.build(), "builtin")
    assert rewritten.status == "match" and "draws random numbers" in rewritten.reason
