"""Fitting the arrays that a user has to the inputs that a model takes, or saying why not."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from tflite_ext.core.errors import InputError, note, printable
from tflite_ext.core.limits import shape_problem
from tflite_ext.core.tensor import Array, DType, Shape, Tensor, integer_range
from tflite_ext.core.text import as_text, fixed_width
from tflite_ext.model.entry import Entry, listing
from tflite_ext.ops.base import is_quantized

# The range of each type that stock takes as one value a byte, and packs itself.
NARROW_INTEGERS = {"int4": (-8, 7), "uint4": (0, 15)}
MISSING = object()

Note: TypeAlias = Callable[[str], None]


class FittedInputs(list[Array]):
    """A model's inputs, which remember the values that they were fitted from."""

    def __init__(
        self, given: Sequence[Any], ports: Sequence[Tensor], *, resize: bool, note: Note = note
    ) -> None:
        pairs = zip(given, ports, strict=True)
        super().__init__(fitted(x, port, resize=resize, note=note) for x, port in pairs)
        self._given = given

    def floats(self, position: int) -> Array | None:
        """An input before it was rounded or clipped, if it was given as floats."""
        if self[position].dtype.kind not in "iuf":
            return None
        given = np.asarray(self._given[position])
        return given.reshape(self[position].shape) if given.dtype.kind == "f" else None


def assigned(
    entry: Entry, pairs: Iterable[tuple[str | None, Any]], *, needs_all: bool = True
) -> list[Any]:
    """The values in the model's order. Those with no name fill the inputs that are left."""

    def refusal(problem: str) -> InputError:
        return InputError(f"{problem}; the model's inputs are {listing(entry.inputs) or 'none'}")

    values: dict[int, Any] = {}
    unnamed = []
    for name, value in pairs:
        if name is None:
            unnamed.append(value)
        elif (position := entry.find(name, entry.inputs)) is None:
            raise refusal(f"there is no input {name!r}")
        elif position in values:
            raise refusal(f"input {name!r} is given twice")
        else:
            values[position] = value
    free = [position for position in range(len(entry.inputs)) if position not in values]
    if len(unnamed) > len(free):
        raise refusal(f"{len(values) + len(unnamed)} inputs are given")
    if len(unnamed) < len(free) and needs_all:
        raise refusal(f"input {entry.inputs[free[len(unnamed)]].name!r} is missing")
    values.update(zip(free, unnamed, strict=False))
    return [values.get(position, MISSING) for position in range(len(entry.inputs))]


def fitted(value: npt.ArrayLike, port: Tensor, *, resize: bool = False, note: Note = note) -> Array:
    """The value as this input takes it. With `resize`, a fixed dimension may have any size."""
    label = f"input '{printable(port.name)}'"
    array = as_array(value, label, object if port.type_name == "string" else None)
    array = _with_shape(array, port, label, resize, note)
    if (dtype := array_type(port)) is None:
        raise InputError(f"{label} is of type {port.type_name}, which no array can be given for")
    if problem := shape_problem(array.shape, dtype.itemsize):
        raise InputError(f"{label} {problem}")
    if port.type_name == "string":
        return _text(array, label)
    return np.asarray(_with_type(array, port, dtype, label, note), order="C")


def as_array(value: npt.ArrayLike, label: str, dtype: type | None = None) -> Array:
    try:
        return np.asarray(value, dtype)
    except (ValueError, TypeError) as error:
        raise InputError(f"{label} is not an array: {error}") from None


def declared(port: Tensor) -> str:
    """For a message about what does not fit it."""
    return f"'{printable(port.name)}' is {port.type_name}{list(port.shape_signature)}"


def array_type(port: Tensor) -> DType | None:
    """The type of the arrays that stock takes for this input, or None if it takes none."""
    if not port.dtype.hasobject or port.type_name == "string":
        return port.dtype
    if port.type_name in NARROW_INTEGERS or port.type_name.startswith("float8"):
        return np.dtype(np.uint8 if port.type_name == "uint4" else np.int8)
    if port.type_name == "bfloat16" and importlib.util.find_spec("ml_dtypes"):
        importlib.import_module("ml_dtypes")  # it comes with LiteRT, and teaches NumPy the name
        return np.dtype(port.type_name)
    return None


def _fits(shape: Shape, port: Tensor) -> bool:
    wanted = port.shape_signature
    return len(shape) == len(wanted) and all(
        w in (-1, s) for w, s in zip(wanted, shape, strict=True)
    )


