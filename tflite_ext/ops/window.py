"""Where windows lie in their input. Pools, convolutions and their gradients all build on this."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import Literal, TypeAlias

import numpy as np

from tflite_ext.core.errors import InputTooSmallError, OpError
from tflite_ext.core.tensor import Array, DType

Padding: TypeAlias = Literal["SAME"] | tuple[int, int]
Region: TypeAlias = tuple[slice, slice, slice]
VALID: Padding = (0, 0)
AXIS_NAMES = ("depth", "height", "width")
MAX_ADDED_WINDOWS = 2**20
AXES_KEPT = 128
"""An axis and its tables are shared, so that a resize redoes only those that change."""


@dataclass(frozen=True)
class Axis:
    """The windows along one axis of an input.

    Window j has its taps at j * stride - before + k * dilation, for k below `filter`. Taps
    outside [0, size) are padding. Ceil rounding may carry a last window past `after`.
    """

    size: int
    filter: int
    stride: int
    dilation: int
    before: int
    after: int
    output: int

    @classmethod
    @lru_cache(AXES_KEPT)
    def of(
        cls,
        name: str,
        size: int,
        filter: int,
        stride: int,
        padding: Padding,
        dilation: int = 1,
        ceil: bool = False,
        allow_empty: bool = False,
    ) -> Axis:
        """Lay out the windows. Each must hold a real cell, as in a pool, unless `allow_empty`."""
        for what, value in (("window", filter), ("stride", stride), ("dilation", dilation)):
            if value < 1:
                raise OpError(f"the {what} {name} is {value}; it must be at least 1")
        span = (filter - 1) * dilation + 1
        if padding == "SAME":
            output = -(-size // stride)
            total = max(0, (output - 1) * stride + span - size)
            before, after = total // 2, total - total // 2
        else:
            before, after = padding
            room = size + before + after - span
            # TensorFlow's count of windows truncates, so it reaches -1 only a stride later.
            if room < 0 and (not allow_empty or room <= -2 * stride):
                rule = "a VALID window" if padding == VALID else "with its pads, a window"
                raise InputTooSmallError(
                    f"the window {name} is {span} but the input {name} is {size}; "
                    f"{rule} must not be larger than the input"
                )
            output = max(0, (-(-room // stride) if ceil else room // stride) + 1)
            if ceil and (output - 1) * stride >= size + before:
                output -= 1
        if output > size + MAX_ADDED_WINDOWS:
            raise OpError(f"padding adds {output - size} to the {name}; the limit is 2^20")
        axis = cls(size, filter, stride, dilation, before, after, output)
        if not allow_empty and (not axis.count.all() or (size and not output)):
            raise OpError(
                f"along the {name}, a window lies wholly in the padding ({before} before, {after} "
                f"after, input {size}); every window must hold a real cell"
            )
        return axis

    @property
    def span(self) -> int:
        return (self.filter - 1) * self.dilation + 1

    @cached_property
    def starts(self) -> Array:
        return np.arange(self.output, dtype=np.int64) * self.stride - self.before

    @cached_property
    def skipped(self) -> Array:
        """For each window, how many taps lie before the input."""
        return self._taps_below(0)

    @cached_property
    def first(self) -> Array:
        """For each window, the position of its first real cell."""
        return np.asarray(self.starts + self.skipped * self.dilation)

    @cached_property
    def count(self) -> Array:
        """For each window, how many real cells it holds."""
        return np.asarray(self._taps_below(self.size) - self.skipped)

    @cached_property
    def most_cells(self) -> int:
        """How many real cells the fullest window holds."""
        return int(self.count.max(initial=0))

    @cached_property
    def padded_count(self) -> Array:
        """For each window, its real cells and its declared padding."""
        return self._taps_below(self.size + self.after)

    def cells(self) -> Iterator[tuple[Array, Array]]:
        """The first, second, ... real cell of every window, and which windows have one."""
        for tap in range(self.most_cells):
            present = tap < self.count
            # A 32-bit NumPy takes no int64 indices.
            yield (self.first + present * (tap * self.dilation)).astype(np.intp), present

    def taps(self) -> Iterator[tuple[int, slice, slice]]:
        """Each tap that meets the input: its number, the windows where it does, and their cells."""
        last_start = (self.output - 1) * self.stride - self.before
        stop = min(self.filter, -(-(self.size + self.before) // self.dilation))
        for tap in range(max(0, -(last_start // self.dilation)), stop):
            offset = tap * self.dilation - self.before
            first = max(0, -(offset // self.stride))
            end = min(self.output, -((offset - self.size) // self.stride))
            if first < end:
                cells = slice(first * self.stride + offset, end * self.stride + offset, self.stride)
                yield tap, slice(first, end), cells

    def _taps_below(self, position: int) -> Array:
        taps = (position + self.dilation - 1 - self.starts) // self.dilation
        return np.asarray(np.minimum(np.maximum(taps, 0), self.filter))


def axes_of(
    sizes: Sequence[int],
    window: Sequence[int],
    strides: Sequence[int],
    padding: Sequence[Padding],
    dilations: Sequence[int] = (1, 1),
    *,
    ceil: bool = False,
    allow_empty: bool = False,
) -> tuple[Axis, ...]:
    """`Axis.of` for each spatial axis of an image or a volume."""
    return tuple(
        Axis.of(name, sizes[i], window[i], strides[i], padding[i], dilations[i], ceil, allow_empty)
        for i, name in enumerate(AXIS_NAMES[-len(sizes) :])
    )


def taps_of(rows: Axis, columns: Axis) -> Iterator[tuple[tuple[int, int], Region, Region]]:
    """`Axis.taps` in two dimensions, with indices into the NHWC output and then the input."""
    across = list(columns.taps())
    for u, row_windows, row_cells in rows.taps():
        for v, column_windows, column_cells in across:
            yield (u, v), np.s_[:, row_windows, column_windows], np.s_[:, row_cells, column_cells]


def cells_of(axes: Sequence[Axis]) -> Iterator[tuple[tuple[Array, ...], Array]]:
    """`Axis.cells` in several dimensions, row by row, shaped to broadcast over the windows."""
    if not axes:
        yield (), np.array(True)
        return
    shape = (-1,) + (1,) * (len(axes) - 1)
    for cell, present in axes[0].cells():
        for inner_cells, inner_present in cells_of(axes[1:]):
            yield (cell.reshape(shape), *inner_cells), present.reshape(shape) & inner_present


def lowest_of(dtype: DType) -> float:
    """Where the search for a maximum starts."""
    return -np.inf if dtype.kind == "f" else int(np.iinfo(dtype).min)


def window_means(x: Array, axes: Sequence[Axis], *, count_padding: bool, in_float16: bool) -> Array:
    """Each window's mean, in the type of `x`. `in_float16` keeps the sums that narrow."""
    sums = _float16_sums(x, axes) if in_float16 else reduce_windows(x, axes, np.add, 0)
    counts = [axis.padded_count if count_padding else axis.count for axis in axes]
    return np.asarray(sums / reduce(np.multiply.outer, counts)[..., None].astype(x.dtype))


