"""Random nodes of the builtins that are integer matrix products."""

import numpy as np

from support.builtin_nodes import ACTIVATIONS, BuiltinNode, constant
from tflite_ext import Quantization
from tflite_ext.core.tensor import Tensor
from tflite_ext.ops.builtins.base import holding

KINDS = ("int8", "int8", "uint8", "int16", "float32")


def values(dice, shape, dtype, lowest=None):
    """From all over the type, or at its two ends, or all at one end."""
    if dtype == "float32":
        real = dice.rng.standard_normal(shape) * dice.pick(1, 1e-4, 300) + dice.pick(0, 0, 2)
        ties = dice.rng.integers(-254, 255, shape) / 2
        return dice.pick(real, real, np.maximum(real, 0), ties, np.zeros(shape)).astype(dtype)
    low, high = lowest or np.iinfo(dtype).min, np.iinfo(dtype).max
    spread = dice.rng.integers(low, high + 1, shape)
    ends = dice.rng.choice([low, high], shape)
    return dice.pick(*[spread] * 5, ends, np.full(shape, dice.pick(low, high))).astype(dtype)


def scale(dice, around):
    """Round scales give ties, and so show the order of the roundings."""
    round_scale = 2.0 ** np.round(np.log2(around)) * dice.pick(1, 1, 0.75, 1.1)
    return dice.pick(round_scale, around * 2 ** dice.rng.uniform(-1, 1))


def quantization(dice, dtype, around):
    if dtype == "float32":
        return None
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    zero = dice.pick(dice.between(low, high), dice.between(low, high), low, high)
    return Quantization(scale(dice, around), 0 if dtype == "int16" else zero)


def operands(dice, dtype, shape, weights_shape, axis, depth, *, per_axis=None, needs_bias=False):
    """The input, the weights, the bias, the output's quantisation, and some options."""
    x = holding(values(dice, shape, dtype), quantization(dice, dtype, 0.03))
    columns, stored = weights_shape[axis], "uint8" if dtype == "uint8" else "int8"
    per_axis = dtype != "uint8" and (dice.pick(True, False) if per_axis is None else per_axis)
    scales = np.float32([scale(dice, 0.01) for _ in range(columns if per_axis else 1)])
    zero = dice.pick(0, 255, dice.between(100, 150)) if dtype == "uint8" else 0
    lowest = -127 if dtype == "float32" else None
    weights = values(dice, weights_shape, stored, lowest)
    options = {"fused_activation_function": dice.pick(*ACTIVATIONS)}
    if dtype == "float32":
        bias, result = constant(dice.rng.standard_normal(columns), dtype), None
    else:
        bias_type = dice.pick("int32", "int64", "int64") if dtype == "int16" else "int32"
        largest = dice.pick(100, 10**4, 10**4, 2**29, 2**36 if bias_type == "int64" else 10)
        step = x.quantization.scale * scales
        added = dice.rng.integers(-largest, largest, columns)
        bias = constant(added, bias_type, Quantization(step))
        spread = dice.pick(3, 100, 100, 100, 400) * depth**0.5
        spread = max(spread, largest / 2 ** (8 * np.dtype(dtype).itemsize))
        result = quantization(dice, dtype, float(step[0]) * spread)
        if bias_type == "int32" and dtype == "int16":
            options["quantized_bias_type"] = "INT32"
    if not needs_bias and dice.between(0, 3) == 0:
        bias = None
    return x, constant(weights, stored, Quantization(scales, zero, axis)), bias, result, options


