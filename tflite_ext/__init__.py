"""Custom ops for the stock TFLite interpreter, in Python.

>>> import numpy as np
>>> import tflite_ext
>>> @tflite_ext.op("Mish")
... def mish(x):
...     return x * np.tanh(np.log1p(np.exp(x)))
>>> builder = tflite_ext.ModelBuilder()
>>> builder.output(builder.custom("Mish", [builder.input("x", [2])]), "y")
>>> tflite_ext.Runner(builder.build(), ops=[mish]).run({"x": np.zeros(2, np.float32)})
{'y': array([0., 0.], dtype=float32)}
"""

import importlib
from typing import TYPE_CHECKING, Any

from tflite_ext.authoring.function_op import op
from tflite_ext.authoring.resolver import OpResolver
from tflite_ext.core.c_kernel import CKernel
from tflite_ext.core.contract import Kernel, Node, Op
from tflite_ext.core.errors import (
    Error,
    InputError,
    MissingOpsError,
    ModelError,
    Notice,
    NoTwinError,
    OpError,
    RunError,
    UsageError,
)
from tflite_ext.core.tensor import Quantization, Tensor

if TYPE_CHECKING:
    from tflite_ext import ops
    from tflite_ext.bridge.interpreters.extending import extending
    from tflite_ext.bridge.interpreters.interpreter import delegate, extend
    from tflite_ext.bridge.keywords import KEYWORDS
    from tflite_ext.model.builder import ModelBuilder
    from tflite_ext.tools.bench import bench
    from tflite_ext.tools.catalog import catalog
    from tflite_ext.tools.check_op import check_op
    from tflite_ext.tools.compare import compare
    from tflite_ext.tools.export import export
    from tflite_ext.tools.find_crash import find_crash
    from tflite_ext.tools.inspect import inspect
    from tflite_ext.tools.quantize import quantize
    from tflite_ext.tools.rewrite import rewrite
    from tflite_ext.tools.runner import Runner
    from tflite_ext.tools.supervise import supervise

    Interpreter: type[Any]

__version__ = "0.1.0"

# Loaded on first use, so that a program pays only for what it calls.
_LATE = {
    "delegate": "bridge.interpreters.interpreter",
    "extend": "bridge.interpreters.interpreter",
    "extending": "bridge.interpreters.extending",
    "KEYWORDS": "bridge.keywords",
    "ModelBuilder": "model.builder",
    "Runner": "tools.runner",
    "compare": "tools.compare",
    "check_op": "tools.check_op",
    "inspect": "tools.inspect",
    "bench": "tools.bench",
    "quantize": "tools.quantize",
    "rewrite": "tools.rewrite",
    "export": "tools.export",
    "catalog": "tools.catalog",
    "find_crash": "tools.find_crash",
    "supervise": "tools.supervise",
}

__all__ = [
    "KEYWORDS",
    "CKernel",
    "Error",
    "InputError",
    "Interpreter",
    "Kernel",
    "MissingOpsError",
    "ModelBuilder",
    "ModelError",
    "NoTwinError",
    "Node",
    "Notice",
    "Op",
    "OpError",
    "OpResolver",
    "Quantization",
    "RunError",
    "Runner",
    "Tensor",
    "UsageError",
    "bench",
    "catalog",
    "check_op",
    "compare",
    "delegate",
    "export",
    "extend",
    "extending",
    "find_crash",
    "inspect",
    "op",
    "ops",
    "quantize",
    "rewrite",
    "supervise",
]


def __getattr__(name: str) -> Any:
    if name == "Interpreter":
        from tflite_ext.bridge.interpreters.interpreter import interpreter_class
        from tflite_ext.bridge.stock.runtime import find_runtime

        return interpreter_class(find_runtime())
    if name == "ops":
        return importlib.import_module("tflite_ext.ops")
    if name in _LATE:
        return getattr(importlib.import_module(f"tflite_ext.{_LATE[name]}"), name)
    raise AttributeError(f"module 'tflite_ext' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
