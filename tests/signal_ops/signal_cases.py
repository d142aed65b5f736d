"""Seeded uses of each Signal op. Run as a script, this records what tflite-micro makes of them."""

import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tflite_ext import ModelBuilder, Quantization

RECORDED = Path(__file__).with_name("recorded.json")
CASES_PER_OP, RUNS = 24, 9
TYPE_CODES = {"float32": 0, "int32": 2, "int16": 7}
DRAWERS = {}


@dataclass
class Case:
    """`inputs` are functions for each run's data, or constants. `outputs` are shapes and types."""

    inputs: list
    outputs: list
    options: dict
    written: slice = field(default_factory=lambda: slice(None))


def drawer(function):
    DRAWERS["Signal" + function.__name__.title().replace("_", "").replace("Pcan", "PCAN")] = (
        function
    )
    return function


def varying(rng, shape, dtype):
    """Values of every magnitude, with the type's ends among them."""

    def draw():
        if dtype == "float32":
            return rng.uniform(-1, 1, shape).astype(dtype)
        limits = np.iinfo(dtype)
        values = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        kind = rng.integers(4)
        if kind == 0:
            return np.array([limits.min, limits.max, 0, 1, 2], dtype)[rng.integers(5, size=shape)]
        shifts = rng.integers(limits.bits, size=shape if kind == 1 else (1,)) * (kind < 3)
        return values >> shifts.astype(dtype)

    return draw


def pick(rng, *values):
    return values[rng.integers(len(values))]


def between(rng, low, high):
    return int(rng.integers(low, high + 1))


def rows(rng):
    return pick(rng, [], [1], [2, 3])


@drawer
def window(rng, number):
    shape = [*rows(rng), between(rng, 1, 40)]
    inputs = [varying(rng, shape, "int16"), varying(rng, shape[-1:], "int16")()]
    return Case(inputs, [(shape, "int16")], {"shift": between(rng, 0, 16)})


@drawer
def fft_auto_scale(rng, number):
    shape = [between(rng, 1, 12)]
    return Case([varying(rng, shape, "int16")], [(shape, "int16"), ([], "int32")], {})


