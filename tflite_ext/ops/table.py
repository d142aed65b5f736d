"""A function of one 8-bit or 16-bit value, as a table of all its results."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, DType


def every_value(dtype: DType) -> Array:
    """The inputs whose results fill a table, in the order of their bits."""
    return np.arange(1 << 8 * dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)


@dataclass(frozen=True, eq=False)
class Table:
    """The results for `every_value(dtype)`, in any type of 1, 2 or 4 bytes.

    >>> squares = Table(np.dtype("int8"), every_value(np.dtype("int8")).astype(np.int16) ** 2)
    >>> squares.apply(np.int8([-3, 100])).tolist()
    [9, 10000]
    """

    dtype: DType
    results: Array
    lowest: int | None = None
    """An input below this is an error."""

    def apply(self, x: Array) -> Array:
        if self.lowest is not None and x.size and x.min() < self.lowest:
            raise OpError(
                f"the input holds {x.min()}; stored values must be at least {self.lowest}"
            )
        return np.asarray(self.results[x.view(f"u{x.itemsize}")])


@dataclass(frozen=True)
class TablePlan:
    """A table, applied to `count` values. Keep the table, so that a resize makes only the plan."""

    kernels: ClassVar = {"cpu": "table.table_recipe"}

    table: Table
    count: int
    operand: int = 0
    """Which of the node's inputs is looked up."""
    tail: Table | None = None
    tail_count: int = 0
    """So many values at the end are looked up in `tail`. The output then is not the input."""

    def apply(self, x: Array) -> Array:
        y = self.table.apply(x)
        if self.tail and self.tail_count:
            y.flat[-self.tail_count :] = self.tail.apply(x.flat[-self.tail_count :])
        return y
