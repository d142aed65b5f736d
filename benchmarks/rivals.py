"""What a single op is timed against, beside stock: a plain copy, and ONNX Runtime."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np
from cases import OpCase

from tflite_ext import ModelBuilder
from tflite_ext.core.tensor import Array


def copy_model(case: OpCase) -> bytes:
    """RESHAPE of the input, which is one memcpy with the same `invoke()` around it."""
    builder = ModelBuilder()
    x = builder.input("x", case.shape, case.dtype)
    builder.output(builder.builtin("RESHAPE", [x, builder.constant(list(case.shape))]), "y")
    return builder.build()


def onnx_call(case: OpCase, expected: Array) -> Callable[[], object] | None:
    """ONNX Runtime on the same values, with its output checked. Its pools are NCHW."""
    is_rescaled = case.dtype != "float32" and case.op not in ("Neg", "MaxPool")
    is_missing = importlib.util.find_spec("onnxruntime") is None
    if is_missing or is_rescaled or case.op == "L2Pool" or case.dtype not in ("float32", "int8"):
        return None
    axes = (0, 3, 1, 2) if case.window and case.layout == "NHWC" else (0, 1, 2, 3)
    x, expected = (np.ascontiguousarray(a.transpose(axes)) for a in (case.input, expected))
    y = np.empty_like(expected)
    session = _onnx_session(case, x)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y", "cpu", 0, y.dtype, y.shape, y.ctypes.data)

    def call() -> object:
        session.run_with_iobinding(binding)
        return x, y  # the binding holds only their addresses

    call()
    np.testing.assert_allclose(y, expected, atol=1e-5)
    return call


def _onnx_session(case: OpCase, x: Array) -> Any:
    onnx, runtime = map(importlib.import_module, ("onnx", "onnxruntime"))
    helper, element = onnx.helper, onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
    constants = [onnx.numpy_helper.from_array(case.alpha, "alpha")] * (case.op == "PRelu")
    name = f"Global{case.op}" if case.is_global else case.op
    attributes: dict[str, object] = {}
    if case.window and not case.is_global:
        attributes = {"kernel_shape": [case.window] * 2, "strides": [case.stride] * 2}
        attributes |= {"auto_pad": "SAME_UPPER"}
    graph = helper.make_graph(
        [helper.make_node(name, ["x", *(c.name for c in constants)], ["y"], **attributes)],
        case.label,
        [helper.make_tensor_value_info("x", element, x.shape)],
        [helper.make_tensor_value_info("y", element, None)],
        constants,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    return runtime.InferenceSession(model.SerializeToString(), options)