def windows(dice, most=(1, 1, 2, 3, 3, 3, 4, 5)):
    """The input's sides, the filter's, the output's, and the options."""
    options, sides = {"padding": dice.pick("SAME", "VALID")}, []
    same = dice.pick(None, None, (1, 1, 1), (3, 1, 1), (3, 2, 1))
    for axis in "hw":
        size, stride, dilation = same or (
            dice.pick(*most),
            dice.pick(1, 1, 2, 3),
            dice.pick(1, 1, 1, 2, 3),
        )
        options |= {f"stride_{axis}": stride, f"dilation_{axis}_factor": dilation}
        least = (size - 1) * dilation + 1 if options["padding"] == "VALID" else 1
        side = least + dice.pick(0, 0, 1, 4, 7, 12, 30)
        sides.append((side, size, (side - least) // stride + 1))
    return *zip(*sides, strict=True), options


def convolution(dice, dtype=None):
    dtype, (sides, filter, output, geometry) = dtype or dice.pick(*KINDS), windows(dice)
    groups, images = dice.pick(1, 1, 1, 1, 2, 3), dice.pick(1, 1, 2)
    channels = dice.pick(1, 2, 3, 8, 13, 32, 70, 600 if np.prod(sides) < 50 else 5)
    columns = groups * dice.pick(1, 3, 8, 16, 24, 40, 70)
    x, weights, bias, result, options = operands(
        dice,
        dtype,
        (images, *sides, groups * channels),
        (columns, *filter, channels),
        0,
        np.prod(filter) * channels,
        per_axis=(groups > 1 and dtype == "float32") or None,
        needs_bias=True,
    )
    y = Tensor((images, *output, columns), dtype, result)
    return BuiltinNode("CONV_2D", [x, weights, bias], y, options | geometry)


def depthwise(dice, dtype=None):
    dtype = dtype or dice.pick(*KINDS)
    sides, filter, output, geometry = windows(dice, (1, 2, 3, 3, 5, 5, 9))
    images, channels = dice.pick(1, 1, 2), dice.pick(1, 2, 3, 8, 13, 16, 36, 70, 130)
    multiplier = dice.pick(1, 1, 1, 1, 2, 8) if channels < 20 else 1
    x, weights, bias, result, options = operands(
        dice,
        dtype,
        (images, *sides, channels),
        (1, *filter, channels * multiplier),
        3,
        np.prod(filter),
        per_axis=dtype == "float32" or None,
        needs_bias=True,
    )
    if options.pop("quantized_bias_type", None):
        bias = constant(bias.data, "int64", bias.quantization)
    y = Tensor((images, *output, channels * multiplier), dtype, result)
    options |= geometry | {"depth_multiplier": multiplier}
    return BuiltinNode("DEPTHWISE_CONV_2D", [x, weights, bias], y, options)


def dense(dice, dtype=None):
    dtype = dtype or dice.pick(*KINDS)
    rows = dice.pick((1,), (1,), (2,), (3,), (7,), (2, 13), (60,))
    depth = dice.pick(1, 3, 7, 8, 31, 64, 257, 512, 1100, 5000)
    columns = dice.pick(1, 3, 4, 10, 16, 33, 64, 100)
    x, weights, bias, result, options = operands(
        dice, dtype, (*rows, depth), (columns, depth), 0, depth
    )
    options["keep_num_dims"] = keeps = dice.pick(True, False)
    if dtype == "float32":
        options["asymmetric_quantize_inputs"] = dice.pick(True, False)
    y = Tensor((*(rows if keeps else [int(np.prod(rows))]), columns), dtype, result)
    return BuiltinNode("FULLY_CONNECTED", [x, weights, bias], y, options)


def transposed(dice, dtype=None):
    dtype = dtype or dice.pick(*KINDS[:-1])
    geometry, sides = {"padding": dice.pick("SAME", "VALID")}, []
    for axis in "hw":
        size, stride = dice.pick(1, 2, 3, 4, 7), dice.pick(1, 2, 2, 3)
        geometry[f"stride_{axis}"], side = stride, dice.pick(1, 2, 5, 9)
        least = size if geometry["padding"] == "VALID" else 1
        sides.append((side, size, least + (side - 1) * stride + dice.between(0, stride - 1)))
    inputs, filter, output = zip(*sides, strict=True)
    images, columns = dice.pick(1, 1, 2), dice.pick(1, 3, 8, 20, 70)
    channels = dice.pick(1, 3, 16, 50, 130)
    x, weights, bias, result, options = operands(
        dice, dtype, (images, *inputs, channels), (columns, *filter, channels), 0, 4 * channels
    )
    y = Tensor((images, *output, columns), dtype, result)
    given = [constant(y.shape), weights, x, *[bias] * bool(bias)]
    return BuiltinNode("TRANSPOSE_CONV", given, y, options | geometry)


def batch_matmul(dice, dtype=None):
    dtype = dtype or dice.pick("int8", "int8", "int16", "int16", "float32")
    rows, depth, columns = (dice.pick(1, 2, 3, 4, 7, 16, 33, 64, 70) for _ in range(3))
    depth = dice.pick(*[depth] * 5, 1100)
    full = [dice.pick(1, 2, 3) for _ in range(dice.between(0, 3))]
    partial = [dice.pick(size, 1) for size in full][dice.between(0, len(full)) :]
    options = {key: dice.pick(True, False) for key in ("adj_x", "adj_y")}
    batches = (full, full) if options["adj_x"] else dice.pick((full, partial), (partial, full))
    if dtype == "float32":
        options |= {"adj_x": False, "asymmetric_quantize_inputs": dice.pick(True, False)}
        batches = full, []
    first = (*batches[0], *((depth, rows) if options["adj_x"] else (rows, depth)))
    second = (*batches[1], *((columns, depth) if options["adj_y"] else (depth, columns)))
    x = holding(values(dice, first, dtype), quantization(dice, dtype, 0.03))
    if dtype == "float32":
        other, result = (
            constant(values(dice, second, "int8", -127), "int8", Quantization(0.01)),
            None,
        )
    else:
        other = holding(values(dice, second, dtype), quantization(dice, dtype, 0.03))
        other = dice.pick(other, other, constant(other.data, dtype, other.quantization))
        spread = dice.pick(20, 100) * depth**0.5 * (256 if dtype == "int16" else 1)
        result = quantization(dice, dtype, x.quantization.scale * other.quantization.scale * spread)
    y = Tensor([*np.broadcast_shapes(*batches), rows, columns], dtype, result)
    return BuiltinNode("BATCH_MATMUL", [x, other], y, options)


def lstm(dice):
    sequences, steps = dice.pick(1, 1, 2, 5), dice.pick(1, 2, 3, 7, 30)
    depth, cells = dice.pick(1, 5, 16, 70, 257), dice.pick(1, 3, 16, 20, 33, 80)
    options = {"time_major": dice.pick(True, False), "cell_clip": dice.pick(0.0, 10.0, 0.7)}
    shape = (steps, sequences) if options["time_major"] else (sequences, steps)
    hidden = Quantization(scale(dice, 1 / 128), dice.pick(0, dice.between(-20, 20)))
    inputs = [None] * dice.pick(20, 24)
    inputs[0] = holding(values(dice, (*shape, depth), "int8"), quantization(dice, "int8", 0.02))
    for gate in range(4):
        for first, size in ((1, depth), (5, cells)):
            step = Quantization(scale(dice, dice.pick(0.02, 0.02, 0.3) / size**0.5))
            inputs[first + gate] = constant(values(dice, (cells, size), "int8"), "int8", step)
        inputs[12 + gate] = constant(dice.rng.integers(-9999, 9999, cells))
    inputs[18] = holding(np.full((sequences, cells), hidden.zero_point, np.int8), hidden)
    inputs[19] = Tensor((sequences, cells), "int16", Quantization(2.0 ** -dice.between(9, 15)))
    inputs[18].is_variable = inputs[19].is_variable = True
    between = [Tensor((0,), "float32")] * 4 + [Tensor((0,), "int8", hidden)]
    y = Tensor((*shape, cells), "int8", hidden)
    options["fused_activation_function"] = "TANH"
    return BuiltinNode("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, y, options, between)


PRODUCTS = {
    draw.__name__: draw for draw in (convolution, depthwise, dense, transposed, batch_matmul, lstm)
}
