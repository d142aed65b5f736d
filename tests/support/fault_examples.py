"""For each row of the table of stock's faults, a small model that shows it."""

import os
from typing import NamedTuple

import numpy as np

from campaign.graph import Graph, Value, integers
from tflite_ext import ModelBuilder, Quantization
from tflite_ext.model.schema import TYPE_NAMES

NOT_ALWAYS_SHOWN = {
    *("long int8 sum", "rsqrt of zero", "wrapped result", "deep weights", "extreme activation"),
    *["scalar with more axes"] * (os.name == "nt"),
}
"""These depend on the processor, on the build, or on what the stack happens to hold."""


class Example(NamedTuple):
    """`right` has the outputs. `refusal` matches our error where we can give no right answer."""

    model: bytes
    inputs: list
    right: list | None
    refusal: str | None = None


def ramp(*shape, dtype="float32", scale=None, zero_point=0):
    """An input with values of both signs, no two alike."""
    count = int(np.prod(shape))
    real = np.sin(np.arange(1, count + 1) * 2.0).reshape(shape) * 2
    return Value.of(real, dtype, scale and Quantization(scale, zero_point))


def stored(values, dtype, scale=None, zero_point=0):
    return Value(np.array(values, dtype), scale and Quantization(scale, zero_point))


def constant(value):
    return Value(value.data, value.quantization, is_constant=True)


def weights(*shape, scales=0.02, axis=0):
    return Value.of(ramp(*shape).data, "int8", Quantization(scales, 0, axis), is_constant=True)


def into(dtype, scale=None, zero_point=0):
    return lambda real: Value.of(real, dtype, scale and Quantization(scale, zero_point))


def node(name, inputs, store=None, **options):
    """One node, whose output is by default stored as its first input is."""
    graph, x = Graph(), inputs[0]
    like_x = lambda real: Value.of(real, x.data.dtype, x.quantization)  # noqa: E731
    graph.add(name, inputs, store or like_x, **options)
    return graph


def pool(name, x, store=None, window=(1, 2), **options):
    sizes = {"filter_height": window[0], "filter_width": window[1], "stride_h": 1, "stride_w": 1}
    return node(name, [x], store, **{"padding": "VALID", **sizes, **options})


def convolution(name, x, filters, count, padding="SAME", stride=1, **options):
    inputs = [x, filters, constant(ramp(count))]
    return node(name, inputs, padding=padding, stride_h=stride, stride_w=stride, **options)


def broadcast(name, rank):
    return node(name, [ramp(*[2] * rank), ramp(*([2, 1] * rank)[:rank])])


def transposed_square():
    graph = Graph()
    moved = graph.add("TRANSPOSE", [ramp(1, 4, 4, 2), integers([0, 3, 1, 2])])
    graph.add("BATCH_MATMUL", [moved, moved])
    return graph


def constant_as_an_output():
    graph = Graph()
    graph.exposed = [graph.add("DEQUANTIZE", [constant(ramp(4, dtype="float16"))])]
    graph.add("ADD", [ramp(4), *graph.exposed])
    return graph


def cancelling_sums():
    """XNNPACK gets the first wrong, and tflite-runtime's own kernel the second."""
    graph, long = Graph(), stored([130, 132] * 19250, "uint8", 33.6418, 131)
    graph.add("SUM", [long, integers([0])], into("uint8", 2 / 255, 128), keep_dims=True)
    short = stored([[105] * 5], "uint8", 1.1961653, 105)
    graph.add("SUM", [short, integers([1])], into("uint8", 1.5686275e-5, 128))
    return graph


def folded_bound():
    graph = Graph()
    zeros = graph.add("MUL", [ramp(2, 3), constant(stored(0, "float32"))])
    graph.add("MAXIMUM", [ramp(1, 3), zeros])
    return graph


def half_in_float16():
    graph = Graph()
    bias = graph.add("DEQUANTIZE", [constant(ramp(3, dtype="float16"))])
    graph.add("FULLY_CONNECTED", [ramp(2, 4), constant(ramp(3, 4)), bias])
    return graph


