import itertools

import numpy as np
import pytest
from gpu_nodes import (
    CEIL,
    GEOMETRIES,
    HUGE_WINDOWS,
    LARGE,
    PLAIN,
    POOLS,
    RESCALED,
    SAME_3X3,
    SAME_SCALE,
    VARIATIONS,
    check,
    evaluated,
    pool_values,
    special_windows,
)

from tflite_ext.backends.opencl.pool import pool_recipe
from tflite_ext.core.tensor import Quantization
from tflite_ext.ops import AveragePool, L2Pool, MaxPool
from tflite_ext.ops.pool.plan import KERNEL_TYPES

TYPES = [
    pytest.param(op, dtype, scales, id=f"{op.name}-{dtype}-{label}")
    for op in POOLS
    for dtypes, scales, label in [
        ([name for name in op.types if name in KERNEL_TYPES], PLAIN, "plain"),
        (op.quantized_types, SAME_SCALE, "same-scale"),
        (op.quantized_types, RESCALED, "rescaled"),
    ]
    for dtype in dtypes
]


@pytest.mark.parametrize(("op", "dtype", "scales"), TYPES)
def test_every_type_with_every_option(opencl, op, dtype, scales):
    x = pool_values((2, 11, 13, 10), dtype)
    for geometry, variation in itertools.product(GEOMETRIES, VARIATIONS):
        check(opencl, op, [x], scales, geometry | variation)


@pytest.mark.parametrize(
    ("kernel", "op", "dtype", "channels", "scales", "options"),
    [
        ("pool_strips", MaxPool, "float32", 32, PLAIN, SAME_3X3 | {"strides": 2}),
        ("pool_strips", AveragePool, "float32", 32, PLAIN, SAME_3X3 | {"activation": "RELU"}),
        ("pool_strips", L2Pool, "float16", 10, PLAIN, CEIL | {"exclude_padding": False}),
        ("pool_strips", AveragePool, "int8", 16, SAME_SCALE, CEIL),
        ("pool_strips", MaxPool, "int16", 70, RESCALED, SAME_3X3 | {"layout": "NCHW"}),
        ("pool_across", L2Pool, "uint8", 12, RESCALED, {"filter": 8, "strides": 5}),
        ("pool_across", AveragePool, "int16", 2, SAME_SCALE, {"global": True}),
        ("pool_windows", AveragePool, "float16", 8, PLAIN, CEIL | {"mixed_precision": False}),
    ],
)
def test_a_large_tensor(opencl, kernel, op, dtype, channels, scales, options):
    x = pool_values((LARGE // (133 * 127 * channels) + 1, 133, 127, channels), dtype)
    recipe = pool_recipe(evaluated(op, [x], scales, options).plan)
    assert (recipe.program.specialized, recipe.steps[0].kernel) == (True, kernel)
    check(opencl, op, [x], scales, options)


@pytest.mark.parametrize("op", POOLS)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("activation", ["NONE", "RELU"])
def test_every_window_of_special_floats(opencl, op, dtype, activation):
    x = special_windows(dtype)
    check(opencl, op, [x], options={"filter": 2, "activation": activation})


def test_max_of_a_large_tensor_keeps_the_first_of_two_zeros(opencl):
    x = np.random.default_rng(0).choice(np.float32([0, -0.0, np.nan, -1]), (2, 133, 127, 32))
    y = check(opencl, MaxPool, [x], options=SAME_3X3 | {"strides": 2})
    assert 0.4 < np.signbit(y).mean() < 0.6


@pytest.mark.parametrize(("op", "dtype"), [(AveragePool, "int16"), (L2Pool, "uint8")])
@pytest.mark.parametrize("ratio", [1e-30, 0.5, 1.5, 1e30])
def test_ties_and_extreme_ratios(opencl, op, dtype, ratio):
    x = np.arange(256).astype(dtype).reshape(1, 1, -1, 1)
    for width in (1, 2):
        check(opencl, op, [x], (Quantization(ratio, 100), Quantization(1)), {"filter": [1, width]})


def test_a_sum_may_outgrow_32_bits(opencl):
    x = np.full((1, 257, 257, 1), 32767, np.int16)
    assert check(opencl, AveragePool, [x], (Quantization(1),) * 2, {"global": True}).item() == 32767


@pytest.mark.parametrize("op", POOLS)
@pytest.mark.parametrize(("dtype", "scales"), [("float32", PLAIN), ("int8", SAME_SCALE)])
@pytest.mark.parametrize(
    "options",
    HUGE_WINDOWS,
)
def test_huge_windows_visit_only_real_cells(opencl, op, dtype, scales, options):
    check(opencl, op, [pool_values((2, 9, 8, 3), dtype)], scales, options | {"padding": "SAME"})


@pytest.mark.parametrize("shape", [(0, 9, 9, 2), (1, 0, 9, 2), (1, 9, 0, 2), (1, 9, 9, 0)])
@pytest.mark.parametrize("size", [3, 9])
def test_an_empty_tensor(opencl, shape, size):
    options = {"filter": size, "padding": "SAME"}
    assert check(opencl, MaxPool, [np.zeros(shape, np.float32)], options=options).shape == shape
