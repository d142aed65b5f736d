"""Fitting the arrays that a user has to the inputs that a model takes, or saying why not."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from tflite_ext.errors import InputError, Notice, printable
from tflite_ext.limits import shape_problem
from tflite_ext.model.entry import Entry, listing
from tflite_ext.ops.base import is_quantized
from tflite_ext.tensor import Array, Shape, Tensor, saturate

Inputs: TypeAlias = Mapping[str, npt.ArrayLike] | Sequence[npt.ArrayLike] | Array
LOOKUPS = ("GATHER", "EMBEDDING", "SCATTER", "ONE_HOT", "SEGMENT")


def note(message: str) -> None:
    warnings.warn(message, Notice, stacklevel=2)


def fitted_inputs(entry: Entry, given: Inputs) -> list[Array]:
    """By name, by position, or one array for a model with one input."""
    pairs: Iterable[tuple[str | None, Any]]
    if isinstance(given, Mapping):
        pairs = given.items()
    elif isinstance(given, list | tuple) and (
        len(entry.inputs) != 1 or any(isinstance(value, np.ndarray) for value in given)
    ):
        pairs = [(None, value) for value in given]
    else:
        pairs = [(None, given)]
    return list(map(fitted, assigned(entry, pairs), entry.inputs))


def assigned(entry: Entry, pairs: Iterable[tuple[str | None, Any]]) -> list[Any]:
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
    if len(unnamed) < len(free):
        raise refusal(f"input {entry.inputs[free[len(unnamed)]].name!r} is missing")
    values.update(zip(free, unnamed, strict=True))
    return [values[position] for position in range(len(entry.inputs))]


def fitted(value: npt.ArrayLike, port: Tensor) -> Array:
    label = f"input '{printable(port.name)}'"
    try:
        array = np.asarray(value)
    except (ValueError, TypeError) as error:
        raise InputError(f"{label} is not an array: {error}") from None
    array = _with_shape(array, port, label)
    if problem := shape_problem(array.shape, port.dtype.itemsize):
        raise InputError(f"{label} {problem}")
    return np.asarray(_with_type(array, port, label), order="C")


def _fits(shape: Shape, port: Tensor) -> bool:
    wanted = port.shape_signature
    return len(shape) == len(wanted) and all(
        w in (-1, s) for w, s in zip(wanted, shape, strict=True)
    )


def _with_shape(array: Array, port: Tensor, label: str) -> Array:
    shape = array.shape
    if _fits(shape, port):
        return array
    if _fits((1, *shape), port):
        note(f"{label}: added a batch axis to {list(shape)}")
        return array[None]
    hint = ""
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


def _with_type(array: Array, port: Tensor, label: str) -> Array:
    given, wanted = array.dtype.newbyteorder("="), port.dtype
    if given == wanted and not wanted.hasobject:
        return array.astype(wanted, copy=False)
    if wanted.hasobject and given.kind in "SU":
        return np.asarray(np.char.encode(array) if given.kind == "U" else array)
    if wanted.hasobject or given.kind not in ("iufc" if wanted.kind == "c" else "iuf"):
        raise InputError(
            f"{label} must be {'text' if wanted.hasobject else wanted}, but is {given}"
        )
    if given.kind == "f" and is_quantized(port):
        return _quantized(array, port, label)
    if is_quantized(port) and {given.name, wanted.name} == {"int8", "uint8"}:
        raise InputError(
            f"{label} is quantised {wanted}, but is given as {given}, whose values may be meant "
            f"128 apart; give {wanted} values, or floats to be quantised"
        )
    with np.errstate(all="ignore"):
        converted = array.astype(wanted)
        if given.kind in "fc" and wanted.kind in "fc":
            lost = np.isfinite(array) & ~np.isfinite(converted)
        else:
            lost = (converted.astype(given) != array) | (converted != array)
    if lost.any():
        raise InputError(
            f"{label} must be {wanted}, but is {given} with values that do not fit, "
            f"such as {array[lost].flat[0]}"
        )
    note(f"{label}: converted {given} to {wanted}")
    return converted


def _quantized(real: Array, port: Tensor, label: str) -> Array:
    quantization = port.quantization
    assert quantization
    if np.isnan(real).any():
        raise InputError(f"{label} is quantised {port.dtype}, which cannot hold NaN")
    if not all(0 < scale < np.inf for scale in quantization.scales):
        raise InputError(f"{label} has {quantization}, so floats cannot be quantised for it")
    steps = quantization.steps(real)
    stored = saturate(steps, port.dtype)
    note(f"{label}: quantised {real.dtype.name} to {port.dtype} with {quantization}")
    # A range such as [0, 1] often ends one step beyond the type's.
    if clipped := np.count_nonzero(np.abs(steps - stored) > 1):
        bounds = np.iinfo(port.dtype)
        ends = [quantization.dequantize(np.full_like(stored, v)) for v in (bounds.min, bounds.max)]
        note(
            f"{label}: {100 * clipped / real.size:.3g}% of the values were clipped to its range, "
            f"{ends[0].min():.4g} to {ends[1].max():.4g}; "
            f"they run from {real.min():.4g} to {real.max():.4g}"
        )
    return stored


def random_inputs(entry: Entry, seed: int) -> list[Array]:
    generator = np.random.default_rng(seed)
    has_lookups = any(part in node.name for node in entry.model.nodes() for part in LOOKUPS)
    return [random_like(port, generator, as_indices=has_lookups) for port in entry.inputs]


def random_like(
    tensor: Tensor, generator: np.random.Generator, *, as_indices: bool = False
) -> Array:
    """Both signs where the type has them, since Abs and PRelu do nothing to positive values."""
    dtype, shape = tensor.dtype, tensor.shape
    if dtype.kind in "fc":
        return np.asarray(2 * generator.random(shape, np.float32) - 1, dtype)
    if dtype.hasobject:
        raise InputError(f"no random data can be made for '{printable(tensor.name)}'; give --input")
    if dtype.kind == "b" or (as_indices and dtype.itemsize >= 4):
        low, high = 0, 1
    elif dtype.itemsize <= 2:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    else:
        low, high = (-16 if dtype.kind == "i" else 0), 16
    return np.asarray(generator.integers(low, high, shape, dtype, endpoint=True))
