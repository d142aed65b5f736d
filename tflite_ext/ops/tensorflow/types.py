"""Groups of types, and the annotations by which an op's function states its tensors' types."""

from __future__ import annotations

from typing import Annotated, Any, TypeAlias

import numpy as np

from tflite_ext.core.tensor import Array, DType

FLOATS = ("float16", "float32", "float64")
COMPLEX = ("complex64", "complex128")
SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INDICES = ("int32", "int64")
INTEGERS = SIGNED + UNSIGNED
INEXACT = FLOATS + COMPLEX
REALS = FLOATS + INTEGERS
NUMBERS = REALS + COMPLEX
NUMERIC = (*NUMBERS, "bool")
VALUES = (*NUMERIC, "string")
EVERYTHING = (*VALUES, "variant", "resource")

# A bare `Array` has the op's main type, TensorFlow's T. These have a type of their own.
Index: TypeAlias = Annotated[Array, INDICES]
Integer: TypeAlias = Annotated[Array, INTEGERS]
Int32: TypeAlias = Annotated[Array, ("int32",)]
Int64: TypeAlias = Annotated[Array, ("int64",)]
Float: TypeAlias = Annotated[Array, FLOATS]
Float32: TypeAlias = Annotated[Array, ("float32",)]
Complex: TypeAlias = Annotated[Array, COMPLEX]
Bool: TypeAlias = Annotated[Array, ("bool",)]
Text: TypeAlias = Annotated[Array, ("string",)]
Numeric: TypeAlias = Annotated[Array, NUMERIC]
Anything: TypeAlias = Annotated[Array, EVERYTHING]


def widened(x: Array) -> Array:
    """float16 is computed in float32. Storing the result narrows it again."""
    return x.astype(np.float32) if x.dtype == np.float16 else x


def zero_of(dtype: DType) -> Array:
    """What fills the places that an op leaves empty. For text that is the empty string."""
    return np.array(b"" if dtype.hasobject else 0, dtype)


def limits_of(dtype: DType) -> Any:
    """The lowest finite value as `min`, and the highest as `max`."""
    return np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
