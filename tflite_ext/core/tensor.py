"""Tensors as ops see them: a description, and data while the op runs."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from tflite_ext.core.errors import OpError, printable
from tflite_ext.core.limits import shape_problem

Array: TypeAlias = npt.NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

HANDLE_TYPES = ("resource", "variant")
"""The tensor types whose items are any Python objects."""

OBJECT_TYPES = (
    *("string", *HANDLE_TYPES),
    *("bfloat16", "int4", "uint4", "int2", "float8_e4m3fn", "float8_e5m2", "unknown"),
)
"""The tensor types that NumPy lacks."""


def round_half_away(values: npt.ArrayLike) -> Array:
    """Round as TFLite does. NumPy's own rounding sends ties to the even neighbour."""
    wide = np.asarray(values, np.float64)
    return np.asarray(np.trunc(wide + np.copysign(0.5, wide)))


@dataclass(frozen=True, init=False)
class Quantization:
    """real = scale * (stored - zero_point), for a whole tensor or each slice along `axis`.

    >>> Quantization(0.5, 3).dequantize(np.int8([3, 5])).tolist()
    [0.0, 1.0]
    """

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int
    is_per_axis: bool = field(init=False, repr=False, compare=False)

    def __init__(self, scale: npt.ArrayLike, zero_point: npt.ArrayLike = 0, axis: int = 0) -> None:
        scales = np.asarray(scale, np.float32).ravel().tolist()
        self._set(tuple(scales), tuple(np.asarray(zero_point, np.int64).ravel().tolist()), axis)

    def _set(self, scales: tuple[float, ...], zero_points: tuple[int, ...], axis: int) -> None:
        if len(zero_points) == 1:
            zero_points *= len(scales)
        elif len(zero_points) != len(scales):
            raise ValueError(f"there are {len(scales)} scales but {len(zero_points)} zero points")
        fields = vars(self)
        fields["scales"], fields["zero_points"] = scales, zero_points
        fields["is_per_axis"] = is_per_axis = len(scales) > 1
        fields["axis"] = axis if is_per_axis else 0
        if len(scales) == 1:  # loading asks for these so often that they are kept
            fields["scale"], fields["zero_point"] = scales[0], zero_points[0]

    @classmethod
    def stored(
        cls, scales: Sequence[float], zero_points: Sequence[int], axis: int
    ) -> Quantization | None:
        """From a model's fields, where no scale or a lone scale of 0 means not quantised."""
        if not scales or (len(scales) == 1 and scales[0] == 0):
            return None
        self = object.__new__(cls)  # they are float32 already, and NumPy is slow on so few
        self._set(tuple(scales), tuple(zero_points), axis)
        return self

    @functools.cached_property
    def scale(self) -> float:
        """The only scale, which `_set` has stored. Asking where there are many is an error."""
        raise self._has_many()

    @functools.cached_property
    def zero_point(self) -> int:
        """The only zero point, in the same way."""
        raise self._has_many()

    def broadcastable(self, rank: int) -> tuple[Array, Array]:
        """Scales and zero points, shaped to broadcast against a tensor of this rank."""
        shape = (-1,) + (1,) * (rank - self.axis - 1) if self.is_per_axis else ()
        return (
            np.array(self.scales, np.float32).reshape(shape),
            np.array(self.zero_points, np.int64).reshape(shape),
        )

    def dequantize(self, stored: Array) -> Array:
        """The real values, as float32."""
        scales, zero_points = self.broadcastable(stored.ndim)
        return np.asarray((stored.astype(np.int64) - zero_points).astype(np.float32) * scales)

    def steps(self, real: npt.ArrayLike) -> Array:
        """The nearest stored values, not yet limited to any type's range."""
        with np.errstate(all="ignore"):
            values = np.asarray(real, np.float32)
            scales, zero_points = self.broadcastable(values.ndim)
            return np.asarray(round_half_away(values / scales) + zero_points)

    def quantize(self, real: npt.ArrayLike, dtype: npt.DTypeLike) -> Array:
        """The nearest stored values that the type can hold."""
        return saturate(self.steps(real), np.dtype(dtype))

    def _has_many(self) -> OpError:
        return OpError(f"the tensor has {len(self.scales)} scales, where one is needed")

    def __str__(self) -> str:
        if self.is_per_axis:
            return f"{len(self.scales)} scales on axis {self.axis}"
        return f"scale {self.scale:.6g}, zero point {self.zero_point}"


