"""What a backend needs to know about a two-dimensional pool."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal, TypeAlias

import numpy as np

from tflite_ext.core.tensor import Array, DType
from tflite_ext.ops.base import QUANTIZABLE
from tflite_ext.ops.fixed_point import Rescale
from tflite_ext.ops.window import Axis

PoolKind: TypeAlias = Literal["max", "average", "l2"]
KERNEL_TYPES = ("float16", "float32", *QUANTIZABLE)
MAX_RATIO = 2.0**40  # saturates any nonzero sum, and its square stays finite in float32


@dataclass(frozen=True)
class PoolPlan:
    """A pool over [batches, rows, columns, channels].

    NCHW is N * C batches of one channel, and a pool over channels has them as its columns.
    `low` and `high` clamp the result, in the output's stored values. `rescale` is None where
    stored values pass from input to output as they are; `zero_point` is the input's.
    """

    kernels: ClassVar = {
        "cpu": "pool.pool_recipe",
        "opencl": "pool.pool_recipe",
        "wgpu": "recipes.pool_recipe",
    }

    kind: PoolKind
    dtype: DType
    batches: int
    rows: Axis
    columns: Axis
    channels: int
    count_padding: bool
    float16_sums: bool
    zero_point: int
    rescale: Rescale | None
    low: float
    high: float

    @property
    def input_shape(self) -> tuple[int, int, int, int]:
        return self.batches, self.rows.size, self.columns.size, self.channels

    @property
    def axes(self) -> tuple[Axis, Axis]:
        return self.rows, self.columns

    @property
    def divisors(self) -> tuple[Array, Array]:
        """One factor for each output row and one for each column; a divisor is their product."""
        if self.count_padding:
            return self.rows.padded_count, self.columns.padded_count
        return self.rows.count, self.columns.count

    @property
    def largest_divisor(self) -> int:
        if self.count_padding:
            return math.prod(int(factors.max()) for factors in self.divisors)
        return self.rows.most_cells * self.columns.most_cells

    @cached_property
    def weights(self) -> tuple[Array, Array]:
        """Float32 factors, like `divisors`, that take a rescaled pool's sum to output steps.

        A sum is multiplied by the product of the two. Float32 products are exact to the bit on
        every backend, which quotients are not.
        """
        assert self.rescale is not None
        gain = min(self.rescale.ratio, MAX_RATIO) ** (2 if self.kind == "l2" else 1)
        rows, columns = self.divisors
        return (gain / rows).astype(np.float32), (1 / columns).astype(np.float32)


class WidePoolPlan(PoolPlan):
    """A pool in one of TensorFlow's other types, which no backend has a kernel for."""


def per_window(factors: tuple[Array, Array]) -> Array:
    """The product of row and column factors, shaped to broadcast against the output."""
    return np.asarray(np.outer(*factors)[..., None])
