"""Ops that hand on their input, or tell its shape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import printable
from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.tensorflow.base import TensorFlowOp, scalar_shape, tf_op
from tflite_ext.ops.tensorflow.checks import require
from tflite_ext.ops.tensorflow.types import EVERYTHING, FLOATS, Anything, Index, Int32


def identity_op(name: str, summary: str, ignore: Sequence[str] = ()) -> type[TensorFlowOp]:
    def same(input: Array) -> Array:
        return input

    return tf_op(name, EVERYTHING, ignore=ignore, summary=summary)(same)


identity = identity_op("Identity", "The input as it is.")
stop_gradient = identity_op("StopGradient", "The input as it is.")
prevent_gradient = identity_op("PreventGradient", "The input as it is.", ["message"])


def _identity_n_shapes(input: list[Tensor], *, node: Node) -> list[Shape]:
    kinds = [[x.type_name for x in side] for side in (input, node.outputs)]
    require(kinds[0] == kinds[1], f"the inputs are {kinds[0]}, but the outputs are {kinds[1]}")
    return [x.shape for x in input]


@tf_op("IdentityN", EVERYTHING, _identity_n_shapes)
def identity_n(input: list[Anything]) -> list[Anything]:
    """Each input as it is."""
    return input


def _ensured_shape(input: Tensor, *, shape: list[int] | None) -> Shape:
    require(isinstance(shape, list | None), f"shape is {shape!r}; it must be a list")
    fits = shape is None or (
        len(shape) == input.ndim
        and all(wanted in (-1, size) for wanted, size in zip(shape, input.shape, strict=True))
    )
    require(fits, f"input has shape {list(input.shape)}; it must be {shape}")
    return input.shape


@tf_op("EnsureShape", EVERYTHING, _ensured_shape)
def ensure_shape(input: Array, *, shape: Any = None) -> Array:
    """The input, once it is known to have `shape`, in which -1 is any size."""
    return input


@tf_op("CheckNumerics", FLOATS)
def check_numerics(tensor: Array, *, message: str = "") -> Array:
    """The input, once it is known to be finite."""
    require(np.isfinite(tensor).all(), f"the tensor holds NaN or infinity: {printable(message)}")
    return tensor


@tf_op("Shape", EVERYTHING, lambda input: (input.ndim,))
def shape_(input: Array) -> Index:
    """The input's shape."""
    return np.array(input.shape, np.int64)


@tf_op("ShapeN", EVERYTHING, lambda input: [(x.ndim,) for x in input])
def shape_n(input: list[Array]) -> list[Index]:
    """Each input's shape."""
    return [np.array(x.shape, np.int64) for x in input]


@tf_op("Size", EVERYTHING, scalar_shape)
def size_(input: Array) -> Index:
    """How many values the input has."""
    return np.array(input.size)


@tf_op("Rank", EVERYTHING, scalar_shape)
def rank(input: Array) -> Int32:
    """How many axes the input has."""
    return np.array(input.ndim)
