import itertools

import numpy as np
import pytest
from gpu_nodes import (
    LARGE,
    NO_SCALES,
    PLAIN,
    RESCALED,
    UNUSUAL_SHAPES,
    check,
    every_value,
    random_values,
)

from tflite_ext.core.tensor import Quantization
from tflite_ext.ops import Abs, Neg, PRelu

SCALES = (Quantization(0.05, 7), Quantization(0.004, 3), Quantization(0.031, 12))
RATIOS = [2.0**-40, 2.0**-31, 1e-3, 0.25, 0.5, 1, 1.1, 2.0**17, 2.0**35]


@pytest.mark.parametrize("op", [Abs, Neg])
@pytest.mark.parametrize("dtype", Abs.types)
def test_sign_of_plain_values(opencl, op, dtype):
    check(opencl, op, [random_values((7, 11, 13), dtype)])


@pytest.mark.parametrize("op", [Abs, Neg])
@pytest.mark.parametrize("dtype", Abs.quantized_types)
def test_sign_of_every_quantised_value(opencl, op, dtype):
    for ratio in RATIOS:
        check(opencl, op, [every_value(dtype)], (Quantization(ratio, 9), Quantization(1, 4)))


def test_rescaling_rounds_twice(opencl):
    x = np.arange(8, dtype=np.int8)
    y = check(opencl, Abs, [x], (Quantization(0.25), Quantization(1)))
    assert y.tolist() == [0, 1, 1, 1, 1, 2, 2, 2]


@pytest.mark.parametrize(
    ("op", "dtype", "scales"), [(Neg, "float32", PLAIN), (Abs, "int8", RESCALED)]
)
def test_sign_of_a_large_tensor_with_a_tail(opencl, op, dtype, scales):
    check(opencl, op, [random_values(LARGE + 15, dtype)], scales)


@pytest.mark.parametrize("dtype", PRelu.types)
def test_float_prelu(opencl, dtype):
    if dtype == "float64" and not opencl.device.has_float64:
        pytest.skip("the device has no float64")
    x, alpha = random_values((600, 1), dtype), random_values(300, dtype, seed=1)
    check(opencl, PRelu, [x, alpha], NO_SCALES)


def test_prelu_of_every_float16(opencl):
    alpha = np.float16([[0.1], [-3.3], [0], [6e-8], [np.inf]])
    check(opencl, PRelu, [every_value("float16"), alpha], NO_SCALES)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_prelu_of_every_pair_of_bytes(opencl, dtype):
    values = every_value(dtype)
    for ratio in RATIOS:
        check(opencl, PRelu, [values[:, None], values], (Quantization(ratio, 9), *SCALES[1:]))


@pytest.mark.parametrize("alpha_dtype", ["int8", "int16"])
def test_prelu_of_every_int16(opencl, alpha_dtype):
    limits = np.iinfo(alpha_dtype)
    alpha = np.array([[limits.min], [77], [limits.max]], alpha_dtype)
    for ratio in RATIOS:
        # With these zero points, a product of input and alpha needs 33 bits.
        scales = Quantization(ratio, 32767), Quantization(1e-5, limits.max), Quantization(1, -5)
        check(opencl, PRelu, [every_value("int16"), alpha], scales)


def test_prelu_broadcasts_either_operand_along_any_axis(opencl):
    sizes = (2, 3, 4, 5)
    for masks in itertools.product([(1, 1), (1, 0), (0, 1)], repeat=len(sizes)):
        shapes = np.where(np.transpose(masks), sizes, 1)
        arrays = [random_values(shape, "float32", seed) for seed, shape in enumerate(shapes)]
        check(opencl, PRelu, arrays, NO_SCALES)


@pytest.mark.parametrize(
    ("x_shape", "alpha_shape"),
    UNUSUAL_SHAPES,
)
def test_prelu_of_unusual_shapes(opencl, x_shape, alpha_shape):
    arrays = [-abs(random_values(x_shape, "float32")), random_values(alpha_shape, "float32", 1)]
    check(opencl, PRelu, list(map(np.asarray, arrays)), NO_SCALES)


def per_channel(count, axis):
    return Quantization(np.linspace(0.001, 0.02, count), np.arange(count) - 2, axis)


@pytest.mark.parametrize("axis", range(3))
def test_prelu_with_a_scale_for_each_channel(opencl, axis):
    x, alpha = random_values((2, 3, 4, 5), "int8"), random_values((3, 4, 5), "int8", seed=1)
    check(opencl, PRelu, [x, alpha], (SCALES[0], per_channel(alpha.shape[axis], axis), SCALES[2]))


@pytest.mark.parametrize(
    ("dtype", "x_shape", "alpha_dtype", "alpha_shape", "scales"),
    [
        ("float32", (2, 128, 64, 64), "float32", (64,), NO_SCALES),
        ("float16", (3, 35, 100, 100), "float16", (35, 1, 1), NO_SCALES),
        ("int8", (2**15, 32), "int8", (32,), (SCALES[0], per_channel(32, 0), SCALES[2])),
        ("int16", (90_000, 1), "int8", (12,), SCALES),
    ],
)
def test_prelu_of_a_large_tensor(opencl, dtype, x_shape, alpha_dtype, alpha_shape, scales):
    arrays = [random_values(x_shape, dtype), random_values(alpha_shape, alpha_dtype, seed=1)]
    assert check(opencl, PRelu, arrays, scales).size >= LARGE


def test_sign_of_an_empty_tensor(opencl):
    assert check(opencl, Abs, [np.zeros((3, 0), np.float32)]).shape == (3, 0)
