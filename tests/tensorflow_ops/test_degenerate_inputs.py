"""Matrices that cannot be factored, and scores that are NaN. The values are TensorFlow 2.19's."""

import numpy as np
import pytest

from tflite_ext import ModelBuilder, OpError, Runner

NAN = np.nan


def run(name, *inputs):
    builder = ModelBuilder()
    ports = [builder.input(f"x{place}", x.shape, x.dtype) for place, x in enumerate(inputs)]
    builder.output(builder.custom(name, ports, builder.tensor(inputs[-1].shape, inputs[0].dtype)))
    (y,) = Runner(builder.build()).run(list(inputs)).values()
    return y


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_cholesky_gives_nan_only_for_the_matrices_that_have_no_factor(dtype):
    good, bad = [[4, 2], [2, 10]], [[1, 2], [2, 1]]
    factor, none = [[2, 0], [1, 3]], [[NAN, 0], [NAN, NAN]]
    y = run("Cholesky", np.array([[good, bad], [good, good]], dtype))
    np.testing.assert_array_equal(y, [[factor, none], [factor, factor]])


@pytest.mark.parametrize("name", ["MatrixInverse", "MatrixSolve"])
@pytest.mark.parametrize(
    "singular",
    [[[0.1, 0.2], [0.3, 0.6]], [[0.7, 0.3], [2.1, 0.9]], [[1e-40, 0], [0, 1]], [[0, 0], [0, 0]]],
)
def test_a_matrix_that_is_singular_in_float32_is_refused(name, singular):
    matrices = np.float32([np.eye(2), singular])
    with pytest.raises(OpError, match="is not invertible"):
        run(name, *[matrices] * (1 + (name == "MatrixSolve")))


def test_a_matrix_that_is_only_badly_scaled_is_inverted():
    y = run("MatrixInverse", np.float32([[0, 2**-60], [2**60, 0]]))
    assert y.tolist() == [[0, 2**-60], [2**60, 0]]


@pytest.mark.parametrize(
    ("scores", "best"),
    [
        ([0.1, NAN, 0.7, 0.2], [2]),
        ([NAN, 0.1, 0.7, 0.2], [2]),
        ([NAN, NAN], [0]),
        # TensorFlow has no order for these, so NaN goes where it does above.
        ([NAN, -np.inf, 0.7, 0.7], [2, 3, 1, 0]),
    ],
)
def test_top_k_puts_nan_last(scores, best):
    builder, k = ModelBuilder(), len(best)
    inputs = [builder.input("x", [len(scores)]), builder.constant(np.int32(k))]
    values, indices = builder.tensor([k]), builder.tensor([k], "int32")
    builder.custom("TopKV2", inputs, [values, indices])
    builder.output(values, "values")
    builder.output(indices, "indices")
    found = Runner(builder.build()).run(np.float32(scores))
    assert found["indices"].tolist() == best
    np.testing.assert_array_equal(found["values"], np.float32(scores)[best])
