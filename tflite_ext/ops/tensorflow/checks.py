"""Checks of shapes, axes, indices and sizes, for shape rules and for the ops' functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import SupportsInt

import numpy as np

from tflite_ext.core.errors import OpError
from tflite_ext.core.limits import shape_problem
from tflite_ext.core.tensor import Array, Shape, Tensor


def require(holds: object, problem: str) -> None:
    if not holds:
        raise OpError(problem)


def require_rank(x: Tensor | Array, role: str, least: int, most: int | None = None) -> None:
    """The rank must be from `least` to `most`. With no `most`, any higher rank will do."""
    if x.ndim < least or (most is not None and x.ndim > most):
        rule = f"at least {least}" if most is None else f"from {least} to {most}"
        raise OpError(
            f"{role} has shape {list(x.shape)}; its rank must be {least if least == most else rule}"
        )


def scalar(x: Tensor, role: str) -> int:
    """The value of a tensor that holds one integer."""
    require(x.size == 1 and x.ndim < 2, f"{role} has shape {list(x.shape)}; it must be a scalar")
    return int(x.data.item())


def vector(x: Tensor, role: str, length: int | None = None) -> list[int]:
    """The values of a tensor that holds a list of integers."""
    if x.ndim != 1 or length not in (None, x.size):
        wanted = "a vector" if length is None else f"[{length}]"
        raise OpError(f"{role} has shape {list(x.shape)}; it must be {wanted}")
    values: list[int] = x.data.tolist()
    return values


def axis_of(axis: int, rank: int, role: str = "axis") -> int:
    """The axis, counted from the front."""
    if not -rank <= axis < rank:
        raise OpError(f"{role} is {axis}, which a tensor of rank {rank} does not have")
    return axis % rank


def channel_axis(x: Tensor | Array, data_format: str) -> int:
    return 1 if data_format.startswith("NC") else x.ndim - 1


def reduced_axes(indices: Array, rank: int) -> tuple[int, ...]:
    """The axes that a reduction names, counted from the front."""
    axes = [axis_of(axis, rank, "a reduction index") for axis in indices.ravel().tolist()]
    require(len(set(axes)) == len(axes), f"reduction_indices {axes} names an axis twice")
    return tuple(axes)


def reduced_shape(x: Tensor | Array, axes: Sequence[int], keep_dims: bool) -> Shape:
    sizes = enumerate(x.shape)
    return tuple(1 if i in axes else size for i, size in sizes if keep_dims or i not in axes)


def reduction_shape(input: Tensor, reduction_indices: Tensor, *, keep_dims: bool) -> Shape:
    """The shape rule of every reduction."""
    return reduced_shape(input, reduced_axes(reduction_indices.data, input.ndim), keep_dims)


def broadcast_shape(*shapes: Sequence[int]) -> Shape:
    try:
        return np.broadcast_shapes(*map(tuple, shapes))
    except ValueError:
        listed = " and ".join(str(list(shape)) for shape in shapes)
        raise OpError(f"shapes {listed} do not broadcast") from None


def broadcast_together(*inputs: Tensor) -> Shape:
    """The shape rule of an op that broadcasts all its inputs."""
    return broadcast_shape(*(x.shape for x in inputs))


def require_indices(indices: Array, limit: int | Sequence[int], role: str = "indices") -> None:
    """Each index must be from 0 to below `limit`, or below its own entry along the last axis."""
    limits = np.asarray(limit, np.int64)
    is_outside = (indices < 0) | (indices >= limits)
    if is_outside.any():
        bad, bound = indices[is_outside][0], np.broadcast_to(limits, indices.shape)[is_outside][0]
        raise OpError(f"{role} holds {bad}; it must be at least 0 and below {bound}")


def require_room(
    shape: Sequence[SupportsInt], item_size: int, role: str = "its working array"
) -> None:
    """Call this before making an array that can be much larger than the op's own tensors."""
    if problem := shape_problem([int(size) for size in shape], item_size):
        raise OpError(f"{role} {problem}")