def transform(number):
    dtype = list(TYPE_CODES)[number % 3]
    length = (512, 4, 6, 32, 400, 36, 250, 60)[number // 3 % 8]
    return dtype, length, {"T": TYPE_CODES[dtype], "fft_length": length}


@drawer
def rfft(rng, number):
    (dtype, length, options), outer = transform(number), rows(rng)
    x = varying(rng, [*outer, pick(rng, length, between(rng, 1, length))], dtype)
    return Case([x], [([*outer, length + 2], dtype)], options)


@drawer
def irfft(rng, number):
    (dtype, length, options), outer = transform(number), rows(rng)
    return Case([varying(rng, [*outer, length + 2], dtype)], [([*outer, length], dtype)], options)


@drawer
def energy(rng, number):
    start, end = sorted(between(rng, 0, 17) for _ in range(2))
    options = {"start_index": start, "end_index": end}
    return Case([varying(rng, [34], "int16")], [([17], "uint32")], options, slice(start, end))


@drawer
def filter_bank(rng, number):
    channels = between(rng, 1, 9)
    weights = [varying(rng, [30], "int16")() for _ in range(2)]
    bands = [rng.integers(0, most, channels + 1).astype("int16") for most in (24, 22, 9)]
    inputs = [varying(rng, [33], "uint32"), *weights, *bands]
    return Case(inputs, [([channels], "uint64")], {"num_channels": channels})


@drawer
def filter_bank_square_root(rng, number):
    draw = varying(rng, [40], "uint64")
    inputs = [lambda: draw() >> np.uint64(32 * (number % 2)), np.array(number % 5, "int32")]
    return Case(inputs, [([40], "uint32")], {})


@drawer
def filter_bank_spectral_subtraction(rng, number):
    channels, bits = between(rng, 1, 9), between(rng, 8, 16)
    even, odd, floor = (between(rng, 0, 2**bits) for _ in range(3))
    options = {
        "smoothing": even,
        "one_minus_smoothing": 2**bits - even,
        "alternate_smoothing": odd,
        "alternate_one_minus_smoothing": 2**bits - odd,
        "smoothing_bits": between(rng, 0, 10),
        "spectral_subtraction_bits": bits,
        "clamping": bool(number % 2),
        "min_signal_remaining": floor,
        "num_channels": channels,
    }
    return Case([varying(rng, [channels], "uint32")], [([channels], "uint32")] * 2, options)


@drawer
def pcan(rng, number):
    table = rng.integers(-3000, 30000, 125).astype("int16")
    inputs = [varying(rng, [40], "uint32"), varying(rng, [40], "uint32"), table]
    return Case(inputs, [([40], "uint32")], {"snr_shift": between(rng, 0, 24)})


@drawer
def filter_bank_log(rng, number):
    options = {"input_correction_bits": number % 4, "output_scale": pick(rng, 1, 64, 1600, 9000)}
    return Case([varying(rng, [300], "uint32")], [([300], "int16")], options)


@drawer
def delay(rng, number):
    shape = [*rows(rng), between(rng, 1, 6)]
    return Case([varying(rng, shape, "int16")], [(shape, "int16")], {"delay_length": number})


@drawer
def framer(rng, number):
    step, count, outer = between(rng, 1, 4), between(rng, 1, 3), rows(rng)
    size = step + between(rng, 0, 7)
    options = {"frame_size": size, "frame_step": step, "prefill": bool(number % 2)}
    outputs = [([*outer, count, size], "int16"), ([], "bool")]
    return Case([varying(rng, [*outer, count * step], "int16")], outputs, options)


@drawer
def overlap_add(rng, number):
    step, count, outer = between(rng, 1, 4), between(rng, 1, 3), rows(rng)
    dtype = ("int16", "float32")[number % 2]
    x = varying(rng, [*outer, count, step + between(rng, 0, 7)], dtype)
    return Case(
        [x], [([*outer, count * step], dtype)], {"T": TYPE_CODES[dtype], "frame_step": step}
    )


@drawer
def stacker(rng, number):
    channels, left, right = between(rng, 1, 4), between(rng, 0, 3), between(rng, 0, 3)
    options = {"num_channels": channels, "stacker_step": between(rng, 1, left + right + 1)}
    options |= {"stacker_left_context": left, "stacker_right_context": right}
    outputs = [([channels * (left + right + 1)], "int16"), ([], "bool")]
    return Case([varying(rng, [channels], "int16")], outputs, options)


def drawn(op, number):
    """The case, its model, and the inputs of each run."""
    case = DRAWERS[op](np.random.default_rng([zlib.crc32(op.encode()), number]), number)
    runs = [[draw() for draw in case.inputs if callable(draw)] for _ in range(RUNS)]
    builder, examples = ModelBuilder(), enumerate(runs[0])
    fed = iter([builder.input(f"x{n}", x.shape, x.dtype) for n, x in examples])
    inputs = [next(fed) if callable(x) else builder.constant(x) for x in case.inputs]
    outputs = [builder.tensor(*output) for output in case.outputs]
    builder.custom(op, inputs, outputs, options=case.options)
    for n, y in enumerate(outputs):
        builder.output(y, f"y{n}")
    return case, builder.build(), runs


def checksum(case, results):
    """Of what tflite-micro writes. A frame that it calls invalid is left as it was in memory."""
    total = 0
    for first, *others in results:
        is_valid = all(y.all() for y in others if y.dtype == bool)
        for y in [first[case.written]] * is_valid + others:
            total = zlib.crc32(np.ascontiguousarray(y), total)
    return total


def buffers_in_a_row(periods):
    """A strided streaming model: each buffer takes the oldest slot of the one before."""
    builder, scale = ModelBuilder(), Quantization(1.0, 0)
    x = builder.input("x", [1, 1, 1, 2], np.int8, scale)
    for period in periods:
        y = builder.tensor([1, 3, 1, 2], np.int8, scale)
        builder.custom("CIRCULAR_BUFFER", [x], y, options={"cycles_max": period})
        bounds = [builder.constant(np.int32(each)) for each in ([0, 0, 0, 0], [1, 1, 1, 2])]
        x = builder.builtin("SLICE", [y, *bounds], builder.tensor([1, 1, 1, 2], np.int8, scale))
    builder.output(y, "y")
    return builder.build()


def on_tflite_micro(op, number):
    from tflite_micro import runtime

    case, model, runs = drawn(op, number)
    interpreter, results = runtime.Interpreter.from_bytes(model, arena_size=2**20), []
    for inputs in runs:
        for position, x in enumerate(inputs):
            interpreter.set_input(x, position)
        interpreter.invoke()
        results.append([np.array(interpreter.get_output(n)) for n in range(len(case.outputs))])
    return checksum(case, results)


if __name__ == "__main__":
    lines = [
        f'"{op}": {json.dumps([on_tflite_micro(op, n) for n in range(CASES_PER_OP)])}'
        for op in DRAWERS
    ]
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
