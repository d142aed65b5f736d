"""The single-op cases, each as a TFLite model and as an ONNX one."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from timing import random_values

from tflite_ext import ModelBuilder, Quantization
from tflite_ext.core.tensor import Array, Shape
from tflite_ext.ops import SHIPPED

BUILTINS = {op.name: op.builtin for op in SHIPPED if op.builtin}
SHAPES = ((1, 56, 56, 32), (1, 112, 112, 64), (1, 95, 97, 10))


@dataclass(frozen=True)
class OpCase:
    """A pool has a square `window`, with SAME padding unless it is global."""

    op: str
    dtype: str
    shape: Shape
    window: int = 0
    stride: int = 1
    layout: str = "NHWC"

    @property
    def label(self) -> str:
        geometry = " global" if self.is_global else f" {self.window}x{self.window}/{self.stride}"
        layout = " NCHW" if self.layout == "NCHW" else ""
        return f"{self.op}{geometry if self.window else ''}{layout} {self.dtype}"

    @property
    def shape_label(self) -> str:
        return "x".join(map(str, self.shape))

    @property
    def is_global(self) -> bool:
        return self.window == self.shape[2]

    @property
    def input(self) -> Array:
        """The same image in every batch."""
        return np.repeat(random_values((1, *self.shape[1:]), self.dtype), self.shape[0], axis=0)

    @property
    def alpha(self) -> Array:
        return random_values(
            (1, 1, self.shape[-1]), "int8" if self.dtype == "int16" else self.dtype
        )

    def model(self) -> bytes:
        """One builtin node; a custom one for NCHW, which builtins lack."""
        builder = ModelBuilder()
        source = self._quantization(0.05, -7)
        target = source if self.window else self._quantization(0.043, -101)
        inputs = [builder.input("x", self.shape, self.dtype, source)]
        if self.op == "PRelu":
            inputs.append(builder.constant(self.alpha, self._quantization(0.004, 3)))
        y = builder.tensor(self._output_shape(), self.dtype, target)
        padding = "VALID" if self.is_global else "SAME"
        if self.layout == "NCHW":
            options = {"filter": self.window, "strides": self.stride, "padding": padding}
            builder.custom(self.op, inputs, y, options=options | {"layout": self.layout})
        else:
            options = {"filter_height": self.window, "filter_width": self.window}
            options |= {"stride_h": self.stride, "stride_w": self.stride, "padding": padding}
            builder.builtin(BUILTINS[self.op], inputs, y, options=options if self.window else None)
        builder.output(y, "y")
        return builder.build()

    def copy_model(self) -> bytes:
        """RESHAPE of the input, which is one memcpy with the same `invoke()` around it."""
        builder = ModelBuilder()
        x = builder.input("x", self.shape, self.dtype)
        builder.output(builder.builtin("RESHAPE", [x, builder.constant(list(self.shape))]), "y")
        return builder.build()

    def onnx_call(self, expected: Array) -> Callable[[], object] | None:
        """ONNX Runtime on the same values, with its output checked. Its pools are NCHW."""
        is_rescaled = self.dtype != "float32" and self.op not in ("Neg", "MaxPool")
        is_missing = importlib.util.find_spec("onnxruntime") is None
        if (
            is_missing
            or is_rescaled
            or self.op == "L2Pool"
            or self.dtype not in ("float32", "int8")
        ):
            return None
        axes = (0, 3, 1, 2) if self.window and self.layout == "NHWC" else (0, 1, 2, 3)
        x, expected = (np.ascontiguousarray(a.transpose(axes)) for a in (self.input, expected))
        y = np.empty_like(expected)
        session = self._onnx_session(x)
        binding = session.io_binding()
        binding.bind_cpu_input("x", x)
        binding.bind_output("y", "cpu", 0, y.dtype, y.shape, y.ctypes.data)

        def call() -> object:
            session.run_with_iobinding(binding)
            return x, y  # the binding holds only their addresses

        call()
        np.testing.assert_allclose(y, expected, atol=1e-5)
        return call

    def _onnx_session(self, x: Array) -> Any:
        onnx, runtime = map(importlib.import_module, ("onnx", "onnxruntime"))
        helper, element = onnx.helper, onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        constants = [onnx.numpy_helper.from_array(self.alpha, "alpha")] * (self.op == "PRelu")
        name = f"Global{self.op}" if self.is_global else self.op
        attributes: dict[str, object] = {}
        if self.window and not self.is_global:
            attributes = {"kernel_shape": [self.window] * 2, "strides": [self.stride] * 2}
            attributes |= {"auto_pad": "SAME_UPPER"}
        graph = helper.make_graph(
            [helper.make_node(name, ["x", *(c.name for c in constants)], ["y"], **attributes)],
            self.label,
            [helper.make_tensor_value_info("x", element, x.shape)],
            [helper.make_tensor_value_info("y", element, None)],
            constants,
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        return runtime.InferenceSession(model.SerializeToString(), options)

    def _quantization(self, scale: float, zero_point: int) -> Quantization | None:
        # Stock's Neg ignores quantisation, so only plain integers compare like with like.
        if self.dtype.startswith("float") or self.op == "Neg":
            return None
        return Quantization(
            scale, {"int8": zero_point, "uint8": zero_point + 128}.get(self.dtype, 0)
        )

    def _output_shape(self) -> Shape:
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
