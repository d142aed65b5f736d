"""Stock's bits where its vector code and its scalar code differ. `.ci/arm64` runs this on Arm."""

import numpy as np
import pytest

import tflite_ext
from support.builtin_nodes import BuiltinNode, constant
from support.dice import Dice
from support.matrix_nodes import PRODUCTS
from support.models import RUNTIME, Stock, assert_identical, invoke, ran
from tflite_ext import Quantization
from tflite_ext.bridge.interpreters.guard import Guard
from tflite_ext.core.tensor import Tensor
from tflite_ext.ops.builtins.base import holding

pytestmark = pytest.mark.usefixtures("native")
SCALES = (0.0625, 0.0358, 0.1)
ROUNDED_BY_POSITION = {"HARD_SWISH", "ADD", "MEAN", "QUANTIZE", "DEQUANTIZE", "SOFTMAX"}
"""On some builds. The others must be ours everywhere."""


def filled(shape, dtype, quantization, seed=0):
    values = np.random.default_rng(seed).integers(-(2**15), 2**15, shape).astype(dtype)
    return holding(values, quantization)


def mapping(name, scale, dtype="int8", result="int8"):
    """Each value in whole vectors, and then in the remainder."""
    zero = {"int8": -91, "uint8": 229, "int16": 0}[dtype] if result == "float32" else 3
    x = filled([1024 + 7], dtype, Quantization(scale, zero))
    output = None if result == "float32" else Quantization(scale * (1 + (name == "QUANTIZE")), 3)
    return BuiltinNode(name, [x], Tensor(x.shape, result, output))


def from_floats(scale):
    ties = np.arange(-259, 260, dtype=np.float32) * np.float32(scale / 2)
    return BuiltinNode("QUANTIZE", [holding(ties)], Tensor(ties.shape, "int8", Quantization(scale)))


def binary(name, scale, second, dtype="int8"):
    zero = 0 if dtype == "int16" else 5
    a, b = Quantization(scale, zero), Quantization(scale / 2, zero)
    inputs = [filled([17, 39], dtype, a), filled(second, dtype, b, seed=1)]
    y = Tensor([17, 39], dtype, Quantization(4 * scale, zero))
    return BuiltinNode(name, inputs, y, {"pot_scale_int16": False} if name == "ADD" else {})


def mean(scale, channels, dtype="int8"):
    x = filled([1, 2, 2, channels], dtype, Quantization(scale, 3))
    y = Tensor([1, 1, 1, channels], dtype, x.quantization)
    return BuiltinNode("MEAN", [x, constant([1, 2])], y, {"keep_dims": True})


def softmax(scale):
    x = filled([30, 39], "int8", Quantization(scale, 3))
    return BuiltinNode("SOFTMAX", [x], Tensor(x.shape, "int8", Quantization(1 / 256, -128)))


NODES = {
    "hard swish": lambda scale: mapping("HARD_SWISH", scale),
    "relu": lambda scale: mapping("RELU", scale),
    "requantize": lambda scale: mapping("QUANTIZE", scale),
    "quantize": from_floats,
    "dequantize int8": lambda scale: mapping("DEQUANTIZE", scale, "int8", "float32"),
    "dequantize uint8": lambda scale: mapping("DEQUANTIZE", scale, "uint8", "float32"),
    "add": lambda scale: binary("ADD", scale, [17, 39]),
    "add int16": lambda scale: binary("ADD", scale, [17, 39], "int16"),
    "add to rows": lambda scale: binary("ADD", scale, [39]),
    "multiply": lambda scale: binary("MUL", scale, [17, 39]),
    "multiply rows": lambda scale: binary("MUL", scale, [17, 1]),
    "squared difference": lambda scale: binary("SQUARED_DIFFERENCE", scale, [39]),
    "mean": lambda scale: mean(scale, 128),
    "mean uint8": lambda scale: mean(scale, 151, "uint8"),
    "softmax": softmax,
}


@pytest.mark.parametrize("kernels", ["default", "optimized"])
@pytest.mark.parametrize("kind", NODES)
def test_vectors_and_their_remainder_on_any_threads(kind, kernels):
    for scale, threads in zip(SCALES, (4, 1, 4), strict=True):
        node = NODES[kind](scale)
        keywords = {"model_content": node.model(), "num_threads": threads}
        keywords["experimental_op_resolver_type"] = RUNTIME.kernel_set(kernels)
        ours, stock = tflite_ext.Interpreter(**keywords), Stock(**keywords)
        for turn in range(0, 70, 7):  # each time other values are the last
            fed = [np.roll(x, turn) for x in node.fed]
            assert_identical(invoke(ours, *fed), invoke(stock, *fed))
        if kernels == "optimized" and node.name not in ROUNDED_BY_POSITION:
            assert ran(ours) == [(node.name, "cpu")]


@pytest.mark.slow
@pytest.mark.parametrize("family", PRODUCTS)
def test_matrix_products_on_four_threads(family):
    dice, compared = Dice(0), 0
    for kernels in ("optimized", "reference"):
        for types in [()] * 3 if family == "lstm" else [["int8"], ["int16"], ["int8"]]:
            node = PRODUCTS[family](dice, *types)
            keywords = {"model_content": node.model(), "num_threads": 4}
            keywords["experimental_op_resolver_type"] = RUNTIME.kernel_set(kernels)
            ours = tflite_ext.Interpreter(**keywords, builtins="all")
            if kernels == "reference" and node.options.get("keep_num_dims"):
                continue  # tflite-runtime's reference kernel may then leave results unwritten
            try:
                expected = invoke(Stock(**keywords), *node.fed)
            except RuntimeError:
                continue
            result = invoke(ours, *node.fed)
            if ran(ours) and not Guard.of(ours).extension.placements()[0, 0].fault:
                assert_identical(result, expected)
                compared += 1
    assert compared or (family == "lstm" and RUNTIME.profile.is_on_arm)  # stock keeps it there


def test_the_reference_softmax_of_bytes_stays_with_stock():
    """On AArch64 it agreed with ours on every sample, and differed once in a published model."""
    node = softmax(0.012181323)
    ours = tflite_ext.Interpreter(model_content=node.model(), kernels="reference", builtins="all")
    invoke(ours, *node.fed)
    assert ran(ours) == []
