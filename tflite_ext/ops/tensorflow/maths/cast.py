"""Changing a tensor's type."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array, DType, Shape, Tensor
from tflite_ext.ops.tensorflow.base import tf_op
from tflite_ext.ops.tensorflow.checks import require
from tflite_ext.ops.tensorflow.types import NUMBERS, NUMERIC, Numeric


@tf_op("Cast", NUMERIC)
def cast(x: Array, *, Truncate: bool = False, result_type: DType) -> Numeric:
    """The values in the output's type. Floats become integers by dropping the fraction."""
    if Truncate and x.dtype.kind in "fc" and result_type.kind in "fc":
        x = _without_low_bits(x, np.finfo(x.dtype).nmant - np.finfo(result_type).nmant)
    if x.dtype.kind == "c" and result_type.kind != "c":
        x = x.real
    return x.astype(result_type)


def _without_low_bits(x: Array, count: int) -> Array:
    if count <= 0:
        return x
    parts = x.ravel().view(x.real.dtype)
    bits = parts.view(f"u{parts.itemsize}")
    cleared = (bits >> bits.dtype.type(count) << bits.dtype.type(count)).view(parts.dtype)
    return np.where(np.isnan(parts), parts, cleared).view(x.dtype).reshape(x.shape)


def _bitcast_shape(input: Tensor, *, result_type: DType) -> Shape:
    before, after = input.dtype.itemsize, result_type.itemsize
    if before >= after:
        return (*input.shape, before // after) if before > after else input.shape
    problem = f"input has shape {list(input.shape)}; its last size must be {after // before}"
    require(input.shape[-1:] == (after // before,), problem)
    return input.shape[:-1]


@tf_op("Bitcast", NUMBERS, _bitcast_shape, ignore=["type"])
def bitcast(input: Array, *, node: Node) -> Annotated[Array, NUMBERS]:
    """The same bytes, read as the output's type."""
    (y,) = node.outputs
    return input.ravel().view(y.dtype).reshape(y.shape)
