import itertools

import numpy as np
import pytest
from gpu_nodes import (
    CEIL,
    GEOMETRIES,
    HUGE_WINDOWS,
    LARGE,
    NO_SCALES,
    POOLS,
    SAME_3X3,
    UNUSUAL_SHAPES,
    VARIATIONS,
    check,
    evaluated,
    every_value,
    launched,
    pool_values,
    random_values,
    special_windows,
)

from tflite_ext.backends.wgpu.recipes import pool_recipe
from tflite_ext.ops import Abs, AveragePool, L2Pool, MaxPool, Neg, PRelu

each_float = pytest.mark.parametrize("dtype", ["float16", "float32"])


def check_pool(wgpu, op, x, options):
    """A maximum is exact. WGSL lets a quotient be 2.5 steps off, and a root about 4 more."""
    if op is MaxPool:
        return check(wgpu, op, [x], options=options)
    node = evaluated(op, [x], options=options)
    actual, expected = launched(wgpu, node), node.outputs[0].data
    limits = np.finfo(x.dtype)
    if x.dtype == np.float16:
        rtol, atol = limits.eps, limits.smallest_subnormal
    elif op is AveragePool:
        rtol, atol = 3 * limits.eps, limits.tiny  # subnormals may be flushed
    else:
        rtol, atol = 6 * limits.eps, np.sqrt(limits.tiny)
    np.testing.assert_allclose(actual.astype(float), expected, rtol, atol, err_msg=str(options))
    return actual


@pytest.mark.parametrize("op", [Abs, Neg])
@each_float
def test_sign_of_any_number_of_values(wgpu, op, dtype):
    for count in (0, 1, 2, 7, 8, 9, 1001):
        check(wgpu, op, [random_values(count, dtype)])


def test_a_tensor_may_need_more_groups_than_a_row_of_the_grid_holds(wgpu):
    x = np.arange(65535 * 128 * 4 + 5, dtype=np.uint32).view(np.float32)
    check(wgpu, Neg, [x])


@each_float
def test_prelu_of_special_values(wgpu, dtype):
    x, alpha = random_values((601, 1), dtype), random_values(301, dtype, seed=1)
    check(wgpu, PRelu, [x, alpha], NO_SCALES)


def test_prelu_of_every_float16(wgpu):
    alpha = np.float16([[0.1], [-3.3], [0], [0.5], [1.5], [6e-8], [np.inf]])
    check(wgpu, PRelu, [every_value("float16"), alpha], NO_SCALES)


def test_prelu_keeps_subnormals_and_rounds_them_once(wgpu):
    rng = np.random.default_rng(0)
    # Every exponent, and so few digits that many products are ties.
    digits = rng.integers(0, 2**23, 1000) & rng.choice([-1, -(2**20), 7], 1000)
    exponents = rng.integers(0, 256, 1000) * (rng.random(1000) < 0.8)
    values = (exponents << 23 | digits).astype(np.uint32).view(np.float32)
    y = check(wgpu, PRelu, [-values[:, None], values], NO_SCALES)
    assert ((y != 0) & (abs(y) < np.finfo(np.float32).tiny)).mean() > 0.05


@each_float
def test_prelu_broadcasts_either_operand_along_any_axis(wgpu, dtype):
    sizes = (2, 3, 4, 5)
    for masks in itertools.product([(1, 1), (1, 0), (0, 1)], repeat=len(sizes)):
        shapes = np.where(np.transpose(masks), sizes, 1)
        arrays = [random_values(shape, dtype, seed) for seed, shape in enumerate(shapes)]
        check(wgpu, PRelu, arrays, NO_SCALES)


@pytest.mark.parametrize(("x_shape", "alpha_shape"), UNUSUAL_SHAPES)
def test_prelu_of_unusual_shapes(wgpu, x_shape, alpha_shape):
    arrays = [-abs(random_values(x_shape, "float16")), random_values(alpha_shape, "float16", 1)]
    check(wgpu, PRelu, list(map(np.asarray, arrays)), NO_SCALES)


@pytest.mark.parametrize(
    ("dtype", "x_shape", "alpha_shape"),
    [
        ("float32", (2, 128, 64, 64), (64,)),
        ("float16", (3, 35, 100, 100), (35, 1, 1)),
        ("float16", (90_001, 1), (12,)),
        ("float16", (70_001, 16), (16,)),
        ("float16", (150_001, 7), (7,)),
    ],
)
def test_prelu_of_a_large_tensor(wgpu, dtype, x_shape, alpha_shape):
    arrays = [random_values(x_shape, dtype), random_values(alpha_shape, dtype, seed=1)]
    assert check(wgpu, PRelu, arrays, NO_SCALES).size >= LARGE


