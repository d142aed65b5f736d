"""A sample that holds NaN or infinity runs on kernels that keep them."""

import numpy as np
import pytest

import tflite_ext
from support.models import assert_identical
from tflite_ext import ModelBuilder, Runner

SHAPE = (1, 4, 4, 3)
ONES = np.ones(SHAPE, np.float32)
SAME = {"padding": "SAME"}


def model(name):
    """The builtin, after an ADD that stock's own kernel would clamp."""
    builder = ModelBuilder()
    x = builder.input("x", SHAPE)
    x = builder.builtin("ADD", [x, x])

    def ones(*shape):
        return builder.constant(np.ones(shape, np.float32))

    others, shape, options = {
        "AVERAGE_POOL_2D": lambda: ([], SHAPE, SAME | {"filter_width": 2, "filter_height": 2}),
        "CONV_2D": lambda: ([ones(1, 3, 3, 3), ones(1)], (1, 4, 4, 1), SAME),
        "DEPTHWISE_CONV_2D": lambda: ([ones(1, 3, 3, 3), ones(3)], SHAPE, SAME),
        "BATCH_MATMUL": lambda: ([ones(3, 3)], SHAPE, {}),
        "MEAN": lambda: ([builder.constant([1, 2])], (1, 3), {}),
        "SUM": lambda: ([builder.constant([1, 2])], (1, 3), {}),
    }.get(name, lambda: ([], SHAPE, {}))()
    builder.output(builder.builtin(name, [x, *others], builder.tensor(shape), options=options), "y")
    return builder.build()


def holding(value):
    x = ONES.copy()
    x.flat[0] = value
    return x


@pytest.mark.parametrize(
    "name",
    [
        "AVERAGE_POOL_2D",
        "CONV_2D",
        "DEPTHWISE_CONV_2D",
        "BATCH_MATMUL",
        "MEAN",
        "SUM",
        "EXP",
        "TANH",
    ],
)
def test_they_reach_the_output_and_other_samples_keep_their_bits(name):
    runner, plain = Runner(model(name)), Runner(model(name), builtins="none").run(ONES / 3)["y"]
    for _ in range(2):
        assert np.isnan(runner.run(holding(np.nan))["y"].flat[0])
        assert runner.run(holding(np.inf))["y"].flat[0] == (1 if name == "TANH" else np.inf)
        assert_identical(runner.run(ONES / 3)["y"], plain)


def test_an_op_keeps_its_state_across_such_a_sample():
    class Count(tflite_ext.Op):
        name, count = "Count", 0

        def prepare(self, node):
            node.outputs[0].resize(node.inputs[0].shape)

        def eval(self, node):
            self.count += 1
            node.outputs[0].data[...] = node.inputs[0].data * self.count

    builder = ModelBuilder()
    counted = builder.custom("Count", [builder.input("x", SHAPE)])
    builder.output(builder.builtin("TANH", [builder.builtin("EXP", [counted])]), "y")
    builder.output(counted, "count")
    runner = Runner(builder.build(), ops=[Count])
    for _ in range(2):
        results = [runner.run(holding(value)) for value in (1, np.nan, 1)]
        assert [r["count"].flat[1] for r in results] == [1, 2, 3]
        assert [np.isnan(r["y"].flat[0]) for r in results] == [False, True, False]
        runner.reset()


def test_a_comparison_shows_what_a_runner_gives():
    report = tflite_ext.compare(model("AVERAGE_POOL_2D"), holding(np.nan))
    assert np.isnan(report.outputs["y"].flat[0])
