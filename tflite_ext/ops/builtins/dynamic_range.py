"""Dynamic range: a float input is quantised in each run, and the sums become floats again."""

from __future__ import annotations

import enum
from typing import NamedTuple

import numpy as np

from tflite_ext.core.tensor import Array, round_half_away

VECTOR_VALUES, VECTOR_COLUMNS = 8, 4
"""How many inputs and results stock's vector code converts at a time."""
LEAST_PRODUCT = 2.0**-100
"""Of two scales. Below it results can be subnormal, which stock flushes on some threads only."""


class Order(enum.IntEnum):
    """Which two of a sum, the input's scale and the weights' are multiplied first."""

    SCALES_FIRST = 0
    WEIGHTS_FIRST = 1
    INPUT_FIRST = 2


class FloatArithmetic(NamedTuple):
    """How one kernel of stock quantises, and scales its sums."""

    is_vectorized: bool
    order: Order
    remainder_order: Order


class Quantizer(NamedTuple):
    is_asymmetric: bool
    is_vectorized: bool
    """Stock's vector code rounds before it adds the zero point, and its plain code after."""

    def apply(self, spans: Array) -> tuple[Array, Array]:
        """Each row's steps from its own zero point, and a column of the rows' scales."""
        low = np.minimum(spans.min(1, keepdims=True), 0)
        high = np.maximum(spans.max(1, keepdims=True), 0)
        high = np.where(low == high, np.float32(255 if self.is_asymmetric else 127), high)
        zero: Array
        scale: Array
        inverse: Array
        if self.is_asymmetric:
            width = high - low if self.is_vectorized else high.astype(np.float64) - low
            wide_scale = width.astype(np.float64) / 255
            below, above = low / wide_scale, high / wide_scale
            zero = np.where(128 - below < 127 + above, -128 - below, 127 - above)
            zero = round_half_away(np.clip(zero, -128, 127)).astype(np.float32)
            scale = wide_scale.astype(np.float32)
            inverse = np.float32(1) / scale
        else:
            largest, zero = np.maximum(high, -low), np.zeros_like(low)
            scale, inverse = largest / np.float32(127), np.float32(127) / largest
        real = spans * inverse
        if self.is_vectorized:
            steps, whole = round_half_away(real), np.s_[:, : spans.shape[1] & -VECTOR_VALUES]
            steps[whole] = np.trunc(real + np.copysign(np.float32(0.5), real))[whole]
            steps += zero
        else:
            steps = round_half_away(real + zero)
        return np.clip(steps, -128, 127) - zero, scale


class Scaling(NamedTuple):
    """The arrays have an entry for each column."""

    quantizer: Quantizer
    bounds: tuple[float, float]
    bias: Array
    scales: Array
    orders: Array

    def apply(self, sums: Array, input_scales: Array) -> Array:
        """The sums are [spans, rows, columns], and there is an input scale for each span."""
        totals = sums.astype(np.int64).astype(np.int32).astype(np.float32)
        of_input, of_weights = input_scales[..., None], self.scales
        products = (
            totals * (of_input * of_weights),
            totals * of_weights * of_input,
            totals * of_input * of_weights,
        )
        return np.asarray(np.clip(np.choose(self.orders, products) + self.bias, *self.bounds))


def column_orders(way: FloatArithmetic, columns: int) -> Array:
    orders = np.full(columns, way.order, np.intp)
    orders[columns & -VECTOR_COLUMNS :] = way.remainder_order
    return orders
