"""Time an op between a DEQUANTIZE and a QUANTIZE, as three nodes and as one table."""

import statistics
import time

import numpy as np

import tflite_ext

SHAPES = ((1, 16, 16, 8), (1, 112, 112, 32))
ROUNDS, RUNS = 9, 10


def soft_clip(x):
    return 2 * np.tanh(x / 2)


def interpreter(shape, elementwise):
    builder = tflite_ext.ModelBuilder()
    x = builder.input("x", shape, np.int8, tflite_ext.Quantization(0.04, -1))
    real = builder.custom("SoftClip", [builder.builtin("DEQUANTIZE", [x], builder.tensor(shape))])
    y = builder.tensor(shape, np.int8, tflite_ext.Quantization(0.0155))
    builder.output(builder.builtin("QUANTIZE", [real], y))
    op = tflite_ext.op("SoftClip", elementwise=elementwise)(soft_clip)
    made = tflite_ext.Interpreter(model_content=builder.build(), ops=[op], num_threads=1)
    made.allocate_tensors()
    made.set_tensor(x.index, np.random.default_rng(0).integers(-128, 128, shape, np.int8))
    return made


def microseconds(made):
    start = time.perf_counter()
    for _ in range(RUNS):
        made.invoke()
    return 1e6 * (time.perf_counter() - start) / RUNS


def main():
    for shape in SHAPES:
        sides = [interpreter(shape, elementwise) for elementwise in (False, True)]
        rounds = [[microseconds(side) for side in sides] for _ in range(ROUNDS)]
        apart, fused = map(statistics.median, zip(*rounds, strict=True))
        print(f"{list(shape)}: {apart:.1f} us apart, {fused:.1f} us fused, {apart / fused:.1f}x")


if __name__ == "__main__":
    main()
