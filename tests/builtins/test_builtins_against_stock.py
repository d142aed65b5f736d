"""Each op in ops/builtins/, in NumPy and in C, against the host's own kernel."""

import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tflite_ext
from support import builtin_nodes as nodes
from support.dice import Dice
from support.models import RUNTIME, Stock, assert_identical, invoke, ran
from tflite_ext import Quantization
from tflite_ext.core.tensor import Tensor
from tflite_ext.ops.builtins.base import holding

pytestmark = pytest.mark.usefixtures("native")
seeds = st.integers(0, 2**32)
few = settings(max_examples=settings().max_examples // 33)
some = settings(max_examples=settings().max_examples * 2 // 5)
# The others translate NEON to SSE, except where Microsoft's compiler built them.
HAS_NEON = RUNTIME.name != "tflite-runtime" and sys.platform != "win32"


def interpreter(cls, node, kernels="optimized", **keywords):
    kind = RUNTIME.kernel_set(kernels)
    return cls(model_content=node.model(), experimental_op_resolver_type=kind, **keywords)


def is_ours(node, kernels="optimized"):
    """Check the node's results, and say whether we ran it; None if stock refuses it."""
    try:
        expected = invoke(interpreter(Stock, node, kernels), *node.fed)
    except (RuntimeError, ValueError):
        return None
    taken = set()
    for backend, builtins in (("numpy", "all"), ("cpu", "all"), ("cpu", "auto")):
        ours = interpreter(
            tflite_ext.Interpreter, node, kernels, backend=backend, builtins=builtins
        )
        assert_identical(invoke(ours, *node.fed), expected)
        assert ran(ours) in ([], [(node.name, backend)])
        if builtins == "all":
            taken.add(bool(ran(ours)))
    (is_taken,) = taken
    return is_taken


@pytest.mark.parametrize("name", nodes.TABLES)
@few
@given(seeds)
def test_a_table_gives_every_value_that_stock_gives(name, seed):
    for dtype in nodes.QUANTIZED:
        assert is_ours(nodes.table(Dice(seed), name, dtype)) in (True, None)


@pytest.mark.parametrize("name", ["HARD_SWISH", "RELU6", "LOGISTIC", "GELU", "RSQRT"])
@pytest.mark.parametrize("kernels", ["optimized", "reference"])
def test_a_table_follows_the_kernel_set(name, kernels):
    assert is_ours(nodes.table(Dice(1), name, "int8"), kernels)


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
def test_a_value_that_stock_refuses_stays_an_error(backend):
    x = holding(np.full(100, 9, np.int8), Quantization(0.1, 5))
    node = nodes.BuiltinNode("RSQRT", [x], Tensor([100], "int8", Quantization(0.05, -128)))
    ours = interpreter(tflite_ext.Interpreter, node, backend=backend, builtins="all")
    auto = interpreter(tflite_ext.Interpreter, node)
    assert_identical(invoke(ours, x.data), invoke(auto, x.data))
    assert ran(auto) == [("RSQRT", "cpu")]
    x.data[77] = 4
    stocks = "Rsqrt is only defined for positive values"
    message = "holds 4; stored values must be at least 5" if backend == "numpy" else stocks
    with pytest.raises(RuntimeError, match=message):
        invoke(ours, x.data)
    with pytest.raises(RuntimeError, match=stocks):
        invoke(auto, x.data)


def can_be_exact(node):
    is_byte = node.output.dtype.itemsize == 1
    if node.name == "MUL":
        a, b, y = (tensor.quantization.scale for tensor in (*node.inputs, node.output))
        return a * b / y < (0.49 if is_byte else 1)
    broadcasts = any(x.size != node.output.size for x in node.inputs)
    return not (node.name == "ADD" and HAS_NEON and (is_byte or not broadcasts))


@some
@given(seeds)
def test_arithmetic_with_broadcasting(seed):
    node = nodes.arithmetic(Dice(seed))
    assert is_ours(node) == can_be_exact(node)


@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "MAXIMUM", "MINIMUM"])
@few
@given(seeds)
def test_every_pair_of_bytes(name, seed):
    for dtype in ("int8", "uint8")[: 1 + (name != "SQUARED_DIFFERENCE")]:
        node = nodes.every_pair(Dice(seed), name, dtype)
        assert is_ours(node) == can_be_exact(node)


@pytest.mark.parametrize(
    "family", ["extremes", "softmax", "tile", "mirror_pad", "pad", "resize", "float_rsqrt"]
)
@some
@given(seeds)
def test_what_stock_runs_we_take(family, seed):
    assert is_ours(nodes.DRAWS[family](Dice(seed))) in (True, None)


@pytest.mark.parametrize("multiples", [(0, 1, 1), (2, 0, 1), (1, 3, 0)])
def test_a_tile_of_no_copies_writes_nothing(multiples):
    x = holding(np.ones((40, 50, 60), np.float32))
    y = Tensor(np.multiply(x.shape, multiples).tolist())
    assert is_ours(nodes.BuiltinNode("TILE", [x, nodes.constant(multiples)], y))


@some
@given(seeds)
def test_mean(seed):
    node = nodes.mean(Dice(seed))
    x, axes = node.inputs
    is_spatial = node.options["keep_dims"] and x.ndim == 4 and sorted(axes.data) == [1, 2]
    has_vectors = HAS_NEON and is_spatial and x.dtype == np.int8
    may_overflow = x.dtype == np.int16 and x.size // node.output.size >= 2**15
    assert is_ours(node) == (not has_vectors and not may_overflow)


@pytest.mark.parametrize(
    ("first", "second", "result", "adj_x", "is_taken"),
    [
        ((2, 8, 40), (2, 40, 8), (2, 8, 8), False, True),
        ((2, 7, 40), (2, 40, 40), (2, 7, 40), False, False),
        ((2, 8, 40), (2, 40, 3), (2, 8, 3), False, False),
        ((1, 40, 8), (2, 40, 8), (2, 8, 8), True, False),
    ],
)
def test_auto_leaves_thin_products_and_those_that_old_releases_get_wrong(
    first, second, result, adj_x, is_taken
):
    dice = Dice(0)
    inputs = [dice.tensor(shape, "int8", Quantization(0.05, 3)) for shape in (first, second)]
    y = Tensor(result, "int8", Quantization(2.0))
    node = nodes.BuiltinNode("BATCH_MATMUL", inputs, y, {"adj_x": adj_x})
    ours = interpreter(tflite_ext.Interpreter, node, "reference")
    expected = invoke(interpreter(Stock, node, "reference"), *node.fed)
    assert_identical(invoke(ours, *node.fed), expected)
    assert bool(ran(ours)) == is_taken


@some
@given(seeds)
def test_to_and_from_floats(seed):
    assert is_ours(nodes.conversion(Dice(seed))) or HAS_NEON


@settings(max_examples=settings().max_examples // 4)
@given(seeds)
def test_requantizing(seed):
    node = nodes.requantization(Dice(seed))
    has_vectors = HAS_NEON and node.inputs[0].dtype.itemsize == node.output.dtype.itemsize == 1
    assert is_ours(node) is not False or has_vectors


@pytest.mark.parametrize("family", nodes.DRAWS)
def test_the_reference_kernels_keep_their_own_results(family):
    dice = Dice(0)
    drawn = [nodes.DRAWS[family](dice) for _ in range(12)]
    # The reference SOFTMAX aborts on long rows.
    safe = [node for node in drawn if node.name != "SOFTMAX" or node.output.shape[-1] <= 100]
    outcomes = [is_ours(node, "reference") for node in safe]
    assert set(outcomes) - {None}
