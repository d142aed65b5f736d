"""Time an op between a DEQUANTIZE and a QUANTIZE, as three nodes and as one table."""

import numpy as np
from cases import random_values
from timing import medians, microseconds, number, ours, print_table, runtimes

import tflite_ext

SHAPES = ((1, 16, 16, 8), (1, 112, 112, 32))


def soft_clip(x):
    return 2 * np.tanh(x / 2)


def interpreter(runtime, shape, elementwise):
    builder = tflite_ext.ModelBuilder()
    x = builder.input("x", shape, np.int8, tflite_ext.Quantization(0.04, -1))
    real = builder.custom("SoftClip", [builder.builtin("DEQUANTIZE", [x], builder.tensor(shape))])
    y = builder.tensor(shape, np.int8, tflite_ext.Quantization(0.0155))
    builder.output(builder.builtin("QUANTIZE", [real], y))
    op = tflite_ext.op("SoftClip", elementwise=elementwise)(soft_clip)
    return ours(runtime, builder.build(), [random_values(shape, np.int8)], ops=[op])


def row(runtime, shape):
    sides = {is_table: interpreter(runtime, shape, is_table).invoke for is_table in (False, True)}
    apart, fused = medians(sides, rounds=9).values()
    return str(list(shape)), microseconds(apart), microseconds(fused), number(apart / fused, "x")


def main():
    for runtime in runtimes():
        title = f"An elementwise op on {runtime.name}, microseconds"
        rows = (row(runtime, shape) for shape in SHAPES)
        print_table(title, ("Shape", "Three nodes", "One table", "Gain"), rows)


if __name__ == "__main__":
    main()
