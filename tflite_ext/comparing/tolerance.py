"""The tolerances that a user gives, and the default for values that come from elsewhere."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from tflite_ext.core.errors import UsageError
from tflite_ext.core.tensor import Array, DType, Shape
from tflite_ext.model.entry import Entry, listing

Bound: TypeAlias = float | Mapping[str | None, float] | None
"""One value for every float output, or values by output name, where None names the rest."""

FLOAT_TOLERANCE = 1e-4
FLOAT16_TOLERANCE = 5e-3
SHORT_SLICE = 8  # fewer values than this can all be near zero by chance


@dataclass(frozen=True)
class Tolerance:
    """A value is right if |ours - reference| <= atol + rtol * |reference|. None is the default."""

    atol: float | None = None
    rtol: float | None = None

    def __post_init__(self) -> None:
        for value in (self.atol, self.rtol):
            if value is not None and not 0 <= value < math.inf:
                raise UsageError(f"a tolerance is {value}; it must be finite and not negative")

    def bounds(self, dtype: DType, reference: Array) -> tuple[Array | float, float]:
        """`atol`, which by default differs from value to value, and `rtol`."""
        if dtype.kind not in "fc":
            return self.atol or 0.0, self.rtol or 0.0
        default = FLOAT16_TOLERANCE if dtype == np.float16 else FLOAT_TOLERANCE
        rtol = default if self.rtol is None else float(self.rtol)
        if self.atol is not None:
            return float(self.atol), rtol
        return np.maximum(default * _local_magnitudes(reference), smallest_normal(dtype)), rtol


EXACT = Tolerance(0, 0)


@dataclass(frozen=True)
class Tolerances:
    """What the user gave: one tolerance for all floats, and others for outputs by name."""

    floats: Tolerance = Tolerance()
    by_name: Mapping[str, Tolerance] = field(default_factory=dict)

    @classmethod
    def of(cls, atol: Bound, rtol: Bound) -> Tolerances:
        absolute, relative = (b if isinstance(b, Mapping) else {None: b} for b in (atol, rtol))
        names = [name for name in (*absolute, *relative) if name is not None]
        return cls(
            Tolerance(absolute.get(None), relative.get(None)),
            {name: Tolerance(absolute.get(name), relative.get(name)) for name in names},
        )

    def for_entry(self, entry: Entry) -> Tolerances:
        """The same, by the names that this entry gives its outputs."""
        named: dict[str, Tolerance] = {}
        for name, tolerance in self.by_name.items():
            if (position := entry.find(name, entry.outputs)) is None:
                raise UsageError(
                    f"a tolerance names {name!r}, but the outputs are {listing(entry.outputs)}"
                )
            own_name = entry.outputs[position].name
            named[own_name] = _merged(tolerance, named.get(own_name, Tolerance()))
        return replace(self, by_name=named)

    def given(self, name: str | None, dtype: DType) -> Tolerance | None:
        """The user's tolerance for a tensor, if any. Integers have one only by name."""
        general = self.floats if dtype.kind in "fc" else Tolerance()
        merged = _merged(self.by_name.get(name or "", Tolerance()), general)
        return None if merged == Tolerance() else merged


def smallest_normal(dtype: DType) -> float:
    """Stock flushes anything smaller to zero. It computes float16 as float32."""
    return float(np.finfo(np.promote_types(dtype, np.float32)).tiny)


def _merged(first: Tolerance, second: Tolerance) -> Tolerance:
    return Tolerance(
        second.atol if first.atol is None else first.atol,
        second.rtol if first.rtol is None else first.rtol,
    )


def _local_magnitudes(values: Array) -> Array:
    """For each value, the magnitude of the smallest row, column or channel that it lies in.

    So a large one excuses no error in the others. A magnitude is the 90th percentile of the
    absolute values that are not zero. A slice with too few of those has at least the whole
    tensor's 20th.
    """
    sizes = np.abs(values).astype(np.promote_types(values.real.dtype, np.float32))
    sizes = np.where(np.isfinite(sizes), sizes, 0)
    local, _ = _percentiles(sizes.reshape(1, -1), 90)
    floor, _ = _percentiles(sizes.reshape(1, -1), 20)
    for axis, length in enumerate(values.shape):
        if length > 1 and axis not in _image_axes(values.shape):
            found, counts = _percentiles(np.moveaxis(sizes, axis, 0).reshape(length, -1), 90)
            found = np.where(counts < SHORT_SLICE, np.maximum(found, floor), found)
            local = np.minimum(local, found.reshape(-1, *[1] * (values.ndim - axis - 1)))
    return np.asarray(local if values.ndim else local[0], float)


def _image_axes(shape: Shape) -> tuple[int, ...]:
    """Height and width, along which values have one meaning and so share their magnitude.

    Of four axes, they are the neighbours that are closest in size.
    """
    if len(shape) != 4:
        return ()
    first, last = (max(shape[axis], shape[2]) / min(shape[axis], shape[2]) for axis in (1, 3))
    return (1, 2) if first < last else (2, 3) if last < first else (2,)


def _percentiles(rows: Array, percent: int) -> tuple[Array, Array]:
    """The percentile of each row's values that are not zero, and how many those are."""
    counts = np.count_nonzero(rows, axis=1)
    ranks = rows.shape[1] - counts + percent * (counts - 1) // 100
    return np.sort(rows, axis=1)[np.arange(len(rows)), ranks], counts
