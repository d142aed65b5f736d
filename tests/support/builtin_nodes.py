"""Random nodes of the builtins that our ops stand in for."""

from dataclasses import dataclass, field, replace

import numpy as np

from tflite_ext import ModelBuilder, Quantization
from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Tensor
from tflite_ext.ops.builtins.base import holding

QUANTIZED = ("int8", "uint8", "int16")
ACTIVATIONS = ("NONE", "NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")
TABLES = (
    *("HARD_SWISH", "RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "LEAKY_RELU", "LOGISTIC"),
    *("TANH", "GELU", "ELU", "EXP", "LOG", "SQRT", "RSQRT"),
)


@dataclass
class BuiltinNode:
    name: str
    inputs: list
    output: Tensor
    options: dict = field(default_factory=dict)
    intermediates: list = field(default_factory=list)

    @property
    def fed(self):
        return [x.data for x in self.inputs if x and not (x.is_constant or x.is_variable)]

    def node(self):
        node = Node(self.name, self.inputs, [self.output], self.options)
        node.intermediates = self.intermediates
        return node

    def model(self):
        builder, y = ModelBuilder(), self.output
        graph = builder._graph  # the public builder has no states and no intermediates

        def declared(place, x):
            if x.is_constant:
                return builder.constant(x.data, x.quantization)
            if not x.is_variable:
                return builder.input(f"x{place}", x.shape, x.dtype, x.quantization)
            state = builder.tensor(x.shape, x.dtype, x.quantization)
            graph.tensors[state.index].is_variable = 1
            return state

        inputs = [x and declared(place, x) for place, x in enumerate(self.inputs)]
        result, *between = (
            builder.tensor(x.shape, x.dtype, x.quantization) for x in (y, *self.intermediates)
        )
        builder.output(
            builder.builtin(self.name, inputs, result, options=self.options or None), "y"
        )
        graph.nodes[0] = replace(graph.nodes[0], intermediates=tuple(x.index for x in between))
        return builder.build()


def constant(values, dtype="int32", quantization=None):
    values = np.array(values, dtype)
    return Tensor(values.shape, values.dtype, quantization, constant=values)


def quantization(dice, dtype, around=0.05):
    """Round scales give ties, and so show the order of the roundings."""
    if dtype not in QUANTIZED:
        return None
    octaves = dice.pick(1, 1, 4)
    factor = dice.pick(2 ** dice.rng.uniform(-octaves, octaves), dice.pick(1, 2, 2.2, 2.5, 5, 10))
    if dtype == "int16":
        return Quantization(around * factor / 256)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    zero_point = dice.pick(dice.between(low, high), dice.between(low, high), 0, low, high)
    return Quantization(around * factor, zero_point)


def tensor(dice, shape, dtype, around=0.05):
    return dice.tensor(tuple(shape), dtype, quantization(dice, dtype, around))


def table(dice, name, dtype):
    """Every value, and some more so that stock's scalar remainder is met too."""
    x_q, y_q = quantization(dice, dtype), quantization(dice, dtype)
    if name in ("LOGISTIC", "TANH"):
        steps, is_tanh = 2 ** (8 * np.dtype(dtype).itemsize), name == "TANH"
        y_q = Quantization((1 + is_tanh) / steps, np.iinfo(dtype).min + is_tanh * steps // 2)
        y_q = Quantization(2**-15) if dtype == "int16" else y_q
    values = np.arange(2 ** (8 * np.dtype(dtype).itemsize)).astype(dtype)
    values = np.concatenate([values, dice.values(dice.between(0, 15), dtype)])
    if name in ("SQRT", "RSQRT"):
        values = np.maximum(values, np.array(x_q.zero_point, dtype))
    options = {
        "LEAKY_RELU": {"alpha": dice.pick(0.2, 0.01, -0.5, 3.0)},
        "GELU": {"approximate": dice.pick(True, False)},
    }
    y = Tensor(values.shape, dtype, y_q)
    return BuiltinNode(name, [holding(values, x_q)], y, options.get(name, {}))


def broadcasting_shapes(dice):
    full = [dice.pick(1, 2, 3, 5) for _ in range(dice.between(0, 3))]
    full.insert(dice.between(0, len(full)), dice.pick(4, 33, 64, 70, 96, 130, 300, 1100))
    partial = [dice.pick(size, 1) for size in full][dice.between(0, len(full)) :]
    other = dice.pick(full, full, [dice.pick(size, 1) for size in full])
    return dice.pick((other, partial), (other, partial), (partial, other), (full, full))


def binary(dice, name, dtype, shapes=None):
    first, second = (tensor(dice, shape, dtype) for shape in shapes or broadcasting_shapes(dice))
    if dice.pick(True, False, False):
        second = constant(second.data, dtype, second.quantization)
    options = {"fused_activation_function": dice.pick(*ACTIVATIONS)}
    if name in ("ADD", "SUB"):
        options["pot_scale_int16"] = False
    y_q = quantization(dice, dtype, 0.2 if name in ("MUL", "SQUARED_DIFFERENCE") else 0.05)
    y = Tensor(np.broadcast_shapes(first.shape, second.shape), dtype, y_q)
    return BuiltinNode(name, [first, second], y, options if name in ("ADD", "SUB", "MUL") else {})


def every_pair(dice, name, dtype):
    node, values = binary(dice, name, dtype, [(256, 1), (256,)]), np.arange(256).astype(dtype)
    for x in node.inputs:
        x.data[...] = values.reshape(x.shape)
    return node


def arithmetic(dice):
    name = dice.pick("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE")
    dtype = "int8" if name == "SQUARED_DIFFERENCE" else dice.pick(*QUANTIZED)
    is_exhaustive = dtype != "int16" and dice.between(0, 5) == 0
    return (every_pair if is_exhaustive else binary)(dice, name, dtype)


def extremes(dice):
    return binary(dice, dice.pick("MAXIMUM", "MINIMUM"), dice.pick(*QUANTIZED))


def mean(dice):
    dtype, rank, keeps = dice.pick(*QUANTIZED), dice.pick(1, 2, 3, 4, 4, 4), dice.pick(True, False)
    shape = [dice.pick(1, 2, 3, 7, 12, 37) for _ in range(rank - 1)]
    shape = [*np.minimum(shape, [3, 37, 37][4 - rank :]).tolist(), dice.pick(1, 3, 16, 40, 64, 150)]
    first = dice.between(0, rank - 1)
    axes = list(range(first, dice.between(first, rank - 1) + 1))
    axes = (
        dice.pick([1, 2], [2, 1], axes) if rank == 4 else dice.pick(axes, [a - rank for a in axes])
    )
    x = tensor(dice, shape, dtype)
    y_q = dice.pick(
        x.quantization, quantization(dice, dtype), quantization(dice, dtype, dice.pick(0.01, 1e-7))
    )
    y = Tensor(x.data.sum(tuple(axes), keepdims=keeps).shape, dtype, y_q)
    return BuiltinNode("MEAN", [x, constant(axes)], y, {"keep_dims": keeps})


def softmax(dice):
    dtype = dice.pick(*QUANTIZED)
    depth = dice.pick(1, 2, 2, 3, 10, 15, 16, 17, 32, 64, 100, 1001)
    x = tensor(
        dice, [*dice.pick([], [1], [5], [3, 7], [2, 3, 5000 // depth // 6 + 1]), depth], dtype
    )
    y_dtype = dice.pick(dtype, dtype, "int16")
    bounds = np.iinfo(y_dtype)
    y = Tensor(x.shape, y_dtype, Quantization(1 / (bounds.max - bounds.min + 1), bounds.min))
    y.quantization = Quantization(2**-15) if dtype == "int16" else y.quantization
    return BuiltinNode("SOFTMAX", [x], y, {"beta": dice.pick(1.0, 1.0, 0.25)})


def rearranged(dice, rank):
    shape = [dice.pick(1, 2, 3, 6, 19) for _ in range(rank - 1)]
    shape = [min(size, 3) if rank > 4 else size for size in shape]
    dtype = dice.pick("float32", "float32", "int64", *QUANTIZED)
    return tensor(dice, [*shape, dice.pick(1, 2, 3, 5, 8, 12, 16, 24, 32, 50, 64, 100)], dtype)


def mirror_pad(dice):
    x, mode = rearranged(dice, dice.pick(1, 2, 3, 4, 4, 5)), dice.pick("REFLECT", "SYMMETRIC")
    pads = []
    for size in x.shape:
        widest = dice.pick(0, min(2, size), size)
        pads.append([max(0, dice.between(0, widest) - (mode == "REFLECT")) for _ in "ab"])
    y = Tensor(np.add(x.shape, np.sum(pads, 1)).tolist(), x.dtype, x.quantization)
    paddings = constant(pads, dice.pick("int32", "int64"))
    return BuiltinNode("MIRROR_PAD", [x, paddings], y, {"mode": mode})


def pad(dice):
    shape = [dice.pick(1, 2, 3, 6, 19) for _ in range(dice.between(1, 4))]
    x = tensor(dice, shape, dice.pick(*QUANTIZED))
    pads = [dice.pick([0, 0], [dice.between(0, 3) for _ in "ab"]) for _ in shape]
    y = Tensor(np.add(shape, np.sum(pads, 1)).tolist(), x.dtype, x.quantization)
    return BuiltinNode("PAD", [x, constant(pads)], y)


def tile(dice):
    x = rearranged(dice, dice.pick(1, 2, 3, 4, 5))
    multiples = [dice.pick(1, 1, 1, 2, 3, 20 if x.ndim < 3 else 1) for _ in x.shape]
    y = Tensor(np.multiply(x.shape, multiples).tolist(), x.dtype, x.quantization)
    return BuiltinNode("TILE", [x, constant(multiples, dice.pick("int32", "int64"))], y)


def resize(dice):
    shape = dice.pick(1, 2), dice.between(1, 20), dice.between(1, 40), dice.pick(1, 3, 16, 40)
    x = tensor(dice, shape, dice.pick("float32", *QUANTIZED))
    size = [dice.pick(old, 2 * old, dice.between(1, 50)) for old in shape[1:3]]
    y = Tensor((shape[0], *size, shape[3]), x.dtype, x.quantization)
    options = {key: dice.pick(True, False) for key in ("align_corners", "half_pixel_centers")}
    return BuiltinNode("RESIZE_NEAREST_NEIGHBOR", [x, constant(size)], y, options)


def float_rsqrt(dice):
    x = dice.tensor((dice.pick(1, 63, 65, 300),))
    return BuiltinNode("RSQRT", [dice.pick(x, holding(np.abs(x.data)))], Tensor(x.shape))


def conversion(dice):
    dtype, shape = dice.pick(*QUANTIZED), [dice.pick(1, 63, 65, 300, 2001)]
    if dice.pick(True, False):
        return BuiltinNode("DEQUANTIZE", [tensor(dice, shape, dtype)], Tensor(shape))
    y = Tensor(shape, dtype, quantization(dice, dtype))
    ties = np.float32(y.quantization.scale / 2) * dice.rng.integers(-300, 300, shape).astype("f")
    return BuiltinNode("QUANTIZE", [dice.pick(holding(ties), dice.tensor(tuple(shape)))], y)


def requantization(dice):
    dtype = dice.pick(*QUANTIZED)
    node = table(dice, "QUANTIZE", dtype)
    y_dtype = dice.pick("int8", "int16" if dtype == "int16" else "uint8", "int16")
    node.output = Tensor(node.output.shape, y_dtype, quantization(dice, y_dtype))
    return node


# Those that need no interpreter to be prepared.
DRAWS = {
    draw.__name__: draw
    for draw in (
        arithmetic,
        extremes,
        mean,
        softmax,
        mirror_pad,
        pad,
        tile,
        resize,
        conversion,
        float_rsqrt,
    )
}
