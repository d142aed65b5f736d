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
FLOAT16_TOLERANCE = 3e-3
SHORT_SLICE = 8  # fewer values than this can all be near zero by chance
MOST_IN_A_FAINT_ROW = 3e-3  # of its own magnitude, whatever the rest of an image holds
UNSEEN = 1e-7  # beside a value of 1, as where a sigmoid is cut off
GAP = 30  # between one magnitude and the next, which chance seldom leaves


@dataclass(frozen=True)
class Tolerance:
    """A value is right if |ours - reference| <= atol + rtol * |reference|. None is the default."""

    atol: float | None = None
    rtol: float | None = None

    def __post_init__(self) -> None:
        for value in (self.atol, self.rtol):
            if value is not None and not 0 <= value < math.inf:
                raise UsageError(f"a tolerance is {value}; it must be finite and not negative")

    def over(self, other: Tolerance) -> Tolerance:
        """This one, with the other's where it lacks a half."""
        return Tolerance(
            other.atol if self.atol is None else self.atol,
            other.rtol if self.rtol is None else self.rtol,
        )

    def bounds(self, dtype: DType, reference: Array) -> tuple[Array | float, float]:
        """`atol`, which by default differs from value to value, and `rtol`."""
        if dtype.kind not in "fc":
            return self.atol or 0.0, self.rtol or 0.0
        default = FLOAT16_TOLERANCE if dtype == np.float16 else FLOAT_TOLERANCE
        rtol = default if self.rtol is None else float(self.rtol)
        if self.atol is not None:
            return float(self.atol), rtol
        return np.maximum(_local_atol(reference, default), smallest_normal(dtype)), rtol


EXACT = Tolerance(0, 0)


@dataclass(frozen=True)
class Tolerances:
    """What the user gave: one tolerance for all floats, and others for outputs by name."""

    floats: Tolerance = Tolerance()
    by_name: Mapping[str, Tolerance] = field(default_factory=dict)

    @classmethod
    def of(cls, atol: Bound, rtol: Bound) -> Tolerances:
        absolute, relative = by_output(atol), by_output(rtol)
        names = [name for name in (*absolute, *relative) if name is not None]
        return cls(
            Tolerance(absolute.get(None), relative.get(None)),
            {name: Tolerance(absolute.get(name), relative.get(name)) for name in names},
        )

    def for_entry(self, entry: Entry) -> Tolerances:
        """The same, by the names that this entry gives its outputs."""
        named: dict[str, Tolerance] = {}
        for name, tolerance in self.by_name.items():
            own_name = entry.outputs[output_named(entry, name, "a tolerance")].name
            named[own_name] = tolerance.over(named.get(own_name, Tolerance()))
        return replace(self, by_name=named)

    def given(self, name: str | None, dtype: DType) -> Tolerance | None:
        """The user's tolerance for a tensor, if any. Integers have one only by name."""
        general = self.floats if dtype.kind in "fc" else Tolerance()
        merged = self.by_name.get(name or "", Tolerance()).over(general)
        return None if merged == Tolerance() else merged


@dataclass(frozen=True)
class Bounds:
    """All that the user asks of the outputs. `minimums` are by keyword, such as "min_cosine"."""

    tolerances: Tolerances = Tolerances()
    minimums: Mapping[str, Bound] = field(default_factory=dict)

    def general(self) -> Bounds:
        """Only those that name no output."""
        unnamed = {keyword: by_output(bound).get(None) for keyword, bound in self.minimums.items()}
        minimums = {keyword: bound for keyword, bound in unnamed.items() if bound is not None}
        return Bounds(Tolerances(self.tolerances.floats), minimums)


def by_output(bound: Bound) -> Mapping[str | None, float | None]:
    return bound if isinstance(bound, Mapping) else {None: bound}


def output_named(entry: Entry, name: str, bound: str) -> int:
    """The position of the output that a `bound` names."""
    if (position := entry.find(name, entry.outputs)) is None:
        raise UsageError(f"{bound} names {name!r}, but the outputs are {listing(entry.outputs)}")
    return position


def smallest_normal(dtype: DType) -> float:
    """Stock flushes anything smaller to zero. It computes float16 as float32."""
    return float(np.finfo(np.promote_types(dtype, np.float32)).tiny)


def _local_atol(values: Array, share: float) -> Array:
    """For each value, a share of the magnitude of the smallest slice that it lies in.

    So a large row, column or channel excuses no error in the others. A magnitude is the 90th
    percentile of the absolute values that are not zero. A slice with too few of those has at least
    the whole tensor's 20th, or at most 1 where a gap parts it from the larger values.
    """
    sizes = np.abs(values).astype(np.promote_types(values.real.dtype, np.float32))
    sizes = np.where(np.isfinite(sizes), sizes, 0)
    whole, floor = (_percentiles(sizes.reshape(1, -1), n)[0].item() for n in (90, 20))
    small = np.append(np.sort(sizes[(sizes > 0) & (sizes < floor)]).astype(float), floor)
    below_a_gap = small[:-1][small[1:] >= GAP * small[:-1]].max(initial=0)
    atol = np.array(share * whole)
    for axis, length in enumerate(values.shape):
        if length > 1:
            slices = np.moveaxis(sizes, axis, 0).reshape(length, -1)
            found, counts = _percentiles(slices, 90)
            is_apart = slices.max(axis=1) <= np.where(counts > 1, floor / GAP, below_a_gap)
            lent = np.where(is_apart, min(floor, 1), floor)
            along = -1, *[1] * (values.ndim - axis - 1)
            own = share * found.astype(float).reshape(along)
            if axis in _image_axes(values.shape):
                faint = MOST_IN_A_FAINT_ROW * np.maximum(found.reshape(along), sizes)
                own = np.maximum(faint, UNSEEN * min(whole, 1))
            least = share * (lent * (counts < SHORT_SLICE)).reshape(along)
            atol = np.minimum(atol, np.maximum(own, least))
    return atol


def _image_axes(shape: Shape) -> tuple[int, ...]:
    """Height and width, whose faint rows carry errors from the rest, as those of a mask do.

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