@pytest.mark.parametrize("op", POOLS)
@each_float
def test_every_pool_with_every_option(wgpu, op, dtype):
    x = pool_values((3, 11, 13, 11), dtype)
    for geometry, variation in itertools.product(GEOMETRIES, VARIATIONS):
        check_pool(wgpu, op, x, geometry | variation)


@pytest.mark.parametrize(
    ("kernel", "op", "dtype", "channels", "options"),
    [
        ("pool_strips", MaxPool, "float32", 32, SAME_3X3 | {"strides": 2}),
        ("pool_strips", MaxPool, "float16", 4, CEIL | {"activation": "RELU6"}),
        ("pool_strips", AveragePool, "float32", 32, SAME_3X3 | {"activation": "RELU"}),
        ("pool_strips", L2Pool, "float16", 12, CEIL | {"exclude_padding": False}),
        ("pool_across", MaxPool, "float16", 12, {"filter": 8, "strides": 5}),
        ("pool_across", AveragePool, "float32", 3, {"global": True}),
        ("pool_windows", MaxPool, "float16", 71, SAME_3X3 | {"layout": "NCHW"}),
        ("pool_windows", AveragePool, "float16", 8, CEIL | {"mixed_precision": False}),
    ],
)
def test_a_pool_of_a_large_tensor(wgpu, kernel, op, dtype, channels, options):
    x = pool_values((LARGE // (133 * 127 * channels) + 1, 133, 127, channels), dtype)
    recipe = pool_recipe(evaluated(op, [x], options=options).plan)
    assert (recipe.program.specialized, recipe.steps[0].kernel) == (True, kernel)
    check_pool(wgpu, op, x, options)


@pytest.mark.parametrize("op", POOLS)
@each_float
@pytest.mark.parametrize("activation", ["NONE", "RELU"])
def test_every_window_of_special_floats(wgpu, op, dtype, activation):
    check_pool(wgpu, op, special_windows(dtype), {"filter": 2, "activation": activation})


def test_float16_sums_are_rounded_at_every_cell(wgpu):
    x = pool_values((2, 8, 8, 50), "float16")
    # Dividing by 64 is exact on any device, so every bit must agree.
    y = check(wgpu, AveragePool, [x], options={"global": True, "mixed_precision": False})
    assert (y != check(wgpu, AveragePool, [x], options={"global": True}))[1].any()


def test_max_of_a_large_tensor_keeps_the_first_of_two_zeros(wgpu):
    x = np.random.default_rng(0).choice(np.float32([0, -0.0, np.nan, -1]), (2, 133, 127, 32))
    y = check(wgpu, MaxPool, [x], options=SAME_3X3 | {"strides": 2})
    assert 0.4 < np.signbit(y).mean() < 0.6


@pytest.mark.parametrize("op", POOLS)
@pytest.mark.parametrize("options", HUGE_WINDOWS)
def test_huge_windows_visit_only_real_cells(wgpu, op, options):
    check_pool(wgpu, op, pool_values((2, 9, 8, 3), "float32"), options | {"padding": "SAME"})


@pytest.mark.parametrize(("height", "width"), [(1, 14_998), (5000, 1), (2, 15_000)])
def test_the_largest_window_is_read_to_its_end_and_a_larger_one_is_refused(wgpu, height, width):
    x = np.arange(height * width * 4, dtype=np.float32).reshape(1, height, width, 4)
    check(wgpu, MaxPool, [x], options={"global": True})
    larger = np.zeros((1, height + (height > 2), width + (width > 2), 4), np.float32)
    assert pool_recipe(evaluated(MaxPool, [larger], options={"global": True}).plan) is None


@pytest.mark.parametrize("shape", [(0, 9, 9, 2), (1, 0, 9, 2), (1, 9, 0, 2), (1, 9, 9, 0)])
def test_a_pool_of_an_empty_tensor(wgpu, shape):
    x = np.zeros(shape, np.float32)
    assert check(wgpu, MaxPool, [x], options={"filter": 9, "padding": "SAME"}).shape == shape