def _with_shape(array: Array, port: Tensor, label: str, resize: bool, note: Note) -> Array:
    shape = array.shape
    if _fits(shape, port) or (resize and array.ndim == port.ndim):
        return array
    if _fits((1, *shape), port):
        note(f"{label}: added a batch axis to {list(shape)}")
        return array[None]
    hint = ". With `resize=True` the model is resized to it" if array.ndim == port.ndim else ""
    batched = (1, *shape) if len(shape) == 3 else shape
    if len(batched) == 4:
        n, a, b, c = batched
        if _fits((n, b, c, a), port):
            order = "0, 2, 3, 1" if len(shape) == 4 else "1, 2, 0"
            hint = f". The data looks like NCHW, and the model takes NHWC: x.transpose({order})"
        elif _fits((n, c, a, b), port):
            order = "0, 3, 1, 2" if len(shape) == 4 else "2, 0, 1"
            hint = f". The data looks like NHWC, and the model takes NCHW: x.transpose({order})"
    raise InputError(
        f"{label} must have shape {list(port.shape_signature)}, but has {list(shape)}{hint}"
    )


def _text(array: Array, label: str) -> Array:
    try:
        return fixed_width(as_text(array))
    except (TypeError, UnicodeError) as error:
        raise InputError(f"{label} must be text: {error}") from None


def _with_type(array: Array, port: Tensor, wanted: DType, label: str, note: Note) -> Array:
    given, name = array.dtype.newbyteorder("="), port.type_name
    if name.startswith("float8"):  # stock takes their bytes, and computes no conversion
        if given.name not in (name, "int8", "uint8"):
            raise InputError(f"{label} must be {name}, or its bytes as int8, but is {given}")
        return array.view(wanted)
    if name == "bfloat16" and given.kind == "V" and given.itemsize == 2 and not given.names:
        return array.view(wanted)  # as it is, or as NumPy reads it back from a file
    if given == wanted and name not in NARROW_INTEGERS:
        return array.astype(wanted, copy=False)
    if given.kind not in ("iufc" if wanted.kind == "c" else "iuf"):
        raise InputError(f"{label} must be {name}, but is {given}")
    if given.kind == "f" and (
        is_quantized(port) or (name in NARROW_INTEGERS and port.quantization)
    ):
        return _quantized(array, port, wanted, label, note)
    if is_quantized(port) and {given.name, name} == {"int8", "uint8"}:
        raise InputError(
            f"{label} is quantised {name}, but is given as {given}, whose values may be meant "
            f"128 apart; give {name} values, or floats to be quantised"
        )
    with np.errstate(all="ignore"):
        converted = array.astype(wanted)
        if given.kind in "fc" and wanted.kind not in "biu":
            lost = np.isfinite(array) & ~np.isfinite(converted)
        else:
            lost = (converted.astype(given) != array) | (converted != array)
    if name in NARROW_INTEGERS:
        lost |= converted != np.clip(converted, *NARROW_INTEGERS[name])
    if lost.any():
        raise InputError(
            f"{label} must be {name}, but is {given} with values that do not fit, "
            f"such as {array[lost].flat[0]}"
        )
    if given != wanted:
        note(f"{label}: converted {given} to {name}")
    return converted


def _quantized(real: Array, port: Tensor, dtype: DType, label: str, note: Note) -> Array:
    quantization, name = port.quantization, port.type_name
    assert quantization
    if np.isnan(real).any():
        raise InputError(f"{label} is quantised {name}, which cannot hold NaN")
    if not all(0 < scale < np.inf for scale in quantization.scales):
        raise InputError(f"{label} has {quantization}, so floats cannot be quantised for it")
    bounds = NARROW_INTEGERS.get(name) or integer_range(dtype)
    steps = quantization.steps(real)
    stored = np.asarray(np.clip(steps, *bounds)).astype(dtype)
    note(f"{label}: quantised {real.dtype.name} to {name} with {quantization}")
    # A range such as [0, 1] often ends one step beyond the type's.
    if clipped := np.count_nonzero(np.abs(steps - stored) > 1):
        low, high = (quantization.dequantize(np.full_like(stored, bound)) for bound in bounds)
        note(
            f"{label}: {100 * clipped / real.size:.3g}% of the values were clipped to its range, "
            f"{low.min():.4g} to {high.max():.4g}; "
            f"they run from {real.min():.4g} to {real.max():.4g}"
        )
    return stored
