"""Making models with `ModelBuilder`."""

import numpy as np
import pytest

from support.models import Stock, invoke
from tflite_ext import ModelBuilder, UsageError, inspect

X = np.float32([[0, np.log(3)]])


def on_stock(name, **options):
    builder = ModelBuilder()
    builder.output(builder.builtin(name, [builder.input("x", [None, 2])], options=options))
    return invoke(Stock(model_content=builder.build()), X)


def test_options_reach_stock():
    assert on_stock("RESHAPE", new_shape=[2, 1]).shape == (2, 1)
    np.testing.assert_allclose(on_stock("SOFTMAX"), [[0.25, 0.75]], rtol=1e-6)
    np.testing.assert_allclose(on_stock("SOFTMAX", beta=2), [[0.1, 0.9]], rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("Softmax", {}, "no builtin op"),
        ("ADD", {"activation": "RELU"}, "it has fused_activation_function"),
        ("ADD", {"fused_activation_function": "GELU"}, "must be one of NONE"),
        ("LEAKY_RELU", {"alpha": "0.1"}, "must be a number"),
        ("GATHER", {"axis": 1.5}, "cannot hold 1.5"),
        ("TANH", {"alpha": 1}, "takes no options"),
    ],
)
def test_bad_builtins(name, options, message):
    with pytest.raises(UsageError, match=message):
        on_stock(name, **options)


def test_only_a_graphs_own_tensors_can_be_used():
    builder = ModelBuilder()
    x = builder.input("x", [1])
    for inputs, message in [
        ([x], "another subgraph"),
        ([X], "use constant"),
        (x, "must be a list"),
    ]:
        with pytest.raises(UsageError, match=message):
            builder.subgraph().custom("Abs", inputs)


def test_numpy_values_and_types_as_custom_options():
    builder = ModelBuilder()
    options = {"T": np.int32, "sizes": np.arange(2), "rate": np.float32(0.5)}
    builder.output(builder.custom("Mine", [builder.input("x", [1])], options=options))
    assert inspect(builder.build())["custom_nodes"][0]["options"] == {
        "T": 2,
        "sizes": [0, 1],
        "rate": 0.5,
    }
