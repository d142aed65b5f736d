"""NumPy broadcasting of two operands, reduced to the fewest loops."""

from __future__ import annotations

from typing import NamedTuple

from tflite_ext.errors import OpError
from tflite_ext.tensor import Shape


class Broadcast(NamedTuple):
    """Nested loops over a contiguous output, outermost first; there is at least one.

    Strides count elements, and are 0 where an operand repeats.
    """

    extents: Shape
    first_strides: Shape
    second_strides: Shape

    @classmethod
    def of(cls, first: Shape, second: Shape, output: Shape) -> Broadcast:
        extents: list[int] = []
        moves: list[tuple[bool, bool]] = []
        rank = len(output)
        for size, a, b in zip(output, _extended(first, rank), _extended(second, rank), strict=True):
            if size == 1:
                continue
            move = (a != 1, b != 1)
            if moves and moves[-1] == move:
                extents[-1] *= size
            else:
                extents.append(size)
                moves.append(move)
        if not extents:
            return cls((1,), (1,), (1,))
        first_moves, second_moves = zip(*moves, strict=True)
        return cls(tuple(extents), _strides(extents, first_moves), _strides(extents, second_moves))

    @classmethod
    def flat(cls, count: int) -> Broadcast:
        """The one loop of an op that has a single operand."""
        return cls((count,), (1,), (0,))


def result_shape(first: Shape, second: Shape, roles: tuple[str, str]) -> Shape:
    """The shape that two operands broadcast to. `roles` name them in an error."""
    rank = max(len(first), len(second))
    pairs = list(zip(_extended(first, rank), _extended(second, rank), strict=True))
    if any(a != b and a != 1 and b != 1 for a, b in pairs):
        raise OpError(
            f"{roles[0]} {list(first)} and {roles[1]} {list(second)} do not broadcast; "
            "counted from the right, sizes must be equal or 1"
        )
    return tuple([b if a == 1 else a for a, b in pairs])


def _extended(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def _strides(extents: list[int], moves: tuple[bool, ...]) -> Shape:
    strides = []
    step = 1
    for extent, moving in zip(reversed(extents), reversed(moves), strict=True):
        strides.append(step if moving else 0)
        step *= extent if moving else 1
    return tuple(reversed(strides))
