"""Measures the traits of the installed runtime on stock alone. Run it to adopt a new release."""

import numpy as np

from support.blockwise import blockwise_model
from support.models import RUNTIME, Case, run_stock
from tflite_ext import Error, ModelBuilder, Quantization

KERNEL_SETS = ("default", "optimized", "reference")


def gives(case, expected, kernel_sets=KERNEL_SETS):
    """Whether stock survives the case, and has this result."""
    try:
        return all(np.array_equal(case.run_stock(kernels), expected) for kernels in kernel_sets)
    except Error:
        return False


def ratio_type():
    # 0.11 / 0.1 is just above 1.1 in float32, and just below it in float64.
    y = Case("Abs", np.int8([5]), x_q=(0.11, 0), y_q=(0.1, 0)).run_stock()
    return {6: "float32", 5: "float64"}[y.item()]


def neg_types():
    names = ("float16", "float32", "int8", "int16", "int32", "int64")
    return tuple(name for name in names if gives(Case("Neg", np.array([3, -2], name)), [-3, 2]))


def max_prelu_broadcast_rank():
    def is_right(rank):
        x = np.full((2,) * rank, -2)
        alpha = np.full(((2, 1) * rank)[:rank], 3)  # no two axes can be merged
        return all(
            gives(Case("PRelu", x.astype(dtype), alpha.astype(dtype), {}, q, q, q), x * alpha)
            for dtype, q in (("float32", None), ("int8", (1.0, 0)))
        )

    return next(rank for rank in range(4, 9) if rank == 8 or not is_right(rank + 1))


def has_int16_prelu():
    unit = (1.0, 0)
    return gives(Case("PRelu", np.int16([-2, 5]), np.int8([3, 3]), {}, unit, unit, unit), [-6, 5])


def misapplies_shared_alpha():
    x = np.full((1, 2, 2, 8), -2, np.float32)
    return not all(
        gives(Case("PRelu", x, np.full(shape, 3, np.float32)), 3 * x) for shape in ([1], [1, 1, 1])
    )


def dies_on_smallest_int32_abs():
    x = np.int32([-(2**31), -1])
    return not gives(Case("Abs", x), np.abs(x))


def dies_on(builder, *inputs):
    """Whether stock ends its process, as opposed to running or returning an error."""
    try:
        run_stock(builder.build(), inputs, "optimized")
    except Error as error:
        return "SIG" in str(error)
    return False


def dies_on_more_groups_than_filters():
    builder, weights = ModelBuilder(), np.ones((2, 1, 1, 1), np.float32)
    inputs = [builder.input("x", [1, 1, 1, 5]), *map(builder.constant, (weights, [0.0, 0.0]))]
    builder.output(builder.builtin("CONV_2D", inputs))
    return dies_on(builder, np.ones((1, 1, 1, 5), np.float32))


def dies_on_small_result_scale():
    def dies(name):
        builder = ModelBuilder()
        x = builder.input("x", [1], np.int8, Quantization(1))
        builder.output(
            builder.builtin(name, [x, x], builder.tensor([1], x.dtype, Quantization(1e-9)))
        )
        return dies_on(builder, np.int8([1]))

    return tuple(filter(dies, ("ADD", "SUB")))


def has_block_scales():
    try:
        (y,) = run_stock(blockwise_model().build(), [np.ones((1, 64), np.float32)], "default")
    except Error:
        return False
    return np.allclose(y, [[96, 224]], rtol=0.01)


TRAITS = (
    ratio_type,
    neg_types,
    max_prelu_broadcast_rank,
    has_int16_prelu,
    misapplies_shared_alpha,
    dies_on_smallest_int32_abs,
    dies_on_more_groups_than_filters,
    dies_on_small_result_scale,
    has_block_scales,
)

if __name__ == "__main__":
    print(RUNTIME.name, RUNTIME.version)
    for trait in TRAITS:
        print(f"{trait.__name__}={trait()!r},")