def reciprocal():
    graph = Graph()
    total = graph.add("SUM", [ramp(1, 1, 1, 8), integers(0)])
    graph.add("DIV", [constant(stored([[1]], "float32")), total])
    return graph


def refused(graph, refusal):
    return Example(graph.model(), [x.data for x in graph.inputs], None, refusal)


def with_input_shape(graph, *shape):
    graph.inputs[0].data = ramp(*shape).data
    return graph


def without_scale(graph):
    graph.inputs[0].quantization = None
    return graph


def unset_variable():
    builder = ModelBuilder()
    x, options = builder.input("x", [64]), {"container": "", "shared_name": "history"}
    handle = builder.builtin("VAR_HANDLE", [], builder.tensor([], "resource"), options=options)
    history = builder.builtin("READ_VARIABLE", [handle], builder.tensor([64]))
    builder.builtin("ASSIGN_VARIABLE", [handle, total := builder.builtin("ADD", [history, x])], [])
    builder.output(builder.builtin("ADD", [total, total]), "y")
    return Example(builder.build(), [ramp(64).data], None, "read before anything has set it")


def tiny_result(name):
    x = stored([1], "int8", 1.0)
    return refused(node(name, [x, x], into("int8", 1e-9)), "cannot combine scales 1 and 1")


def in_int4(name, x, shape, scales, **options):
    """ModelBuilder has no public way to make int4 weights. These are all 1."""
    builder = ModelBuilder()
    packed = builder.constant(np.full(np.prod(shape) // 2, 0x11, np.int8), Quantization(scales))
    declared = builder._graph.tensors[packed.index]
    declared.shape, declared.type = shape, TYPE_NAMES.index("int4")
    right = x.sum(-1, keepdims=True) * np.float32(np.broadcast_to(scales, shape[0]))
    inputs = [builder.input("x", x.shape), packed, builder.constant([0.0] * shape[0])]
    builder.output(builder.builtin(name, inputs, builder.tensor(right.shape), options=options), "y")
    return Example(builder.build(), [x], [right], "has int4 weights in a form")


def deep_recurrence(name="RNN", depth=4096):
    """Two units, each with weights of 127 steps on an input that is 127 or 0 steps."""
    builder, x = ModelBuilder(), steps(1, depth) / 127 / 128

    def matrix(columns, value=0):
        return builder.constant(np.full((2, columns), value, np.int8), Quantization(2**-12))

    def state():
        builder._graph.tensors[(tensor := builder.tensor([1, 2])).index].is_variable = True
        return tensor

    source, y = builder.input("x", x.shape), builder.tensor([1, 2])
    deep, bias = matrix(depth, 127), builder.constant([0.0] * 2)
    right, options = np.full((1, 2), x.sum() * 127 * 2**-12), {"asymmetric_quantize_inputs": True}
    if name == "LSTM":  # the deep weights are the cell's, and each gate is half open
        gates = [matrix(depth), matrix(depth), deep, matrix(depth), *map(matrix, [2] * 4)]
        inputs = [*gates, *[None] * 3, *[bias] * 4, None, None, state(), state()]
        right, options = right / 4, options | {"fused_activation_function": "RELU"}
    elif name == "SVDF":
        unchanged = builder.constant(np.ones((2, 1), np.int8), Quantization(1))
        inputs, options = [deep, unchanged, bias, state()], options | {"rank": 1}
    else:
        inputs = [deep, matrix(2), bias, state()]
    builder.output(builder.builtin(name, [source, *inputs], y, options=options))
    return Example(builder.build(), [x], [right], "has weights whose sum overflows")


def steps(*shape):
    """An input that a dynamic-range kernel holds exactly, with or without a zero point."""
    return np.resize(np.float32([127, 0]), shape)


PAIR = [[[[10], [20]]]]


def fft_of_any_length():
    """The input is cut along one axis and padded along the other. Its spectrum is exact."""
    builder, x = ModelBuilder(), np.zeros((2, 4, 5), np.float32)
    x[:, 0, 0], x[:, 3] = (1, 2), 7
    inputs = [builder.input("x", x.shape), builder.constant([3, 6])]
    builder.output(builder.builtin("RFFT2D", inputs, builder.tensor([2, 3, 4], np.complex64)), "y")
    return Example(builder.build(), [x], [np.complex64([1, 2]).repeat(12).reshape(2, 3, 4)])


MAKERS = {
    "abs type": lambda: node("ABS", [stored([-(2**60), 3], "int64")]),
    "int32 abs": lambda: node("ABS", [stored([-(2**31), -1], "int32")]),
    "quantised neg": lambda: node("NEG", [stored([13, -128], "int8", 0.05, 3)]),
    "neg type": lambda: node("NEG", [ramp(3, dtype="float64")]),
    "narrow neg": lambda: node("NEG", [stored([3, -2], "int16")]),
    "prelu type": lambda: node("PRELU", [ramp(3, dtype="float64")] * 2),
    "alpha per channel": lambda: node(
        "PRELU", [stored([[-10] * 4], "int8", 1.0), weights(4, scales=[0.1, 0.2, 0.3, 0.4])]
    ),
    "int16 prelu": lambda: node("PRELU", [stored([-2, 5], "int16", 1.0), weights(2, scales=1)]),
    "int16 alpha": lambda: node(
        "PRELU", [stored([-10] * 4, "int16", 1.0), stored([1, 2, 3, 4], "int16", 1.0)]
    ),
    "extreme rescaling": lambda: node("ABS", [stored([32767], "int16", 2**17)], into("int16", 1)),
    "enlarging alpha": lambda: node("PRELU", [ramp(1, 1, 3), ramp(2, 2, 3)]),
    "prelu above rank 4": lambda: broadcast("PRELU", 5),
    "prelu above rank 6": lambda: broadcast("PRELU", 9),
    "shared alpha": lambda: node("PRELU", [ramp(1, 2, 2, 8), constant(ramp(1, 1, 1))]),
    "unusable scales": lambda: refused(
        without_scale(node("ADD", [ramp(2, dtype="int8", scale=1) for _ in "ab"])),
        "cannot combine scales 0 and 1",
    ),
    "tiny scale of a sum": lambda: tiny_result("ADD"),
    "tiny scale of a difference": lambda: tiny_result("SUB"),
    "pool type": lambda: pool("MAX_POOL_2D", stored(PAIR, "int32")),
    "requantising pool": lambda: pool("MAX_POOL_2D", stored(PAIR, "int8", 0.5), into("int8", 1)),
    "huge average": lambda: pool(
        "AVERAGE_POOL_2D", stored(np.full((1, 257, 257, 1), 32767), "int16", 1), window=(257, 257)
    ),
    "extreme activation": lambda: pool(
        "AVERAGE_POOL_2D", stored(PAIR, "int16", 1e-10), fused_activation_function="RELU_N1_TO_1"
    ),
    "activation on a tie": lambda: pool(
        "MAX_POOL_2D",
        stored(PAIR, "int8", 0.4),
        lambda real: stored([[[[3]]]], "int8", 0.4),  # as the builtin kernels round 2.5
        fused_activation_function="RELU_N1_TO_1",
    ),
    "empty tensor": lambda: pool("MAX_POOL_2D", ramp(1, 5, 0, 1), padding="SAME"),
    "more groups than filters": lambda: refused(
        with_input_shape(
            convolution("CONV_2D", ramp(1, 1, 1, 1), constant(ramp(2, 1, 1, 1)), 2), 1, 1, 1, 5
        ),
        "has 5 groups of channels, but 2 filters",
    ),
    "infinite pool": lambda: pool("MAX_POOL_2D", stored([[[[1], [np.inf]]]], "float32")),
    "stride beyond the window": lambda: convolution(
        "CONV_2D", ramp(1, 20, 20, 3), constant(ramp(2, 3, 3, 3)), 2, stride=10
    ),
    "window beyond the input": lambda: refused(
        with_input_shape(
            convolution("CONV_2D", ramp(1, 1, 4, 1), constant(ramp(2, 1, 4, 1)), 2, "VALID", 2),
            *(1, 1, 3, 1),
        ),
        "VALID window of width 4, but its input's width is 3",
    ),
    "convolution with equal scales": lambda: convolution(
        "CONV_2D", ramp(1, 3, 3, 2), weights(3, 2, 2, 2, scales=[0.02] * 3), 3
    ),
    "groups with equal scales": lambda: convolution(
        "CONV_2D", ramp(1, 3, 3, 2), weights(8, 2, 2, 1), 8
    ),
    "depthwise with one scale": lambda: convolution(
        "DEPTHWISE_CONV_2D", ramp(1, 3, 3, 8), weights(1, 2, 2, 8), 8, depth_multiplier=1
    ),
    "dense with many scales": lambda: node(
        "FULLY_CONNECTED", [ramp(2, 8), weights(3, 8, scales=[0.02, 0.03, 0.04]), constant(ramp(3))]
    ),
    "matmul with many scales": lambda: node(
        "BATCH_MATMUL",
        [ramp(2, 8, dtype="int8", scale=0.02), weights(8, 3, scales=[0.02, 0.03, 0.04], axis=1)],
        into("int8", 0.1),
    ),
    "adjoint of a batch": lambda: node("BATCH_MATMUL", [ramp(3, 4, 2), ramp(1, 4, 5)], adj_x=True),
    "transposed square": transposed_square,
    "long int8 sum": lambda: node(
        "MEAN", [stored(np.full((1, 2**16), -120), "int8", 0.02), integers([1])]
    ),
    "rsqrt of zero": lambda: node("RSQRT", [stored([0, 4] * 32, "float32")]),
    "unset variable": unset_variable,
    "dequantised constant as an output": constant_as_an_output,
    "broadcast on tflite-runtime": lambda: node(
        "MUL", [ramp(*shape, dtype="int8", scale=0.05) for shape in ([2] * 5, [2, 1, 2, 1, 2])]
    ),
    "broadcast of high rank": lambda: broadcast("SQUARED_DIFFERENCE", 7),
    "broadcast above rank 8": lambda: broadcast("MAXIMUM", 9),
    "scalar with more axes": lambda: node(
        "ADD",
        [ramp(2, dtype="int8", scale=0.05), constant(ramp(1, 1, dtype="int8", scale=0.05))],
        fused_activation_function="RELU",
    ),
    "folded bound": folded_bound,
    "nested batches": lambda: node(
        "BATCH_MATMUL",
        [Value.of(ramp(2, 2, 4, 1).data * [[[[1]], [[2]]], [[[4]], [[8]]]]), weights(4, 5)],
        adj_x=True,
    ),
    "output below the stride": lambda: node(
        "TRANSPOSE_CONV",
        [integers([1, 1, 1, 4]), constant(ramp(4, 4, 4, 1)), ramp(1, 1, 1, 1)],
        into("float32"),
        padding="SAME",
        stride_h=2,
        stride_w=3,
    ),
    "rescaling by 256": lambda: node(
        "FULLY_CONNECTED",
        [stored([[1, -2]], "int8", 100), weights(3, 2), None],
        into("int8", 0.005),
    ),
    "wrapped result": lambda: node(
        "ADD", [ramp(256, dtype="int8", scale=1 / 63) for _ in "ab"], into("int8", 2e-5)
    ),
    "fft length": fft_of_any_length,
    "huge exponential": lambda: node("EXP", [stored([-9, 99], "int8", 0.5)], into("int8", 0.01)),
    "huge angle": lambda: node("SIN", [stored([4.29e9, -1e20, 1], "float32")]),
    "many huge angles": lambda: node("COS", [stored(np.geomspace(1e-3, 1e30, 300), "float32")]),
    "huge quantisation": lambda: node(
        "QUANTIZE", [stored([-1e10, 1e10, -np.inf, np.inf, 2], "float32")], into("int8", 0.5, -3)
    ),
    "int4 convolution": lambda: in_int4(
        "CONV_2D", steps(1, 3, 3, 8), (4, 1, 1, 8), 0.5, padding="SAME", stride_h=1, stride_w=1
    ),
    "small int4 layer": lambda: in_int4("FULLY_CONNECTED", steps(2, 30), (4, 30), [1, 2, 4, 8]),
    "int4 in the reference": lambda: in_int4(
        "FULLY_CONNECTED", steps(2, 32), (4, 32), [1, 2, 4, 8]
    ),
    "rows in the reference": lambda: node(
        "FULLY_CONNECTED",
        [
            stored(np.arange(-24, 24).reshape(2, 3, 8), "int8", 0.5),
            constant(stored(np.eye(5, 8), "int8", [1, 2, 4, 2, 1])),
            None,
        ],
        keep_num_dims=True,
    ),
    "rows of 16 bits": lambda: node(
        "FULLY_CONNECTED",
        [
            stored(np.arange(-24, 24).reshape(2, 3, 8), "int16", 0.5),
            constant(stored(np.eye(5, 8), "int8", [1, 2, 4, 2, 1])),
            constant(stored([0] * 5, "int64", [0.5, 1, 2, 1, 0.5])),
        ],
        keep_num_dims=True,
    ),
    "deep weights": lambda: node(
        "FULLY_CONNECTED",
        [Value.of(steps(2, 4096)), constant(stored(np.full((3, 4096), 100), "int8", 0.25)), None],
        asymmetric_quantize_inputs=True,
    ),
    "deep recurrent weights": deep_recurrence,
    "signed sum in the reference": lambda: node(
        "SUM", [stored([[-7, 3, -20], [9, -1, 4]], "int8", 0.5, 5), integers([1])]
    ),
    "slice before the start": lambda: node(
        "STRIDED_SLICE", [ramp(3), *map(integers, [[-5], [2], [1]])]
    ),
    "repeated axis": lambda: node("SUM", [ramp(2, 9), integers([0, 1, -2])], keep_dims=True),
    "half of a layer in float16": half_in_float16,
    "joined rows": lambda: node(
        "FULLY_CONNECTED",
        [ramp(4, 1), weights(3, 4, scales=[0.02, 0.03, 0.04]), constant(ramp(3))],
        asymmetric_quantize_inputs=True,
    ),
    "batch of scaled weights": lambda: node(
        "BATCH_MATMUL",
        [Value.of(ramp(2, 4, 8).data > 0), weights(2, 8, 3, scales=[0.02, 0.03, 0.04], axis=2)],
    ),
    "second zero point": lambda: node(
        "BATCH_MATMUL",
        [ramp(4, 4, dtype="int8", scale=0.03, zero_point=40) for _ in "ab"],
        into("int8", 0.1),
    ),
    "scalar bound": lambda: node("MINIMUM", [ramp(4, 2), constant(ramp(1, 1, 1))]),
    "reciprocal": reciprocal,
    "cancelling sum": cancelling_sums,
    "coarse difference": lambda: node(
        "SQUARED_DIFFERENCE",
        [stored(np.arange(-128, 128), "int8", 0.0114, -128), constant(stored(0, "int8", 7.84))],
        into("int8", 0.033, -128),
    ),
    "mean of five axes": lambda: node(
        "MEAN",
        [ramp(1, 2, 3, 3, 1, 3, dtype="int8", scale=0.02, zero_point=9), integers(range(6))],
        keep_dims=True,
    ),
}


def example(fault):
    """For a fault's name."""
    made = MAKERS[fault]()
    if isinstance(made, Example):
        return made
    return Example(made.model(), [x.data for x in made.inputs], [y.data for y in made.outputs])


def is_right(fault, outputs):
    """Whether these are the example's outputs, as nearly as its kind of arithmetic allows."""
    graph = MAKERS[fault]()
    if isinstance(graph, Example):
        pairs = zip(outputs, graph.right, strict=True)
        return all(
            y.shape == right.shape and np.allclose(y, right, atol=1e-5) for y, right in pairs
        )
    has_int8_weights = any(x.is_constant and x.data.dtype == np.int8 for x in graph.read)
    for y, right in zip(outputs, (value.data for value in graph.outputs), strict=True):
        if right.dtype.kind == "f":
            largest = np.abs(right[np.isfinite(right)]).max(initial=0)
            allowed = largest * (0.02 if has_int8_weights else 1e-5)
        else:  # a product is rounded twice
            allowed = int(graph.steps[-1].name in ("MUL", "BATCH_MATMUL", "MEAN"))
        if y.shape != right.shape or not np.allclose(y, right, rtol=0, atol=allowed):
            return False
    return True