@functools.cache
def integer_range(dtype: DType) -> tuple[int, int]:
    """The least and the greatest value of a type, which `np.iinfo` is slow to give."""
    bounds = np.iinfo(dtype)
    return bounds.min, bounds.max


def saturate(values: Array, dtype: DType) -> Array:
    return np.asarray(np.clip(values, *integer_range(dtype))).astype(dtype)


@functools.lru_cache(typed=True)
def _name_and_dtype(given: str | DType) -> tuple[str, DType]:
    if isinstance(given, str) and given in OBJECT_TYPES:
        return given, np.dtype(object)
    dtype = np.dtype(given)
    return ("string", np.dtype(object)) if dtype.kind in "OSU" else (name_of_dtype(dtype), dtype)


def type_name_of(array: Array) -> str:
    """As a tensor's `type_name`, so that text is "string" however NumPy holds it."""
    return _name_and_dtype(array.dtype)[0]


@functools.cache
def name_of_dtype(dtype: DType) -> str:
    """As `dtype.name`, which NumPy works out anew each time, slowly."""
    return dtype.name


class Tensor:
    """One input or output of a node.

    Inside an interpreter `data` is a view of the interpreter's own memory. Made directly, a
    tensor owns its data, which lets an op run with no interpreter at all.

    `type_name` is the model's name for the type, such as "int8" or "string". `dtype` is NumPy's
    form of it, which is `object` for each type that NumPy lacks. The items of a "string" tensor
    are `bytes`. Those of a "variant" or "resource" are any Python objects; such a tensor is nearly
    always a scalar, so `data[()]` reads or writes its one object.

    `declared_shape` is the shape in the model file, and `shape_signature` is the same with -1 for
    each dimension that the file calls dynamic. An input that `is_variable` holds a node's state,
    and the node may write it.
    """

    def __init__(
        self,
        shape: Sequence[int],
        dtype: npt.DTypeLike = np.float32,
        quantization: Quantization | None = None,
        *,
        name: str = "",
        constant: Array | None = None,
        index: int = -1,
    ) -> None:
        self.shape: Shape = tuple(shape)
        self.declared_shape = self.shape
        self.shape_signature = self.shape
        self.type_name, self.dtype = _name_and_dtype(
            dtype if isinstance(dtype, str) else np.dtype(dtype)
        )
        self.quantization = quantization
        self.name = name
        self.index = index
        self.is_constant = constant is not None
        self.is_dynamic = False
        self.is_variable = False
        self._graph: object = None  # the builder's subgraph in which `index` counts
        self._data = constant

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def data(self) -> Array:
        """The values: in Eval, or at any time for a constant. Inputs are read-only."""
        if self._data is None:
            self._data = (np.empty if self.dtype.hasobject else np.zeros)(self.shape, self.dtype)
        return self._data

    def holding(self, values: Array) -> Tensor:
        """A tensor of this type and quantisation, with a copy of these values."""
        other = Tensor(values.shape, self.dtype, self.quantization)
        other._data = np.array(values, self.dtype)
        return other

    def resize(self, shape: Iterable[int]) -> None:
        """Set an output's shape: in Prepare, or in Eval after `mark_dynamic`."""
        self.shape = self._checked(shape)
        self._data = None

    def mark_dynamic(self) -> None:
        """Say in Prepare that this output's shape is known only in Eval."""
        self.is_dynamic = True

    def _checked(self, shape: Iterable[int]) -> Shape:
        sizes = tuple(map(operator.index, shape))
        if problem := shape_problem(sizes, self.dtype.itemsize):
            raise OpError(f"output '{printable(self.name)}' {problem}")
        return sizes

    def __repr__(self) -> str:
        quantization = f" ({self.quantization})" if self.quantization else ""
        return f"{self.type_name}{list(self.shape)}{quantization}"
