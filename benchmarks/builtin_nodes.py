"""Single nodes of the builtins that stock leaves slow, against stock and against a copy."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from ceiling import KEPT, with_copies
from timing import (
    medians,
    microseconds,
    number,
    ours,
    outputs_of,
    print_table,
    random_values,
    runtimes,
    stock,
)

from tflite_ext import ModelBuilder, Quantization
from tflite_ext.bridge.interpreters.guard import Guard
from tflite_ext.bridge.stock.runtime import Runtime
from tflite_ext.core.tensor import Array

SHAPE = (1, 56, 56, 32)
CHANNELS = np.zeros((1, 1, 1, 32))
BOTH = ("int8", "int16")


@dataclass(frozen=True)
class BuiltinCase:
    """`second` is constant integers, or else gives the shape of a second operand."""

    name: str
    types: tuple[str, ...] = BOTH
    second: Array | None = None
    options: dict[str, Any] = field(default_factory=dict)
    shape: tuple[int, ...] = SHAPE

    def inputs(self, dtype: str) -> list[Array]:
        x = random_values(self.shape, "float32" if self.name == "QUANTIZE" else dtype)
        if self.name == "RSQRT":
            x = np.maximum(x, 1)
        is_fed = self.second is not None and self.second.dtype != np.int32
        return [x, random_values(self.second.shape, dtype)] if is_fed else [x]

    def model(self, dtype: str) -> bytes:
        def quantized(scale: float, zero_point: int, kind: str = dtype) -> Quantization | None:
            by_type = {"int8": Quantization(scale, zero_point), "int16": Quantization(scale / 256)}
            return by_type.get(kind)

        builder, quantization = ModelBuilder(), quantized(0.0473921, -3)
        x, *fed = self.inputs(dtype)
        operands = [builder.input("x", x.shape, x.dtype, quantized(0.0473921, -3, x.dtype.name))]
        operands += [builder.input("other", b.shape, dtype, quantized(0.0311873, 5)) for b in fed]
        if self.second is not None and not fed:
            operands.append(builder.constant(self.second))
        elif self.name in ("LOGISTIC", "SOFTMAX"):
            quantization = quantized(1 / 256, -128) if dtype == "int8" else Quantization(2**-15)
        elif self.name == "BATCH_MATMUL":
            quantization = quantized(1.2837461, 7)
        elif self.name != "MAXIMUM":
            quantization = quantized(
                0.1937514 if self.name in ("MUL", "SQUARED_DIFFERENCE") else 0.0612389, 7
            )
        result = ("float32",) if self.name == "DEQUANTIZE" else (dtype, quantization)
        y = builder.tensor(self.shape, *result)
        builder.output(builder.builtin(self.name, operands, y, options=self.options or None))
        return builder.build()


PADS = np.int32([[0, 0], [1, 1], [1, 1], [0, 0]])
WITH_FLOAT = ("int8", "int16", "float32")
CASES = (
    BuiltinCase("HARD_SWISH", ("int8",)),
    BuiltinCase("RELU6"),
    BuiltinCase("RSQRT", WITH_FLOAT),
    BuiltinCase("LEAKY_RELU", options={"alpha": 0.2}),
    BuiltinCase("LOGISTIC"),
    BuiltinCase("SQUARED_DIFFERENCE", ("int8",), CHANNELS),
    *(
        BuiltinCase(name, BOTH, CHANNELS, {"fused_activation_function": "NONE"})
        for name in ("ADD", "SUB", "MUL")
    ),
    BuiltinCase("MAXIMUM", BOTH, CHANNELS),
    BuiltinCase("MEAN", BOTH, np.int32([1, 2]), {"keep_dims": True}),
    BuiltinCase("SOFTMAX"),
    BuiltinCase("BATCH_MATMUL", ("int8",), np.zeros((1, 56, 32, 32)), {"adj_y": True}),
    BuiltinCase("MIRROR_PAD", WITH_FLOAT, PADS),
    BuiltinCase("TILE", WITH_FLOAT, np.int32([1, 1, 2, 1]), shape=(56, 56, 1, 32)),
    BuiltinCase("RESIZE_NEAREST_NEIGHBOR", ("int8", "float32"), np.int32([112, 112])),
    BuiltinCase("QUANTIZE", ("int8",)),
    BuiltinCase("DEQUANTIZE", ("int8",)),
)


def row(runtime: Runtime, case: BuiltinCase, dtype: str) -> list[str] | None:
    model, inputs = case.model(dtype), case.inputs(dtype)
    if (builtin := stock(runtime, model, inputs, "optimized")) is None:
        return None
    mine = ours(runtime, model, inputs, builtins="all")
    is_ours = bool(Guard.of(mine).extension.running())
    if is_ours:
        np.testing.assert_array_equal(outputs_of(mine), outputs_of(builtin))
    interpreters = {
        "ours": mine,
        "builtin": builtin,
        "default": stock(runtime, model, inputs, "default"),
        "copy": with_copies(runtime, model, inputs, kernels="optimized"),
    }
    if case.name in KEPT:  # no copy takes its place
        del interpreters["copy"]
    seconds = medians({key: one.invoke for key, one in interpreters.items() if one}, rounds=15)
    times = [microseconds(seconds.get(key)) for key in ("default", "builtin", "copy")]
    if not is_ours:
        return [case.name, dtype, *times, "stock's", "-", "-"]
    copies = seconds["ours"] / seconds["copy"] if "copy" in seconds else None
    ratios = seconds["builtin"] / seconds["ours"], copies
    return [
        case.name,
        dtype,
        *times,
        microseconds(seconds["ours"]),
        *(number(r, "x") for r in ratios),
    ]


def rows(runtime: Runtime, only: str) -> Iterator[list[str]]:
    for case in CASES:
        if only in case.name:
            yield from filter(None, (row(runtime, case, dtype) for dtype in case.types))


def report(only: str) -> None:
    header = ("Builtin", "Type", "Default", "Builtin", "Copy", "Ours", "Over the builtin", "Copies")
    for runtime in runtimes():
        print_table(f"Single builtins on {runtime.name}, microseconds", header, rows(runtime, only))
