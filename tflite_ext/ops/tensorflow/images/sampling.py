"""Reading an image between its pixels. Positions are float32, as in TensorFlow's kernels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tflite_ext.core.tensor import Array
from tflite_ext.ops.tensorflow.checks import require_room

SMALLEST_TOTAL = 1000 * np.finfo(np.float32).tiny


@dataclass(frozen=True)
class Blend:
    """For each output position along one axis, the cells that it reads and their weights."""

    cells: Array
    weights: Array

    def along(self, x: Array, axis: int) -> Array:
        shape = (*x.shape[:axis], len(self.cells), *x.shape[axis + 1 :])
        result = np.zeros(shape, np.float32)
        for cells, weights in zip(self.cells.T, self.weights.T, strict=True):
            weights = weights.reshape(-1, *[1] * (x.ndim - axis - 1))
            # A cell of no weight must not spread its NaN or infinity.
            np.add(result, x.take(cells, axis) * weights, out=result, where=weights != 0)
        return result


def blended(images: Array, rows: Blend, columns: Blend) -> Array:
    """The axis that shrinks more goes first, so nothing between outgrows both input and output."""
    x = images.astype(np.float32)
    if len(rows.cells) * x.shape[2] <= len(columns.cells) * x.shape[1]:
        return columns.along(rows.along(x, 1), 2)
    return rows.along(columns.along(x, 2), 1)


def spans(first: Array, length: int) -> Array:
    """For each first position, a row of it and the next ones."""
    require_room((len(first), length), 8, "its table of weights")
    return np.asarray(first[:, None] + np.arange(length, dtype=np.float32))


def normalised(weights: Array) -> Array:
    """Each row, scaled to add up to 1 unless its sum is next to nothing."""
    totals = weights.sum(axis=1, keepdims=True)
    return np.where(np.abs(totals) >= SMALLEST_TOTAL, weights * (1 / totals), weights)


def cells_at(positions: Array, size: int) -> Array:
    """Whole positions as indices, with those outside the image moved to its edge."""
    inside = np.clip(np.nan_to_num(positions.astype(np.float64)), 0, size - 1)
    return np.asarray(inside.astype(np.intp))


def bilinear(images: Array, batch: Array, rows: Array, columns: Array) -> Array:
    """The images at these positions. All three broadcast to [N, height, width]."""
    top, bottom, down = _neighbours(rows, images.shape[1])
    left, right, across = _neighbours(columns, images.shape[2])

    def line(row: Array) -> Array:
        start, end = (images[batch, row, side].astype(np.float32) for side in (left, right))
        return np.asarray(start + (end - start) * across)

    upper = line(top)
    return np.asarray(upper + (line(bottom) - upper) * down)


def _neighbours(positions: Array, size: int) -> tuple[Array, Array, Array]:
    below = np.floor(positions)
    return cells_at(below, size), cells_at(np.ceil(positions), size), (positions - below)[..., None]
