"""What every TensorFlow op does with its attributes, its shapes and the size limit."""

import importlib.util

import numpy as np
import pytest

from tflite_ext import Interpreter, ModelBuilder, OpError, Quantization, Runner, UsageError


def one_node(name, inputs, output="float32", **options):
    """An input is a constant, or the shape and type of one to feed."""
    builder = ModelBuilder()
    tensors = [
        builder.input(f"x{i}", *x) if isinstance(x, tuple) else builder.constant(x)
        for i, x in enumerate(inputs)
    ]
    builder.output(builder.custom(name, tensors, builder.tensor([], output), options=options), "y")
    return builder.build()


ROW = ([1, 3], "float32")


@pytest.mark.parametrize(
    ("name", "inputs", "options", "message"),
    [
        ("Sinh", [ROW], {"fast": True}, "attribute 'fast', which is not implemented"),
        ("BiasAdd", [ROW, [1.0] * 3], {"data_format": "NCDHW"}, "data_format is 'NCDHW'"),
        ("Cumsum", [ROW, 1], {"reverse": "yes"}, "reverse is 'yes'"),
        ("Einsum", [ROW], {}, "needs the attribute 'equation'"),
        ("Sinh", [ROW, ROW], {}, r"has 2 input\(s\); it needs 1"),
        ("Sinh", [([3], "int32")], {}, "x is int32; its types are float16"),
        ("AddV2", [ROW, [1, 2, 3]], {}, "x is float32 but y is int32"),
        ("Less", [ROW, ROW], {}, "output is float32; its types are bool"),
        ("Transpose", [ROW, [0, 0]], {}, "must name each axis once"),
    ],
)
def test_refusals_come_in_prepare_and_name_the_cause(name, inputs, options, message):
    with pytest.raises(OpError, match=rf"^{name} \(node 0\): .*{message}"):
        Runner(one_node(name, inputs, **options))


def test_scales_are_never_ignored():
    model = one_node("Square", [([3], "int8", Quantization(0.5))], "int8")
    with pytest.raises(OpError, match="is quantised"):
        Runner(model)


def test_constants_settle_the_shape_before_any_run():
    interpreter = Interpreter(model_content=one_node("FlexTile", [ROW, [2, 2]]))
    interpreter.allocate_tensors()
    assert interpreter.get_output_details()[0]["shape"].tolist() == [2, 6]


def test_shapes_from_data_follow_each_run():
    runner = Runner(one_node("FlexTile", [ROW, ([2], "int32")]))
    x = np.float32([[1, 2, 3]])
    for multiples in ([2, 1], [0, 4], [1, 3]):
        y = runner.run([x, np.int32(multiples)])["y"]
        np.testing.assert_array_equal(y, np.tile(x, multiples), strict=True)


@pytest.mark.parametrize(
    ("name", "inputs"),
    [("Fill", ["sizes", 1.0]), ("Tile", [[[1.0]], "sizes"]), ("RandomUniform", ["sizes"])],
)
def test_the_size_limit_holds_before_numpy_allocates(name, inputs):
    runner = Runner(one_node(name, [([2], "int32") if x == "sizes" else x for x in inputs]))
    with pytest.raises(OpError, match="the limit is"):
        runner.run([np.int32([2**30, 2**30])])


def test_a_seeded_generator_moves_on_as_tensorflows_does():
    runner = Runner(one_node("FlexRandomUniform", [[2]], seed=87654321, seed2=10))
    runs = [runner.run([])["y"].tolist() for _ in range(2)]
    np.testing.assert_array_equal(
        np.float32(runs), np.float32([[0.1585741, 0.16258383], [0.78450465, 0.8836317]])
    )


def test_an_unseeded_generator_differs_every_time():
    model = one_node("FlexRandomStandardNormal", [[40_000]])
    first, second = (Runner(model).run([])["y"] for _ in range(2))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.05
    assert abs(first.mean()) < 0.05 and abs(first.std() - 1) < 0.05


def test_only_philox_is_implemented():
    words = [np.uint64([1]), np.uint64([2, 3])]
    with pytest.raises(OpError, match="alg is 2; implemented is Philox"):
        Runner(one_node("FlexStatelessRandomUniformV2", [[2], *words, 2])).run([])


def test_the_fallback_is_asked_for_by_name():
    model = one_node("Sinh", [ROW])
    with pytest.raises(UsageError, match='must be "tensorflow"'):
        Runner(model, fallback="torch")
    if not importlib.util.find_spec("tensorflow"):
        with pytest.raises(UsageError, match="pip install tensorflow"):
            Runner(model, fallback="tensorflow")
