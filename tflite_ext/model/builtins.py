"""Builtin ops by name, and their options, from the schema classes of the `tflite` package."""

from __future__ import annotations

import functools
import importlib.util
import numbers
import re
import struct
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from tflite_ext.contract import Options
from tflite_ext.errors import UsageError
from tflite_ext.model.schema import ACTIVATIONS, PADDINGS, TYPE_CODES
from tflite_ext.tensor import Tensor

SHARED_OPTION_TABLES = {
    "Pool2DOptions": ("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D"),
    "ReducerOptions": (
        *("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "REDUCE_ANY", "REDUCE_ALL"),
    ),
    "L2NormOptions": ("L2_NORMALIZATION",),
    "Conv3DOptions": ("CONV_3D_TRANSPOSE",),
    "SequenceRNNOptions": ("UNIDIRECTIONAL_SEQUENCE_RNN",),
    "RandomOptions": ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL"),
}
ENUMS = {
    "padding": PADDINGS,
    "fused_activation_function": ACTIVATIONS,
    "mode": ("REFLECT", "SYMMETRIC"),
}
# The schema's own default for these is 0, which gives nonsense.
_UNIT_STRIDES = {"stride_w": 1, "stride_h": 1}
DEFAULT_OPTIONS: dict[str, Options] = {
    "SOFTMAX": {"beta": 1.0},
    "CONV_2D": _UNIT_STRIDES,
    "DEPTHWISE_CONV_2D": _UNIT_STRIDES,
    "TRANSPOSE_CONV": _UNIT_STRIDES,
    "MAX_POOL_2D": _UNIT_STRIDES,
    "AVERAGE_POOL_2D": _UNIT_STRIDES,
    "L2_POOL_2D": _UNIT_STRIDES,
}
TEXT_OPTIONS = ("container", "shared_name")
# The op version that introduced an input type, for the ops that twins keep in that type.
VERSIONS = {
    "ABS": {"int8": 2, "int16": 3},
    "AVERAGE_POOL_2D": {"int8": 2, "int16": 3},
    "MAX_POOL_2D": {"int8": 2, "int16": 3},
    "PADV2": {"int8": 2, "int16": 3},
    "BROADCAST_TO": {"int8": 3, "int16": 3},
    "DEQUANTIZE": {"int8": 2},
    "GATHER": {"int8": 2, "int16": 4},
    "TRANSPOSE": {"int8": 2, "int16": 5},
}


@functools.cache
def _schema_module(name: str) -> ModuleType:
    """Importing the package would load all 200 modules, which takes as long as NumPy does."""
    package = importlib.util.find_spec("tflite")
    assert package and package.origin
    path = Path(package.origin).with_name(f"{name}.py")
    spec = importlib.util.spec_from_file_location(f"tflite.{name}", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@functools.cache
def _enum(name: str) -> dict[str, int]:
    members = vars(getattr(_schema_module(name), name))
    return {key: value for key, value in members.items() if not key.startswith("_")}


@functools.cache
def builtin_name(code: int) -> str:
    names = (name for name, value in _enum("BuiltinOperator").items() if value == code)
    return next(names, f"BUILTIN_{code}")


def builtin_code(name: str) -> int:
    if name not in _enum("BuiltinOperator"):
        raise UsageError(f"{name!r} is no builtin op; names are the schema's, such as CONV_2D")
    return _enum("BuiltinOperator")[name]


def default_version(name: str, first_input: Tensor | None) -> int:
    oldest = 2 if name == "BROADCAST_TO" else 1  # no runtime registers its version 1
    return VERSIONS.get(name, {}).get(first_input.dtype.name, oldest) if first_input else oldest


def pool_options(
    padding: str, stride_w: int, stride_h: int, width: int, height: int, activation: int
) -> Options:
    """A builtin pool's options as a custom node would spell them, so that an op reads one form."""
    return {
        "filter": [height, width],
        "strides": [stride_h, stride_w],
        "padding": padding,
        "activation": ACTIVATIONS[activation] if 0 <= activation < len(ACTIVATIONS) else activation,
    }


def options_writer(op: str, options: Options) -> tuple[int, Callable[[Any], int]]:
    """The union type of an op's options table, and a function that writes the table."""
    types = _enum("BuiltinOptions")
    candidates = [table for table, ops in SHARED_OPTION_TABLES.items() if op in ops]
    candidates += [table for table in types if _key(table) == _key(op + "options")]
    if not candidates:
        raise UsageError(f"{op} takes no options")
    table = candidates[0]
    module = vars(_schema_module(table))
    fields = [n.removeprefix(f"{table}Add") for n in module if n.startswith(f"{table}Add")]
    names = {_key(field): re.sub(r"(?<!^)(?=[A-Z])", "_", field).lower() for field in fields}
    adders = {_key(field): module[f"{table}Add{field}"] for field in fields}
    vectors = {_key(field) for field in fields if f"{table}Start{field}Vector" in module}
    values = {}
    for given, value in options.items():
        if (key := _key(given)) not in names:
            raise UsageError(
                f"{op} has no option {given!r}; it has {', '.join(names.values()) or 'none'}"
            )
        values[key] = _option_value(names[key], value, key in vectors)

    def write(builder: Any) -> int:
        stored = dict(values)
        for key, value in values.items():
            if isinstance(value, str):
                stored[key] = builder.CreateString(value)
            elif isinstance(value, np.ndarray):
                stored[key] = builder.CreateNumpyVector(value)
        module["Start"](builder)
        for key, value in stored.items():
            try:
                adders[key](builder, value)
            except (struct.error, TypeError):
                raise UsageError(f"{op}'s {names[key]} cannot hold {value!r}") from None
        return int(module["End"](builder))

    return types[table], write


def _key(name: str) -> str:
    return name.replace("_", "").lower()


def _option_value(name: str, value: Any, is_vector: bool) -> Any:
    if isinstance(value, str) and name in ENUMS:
        if value not in ENUMS[name]:
            raise UsageError(f"{name} is {value!r}; it must be one of {', '.join(ENUMS[name])}")
        return ENUMS[name].index(value)
    if name.endswith("type") and not isinstance(value, int):
        return TYPE_CODES[np.dtype(value)]
    if is_vector:
        return np.array(value, np.float32 if name == "boundaries" else np.int32).ravel()
    kind = str if name in TEXT_OPTIONS else numbers.Real | np.bool_
    if not isinstance(value, kind):
        raise UsageError(f"{name} is {value!r}; it must be {'text' if kind is str else 'a number'}")
    return value
