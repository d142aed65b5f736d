"""Models from TensorFlow's converter, with shipped ops and with a user's."""

import math

import numpy as np
import pytest

from support.models import assert_identical, chain
from tflite_ext import ModelBuilder, Runner, op


def run(path, *ops):
    runner = Runner(path, ops=ops)
    generator = np.random.default_rng(0)
    inputs = [generator.normal(size=port.shape).astype(port.dtype) for port in runner.inputs]
    return inputs, list(runner.run(inputs).values())


@pytest.mark.parametrize("name", ["erf_custom", "erf_flex"])
def test_erf(corpus, name):
    (x,), (y,) = run(corpus / "converted" / f"{name}.tflite")
    np.testing.assert_allclose(y, np.vectorize(math.erf)(x), rtol=3e-7)


def test_max_pool_3d(corpus):
    (x,), (y,) = run(corpus / "converted/pool3d_custom.tflite")
    n, d, h, w, c = x.shape
    assert_identical(y, x.reshape(n, d // 2, 2, h // 2, 2, w // 2, 2, c).max(axis=(2, 4, 6)))


def test_max_pool_with_argmax(corpus):
    (x,), outputs = run(corpus / "converted/argmax_custom.tflite")
    values, indices = sorted(outputs, key=lambda y: y.dtype.kind)
    n, h, w, c = x.shape
    assert_identical(values, x.reshape(n, h // 2, 2, w // 2, 2, c).max(axis=(2, 4)))
    assert_identical(x[0].ravel()[indices[0]], values[0])


def test_quantised_abs(corpus):
    runner = Runner(corpus / "converted/abs_q.tflite", builtins="all")
    x = np.linspace(-0.9, 0.9, runner.inputs[0].size, dtype="f4").reshape(runner.inputs[0].shape)
    (y,) = runner.run(x).values()
    np.testing.assert_allclose(y, np.abs(x), atol=0.03)


def test_experimental_implements(corpus):
    @op("MyAbs")
    def my_abs(x, *, alpha, k, mode, flag: bool):
        assert (k, mode, flag) == (3, "same", True)
        return np.abs(x) * np.float32(alpha)

    (x,), (y,) = run(corpus / "converted/impl.tflite", my_abs)
    assert_identical(y, np.abs(x) * np.float32(0.1) + 1)  # the model adds 1


@pytest.mark.parametrize(
    ("path", "name"), [("converted/pyfunc", "PyFunc"), ("models/custom_sinh", "Sinh")]
)
def test_one_line_ops(corpus, path, name):
    (x,), (y,) = run(corpus / f"{path}.tflite", op(name)(np.sinh))
    assert_identical(y, np.sinh(x))


def test_an_op_answers_to_its_flex_name_with_the_same_options(corpus):
    types = []
    add = op("AddV2")(lambda a, b, *, T: types.append(T) or a + b)
    (a, b, c, d), (x, y) = run(corpus / "models/multi_add_flex.tflite", add)
    assert_identical(x, a + (b + c))
    assert_identical(y, d + (b + c))
    assert types == [0, 0, 0]  # float32, as TFLite numbers it


@pytest.mark.parametrize("layout", ["NDHWC", "NCDHW"])
@pytest.mark.parametrize(("name", "reduce"), [("AvgPool3D", np.mean), ("FlexMaxPool3D", np.max)])
def test_same_padding_in_three_dimensions(name, reduce, layout):
    x = np.random.default_rng(0).normal(size=(2, 3, 4, 5, 2)).astype(np.float32)
    expected = np.empty((2, 2, 4, 3, 2), np.float32)
    for d, h, w in np.ndindex(2, 4, 3):
        window = x[:, 2 * d : 2 * d + 2, max(h - 1, 0) : h + 2, 2 * w : 2 * w + 1]
        expected[:, d, h, w] = reduce(window, axis=(1, 2, 3))
    options = {"ksize": [1, 2, 3, 1, 1], "strides": [1, 2, 1, 2, 1], "padding": "SAME"}
    if layout == "NCDHW":
        x, expected = (np.moveaxis(a, -1, 1) for a in (x, expected))
        options |= {"ksize": [1, 1, 2, 3, 1], "strides": [1, 1, 2, 1, 2], "data_format": layout}
    y = Runner(chain(name, shape=x.shape, options=options)).run(x)["y"]
    np.testing.assert_allclose(y, expected, atol=1e-6)


@pytest.mark.parametrize(("with_batch", "expected"), [(False, [1, 2, 0, 2]), (True, [1, 2, 3, 5])])
def test_argmax_indices_are_flat_and_the_first_maximum_wins(with_batch, expected):
    builder = ModelBuilder()
    options = {"ksize": [1, 1, 2, 1], "strides": [1, 1, 2, 1], "padding": "SAME"}
    outputs = [builder.tensor([]), builder.tensor([], np.int64)]
    x = builder.input("x", [2, 1, 3, 1])
    builder.custom(
        "MaxPoolWithArgmax", [x], outputs, options=options | {"include_batch_in_index": with_batch}
    )
    builder.output(outputs[1], "indices")
    x = np.float32([[1, 2, -np.inf], [7, 7, 0]]).reshape(2, 1, 3, 1)
    assert Runner(builder.build()).run(x)["indices"].ravel().tolist() == expected