def _float16_sums(x: Array, axes: Sequence[Axis]) -> Array:
    """Each window's sum, cell by cell, since float16 rounds so coarsely that the order shows."""
    sums = np.zeros((len(x), *(axis.output for axis in axes), x.shape[-1]), np.float16)
    x = x.astype(np.float16)
    for cells, present in cells_of(axes):
        index: tuple[slice | Array, ...] = (slice(None), *cells)
        np.add(sums, x[index], out=sums, where=present[..., None])
    return sums


def reduce_windows(
    x: Array, axes: Sequence[Axis], combine: Callable[[Array, Array], Array], initial: float
) -> Array:
    """Fold the windows of [batch, *spatial, channels], one axis at a time.

    The innermost axis goes first, so that ties fall as in a row-by-row scan.
    """
    for position, axis in reversed(list(enumerate(axes, start=1))):
        shape = (*x.shape[:position], axis.output, *x.shape[position + 1 :])
        result = np.full(shape, initial, x.dtype)
        for cell, present in axis.cells():
            mask = present.reshape((-1,) + (1,) * (x.ndim - position - 1))
            np.copyto(result, combine(result, x.take(cell, position)), where=mask)
        x = result
    return x


def greater_of(best: Array, candidate: Array) -> Array:
    """Unlike np.maximum this skips NaN, and keeps the first of two zeros."""
    return np.where(candidate > best, candidate, best)


def window_argmax(x: Array, rows: Axis, columns: Axis) -> tuple[Array, Array, Array]:
    """Each window's first maximum in an NHWC array, with its row and column in the input."""
    shape = (x.shape[0], rows.output, columns.output, x.shape[3])
    best = np.full(shape, lowest_of(x.dtype), x.dtype)
    best_row = np.broadcast_to(rows.first[:, None, None], shape).copy()
    best_column = np.broadcast_to(columns.first[:, None], shape).copy()
    # A window with no further cell repeats an earlier one, which cannot be strictly greater.
    for (row, column), _ in cells_of((rows, columns)):
        candidate = x[:, row, column]
        wins = candidate > best
        np.copyto(best, candidate, where=wins)
        np.copyto(best_row, row[..., None], where=wins)
        np.copyto(best_column, column[..., None], where=wins)
    return best, best_row, best_column
