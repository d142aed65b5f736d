"""The named single-node cases. benchmarks/ times them, and the tests check them against stock."""

from dataclasses import dataclass, field

import numpy as np

from support.builtin_nodes import BuiltinNode, constant
from support.models import Case
from tflite_ext import Quantization, Tensor
from tflite_ext.ops.builtins.base import holding

SHAPES = ((1, 56, 56, 32), (1, 112, 112, 64), (1, 95, 97, 10))
CHANNELS = np.zeros((1, 1, 1, 32))
PADS = np.int32([[0, 0], [1, 1], [1, 1], [0, 0]])
BOTH = ("int8", "int16")
WITH_FLOAT = ("int8", "int16", "float32")


def random_values(shape, dtype):
    dice = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return dice.uniform(-1, 1, shape).astype(dtype)
    return dice.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@dataclass(frozen=True)
class OpCase:
    """A pool has a square `window`, with SAME padding unless it is global."""

    op: str
    dtype: str
    shape: tuple
    window: int = 0
    stride: int = 1
    layout: str = "NHWC"

    @property
    def label(self):
        geometry = " global" if self.is_global else f" {self.window}x{self.window}/{self.stride}"
        layout = " NCHW" if self.layout == "NCHW" else ""
        return f"{self.op}{geometry if self.window else ''}{layout} {self.dtype}"

    @property
    def shape_label(self):
        return "x".join(map(str, self.shape))

    @property
    def is_global(self):
        return self.window == self.shape[2]

    @property
    def input(self):
        """The same image in every batch."""
        return np.repeat(random_values((1, *self.shape[1:]), self.dtype), self.shape[0], axis=0)

    @property
    def alpha(self):
        return random_values(
            (1, 1, self.shape[-1]), "int8" if self.dtype == "int16" else self.dtype
        )

    def model(self):
        """One builtin node; a custom one for NCHW, which builtins lack."""
        source = self._quantization(0.05, -7)
        target = source if self.window else self._quantization(0.043, -101)
        case = Case(self.op, self.input, x_q=source, y_q=target)
        if self.op == "PRelu":
            case.alpha, case.alpha_q = self.alpha, self._quantization(0.004, 3)
        if self.window:
            case.options = {"filter": [self.window] * 2, "strides": [self.stride] * 2}
            case.options |= {
                "padding": "VALID" if self.is_global else "SAME",
                "layout": self.layout,
            }
        return case.model(builtin=self.layout == "NHWC", shape=self._output_shape())

    def _quantization(self, scale, zero_point):
        # Stock's Neg ignores quantisation, so only plain integers compare like with like.
        if self.dtype.startswith("float") or self.op == "Neg":
            return None
        return scale, {"int8": zero_point, "uint8": zero_point + 128}.get(self.dtype, 0)

    def _output_shape(self):
        spatial = (2, 3) if self.layout == "NCHW" else (1, 2)
        return tuple(
            size if axis not in spatial else 1 if self.is_global else -(-size // self.stride)
            for axis, size in enumerate(self.shape)
        )


MAIN_CASES = [
    OpCase(op, dtype, shape, window, stride)
    for op, window, stride in (
        ("Abs", 0, 1),
        ("Neg", 0, 1),
        ("PRelu", 0, 1),
        ("MaxPool", 2, 2),
        ("MaxPool", 3, 2),
        ("MaxPool", 13, 1),
        ("AveragePool", 3, 1),
        ("L2Pool", 3, 2),
    )
    for dtype in ("float32", "int8")[: 1 if op == "L2Pool" else 2]
    for shape in SHAPES
]

OTHER_CASES = [
    *(OpCase(op, "int16", SHAPES[0]) for op in ("Abs", "PRelu")),
    *(OpCase(op, "float16", SHAPES[0]) for op in ("Abs", "PRelu")),
    OpCase("PRelu", "uint8", (1, 224, 224, 3)),
    OpCase("PRelu", "float32", (1, 224, 224, 3)),
    *(OpCase("MaxPool", dtype, (1, 224, 224, 3), 2, 2) for dtype in ("float32", "uint8")),
    *(OpCase("MaxPool", dtype, (1, 46, 46, 28), 3, 2) for dtype in ("float32", "int8")),
    *(OpCase("MaxPool", dtype, (1, 14, 14, 256), 3, 1) for dtype in ("float32", "int8")),
    *(OpCase("MaxPool", dtype, (1, 20, 20, 256), 5, 1) for dtype in ("float32", "int8")),
    *(OpCase("MaxPool", dtype, SHAPES[0], 3, 2) for dtype in ("int16", "float16")),
    *(OpCase("AveragePool", dtype, SHAPES[0], 3, 1) for dtype in ("int16", "float16")),
    *(OpCase("AveragePool", dtype, (1, 28, 28, 128), 2, 2) for dtype in ("float32", "uint8")),
    *(OpCase("AveragePool", dtype, (1, 7, 7, 1024), 7) for dtype in ("float32", "int8")),
    *(OpCase("AveragePool", dtype, (1, 64, 64, 16), 64) for dtype in ("float32", "int8")),
    OpCase("L2Pool", "int8", SHAPES[0], 3, 2),
    OpCase("MaxPool", "float32", (1, 32, 56, 56), 3, 2, "NCHW"),
    OpCase("MaxPool", "int8", (1, 32, 56, 56), 2, 2, "NCHW"),
    OpCase("AveragePool", "float32", (1, 32, 56, 56), 3, 1, "NCHW"),
    OpCase("AveragePool", "float32", (1, 1024, 7, 7), 7, 1, "NCHW"),
]


@dataclass(frozen=True)
class BuiltinCase:
    """`second` is constant integers, or else gives the shape of a second operand."""

    name: str
    types: tuple = BOTH
    second: np.ndarray | None = None
    options: dict = field(default_factory=dict)
    shape: tuple = SHAPES[0]

    def node(self, dtype):
        def quantized(scale, zero_point, kind=dtype):
            by_type = {"int8": Quantization(scale, zero_point), "int16": Quantization(scale / 256)}
            return by_type.get(kind)

        x = random_values(self.shape, "float32" if self.name == "QUANTIZE" else dtype)
        x = np.maximum(x, 1) if self.name == "RSQRT" else x
        inputs, result = (
            [holding(x, quantized(0.0473921, -3, x.dtype.name))],
            quantized(0.0473921, -3),
        )
        is_constant = self.second is not None and self.second.dtype == np.int32
        if is_constant:
            inputs.append(constant(self.second))
        elif self.second is not None:
            inputs.append(holding(random_values(self.second.shape, dtype), quantized(0.0311873, 5)))
        if self.name in ("LOGISTIC", "SOFTMAX"):
            result = quantized(1 / 256, -128) if dtype == "int8" else Quantization(2**-15)
        elif not is_constant and self.name != "MAXIMUM":
            wider = {"BATCH_MATMUL": 1.2837461, "MUL": 0.1937514, "SQUARED_DIFFERENCE": 0.1937514}
            result = quantized(wider.get(self.name, 0.0612389), 7)
        y = Tensor(self.shape) if self.name == "DEQUANTIZE" else Tensor(self.shape, dtype, result)
        return BuiltinNode(self.name, inputs, y, self.options)


BUILTIN_CASES = (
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
