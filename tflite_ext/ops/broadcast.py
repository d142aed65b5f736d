"""NumPy broadcasting of two operands, reduced to the fewest loops."""

from __future__ import annotations

from dataclasses import dataclass

from tflite_ext.tensor import Shape


@dataclass(frozen=True)
class Broadcast:
    """Nested loops over a contiguous output, outermost first; there is at least one.

    Strides count elements, and are 0 where an operand repeats.
    """

    extents: Shape
    input_strides: Shape
    alpha_strides: Shape

    @classmethod
    def of(cls, input: Shape, alpha: Shape, output: Shape) -> Broadcast:
        extents: list[int] = []
        moves: list[tuple[bool, bool]] = []
        rank = len(output)
        for size, x, a in zip(output, extended(input, rank), extended(alpha, rank), strict=True):
            if size == 1:
                continue
            move = (x != 1, a != 1)
            if moves and moves[-1] == move:
                extents[-1] *= size
            else:
                extents.append(size)
                moves.append(move)
        if not extents:
            return cls((1,), (1,), (1,))
        input_moves, alpha_moves = zip(*moves, strict=True)
        return cls(tuple(extents), _strides(extents, input_moves), _strides(extents, alpha_moves))


def extended(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def _strides(extents: list[int], moves: tuple[bool, ...]) -> Shape:
    strides = []
    step = 1
    for extent, moving in zip(reversed(extents), reversed(moves), strict=True):
        strides.append(step if moving else 0)
        step *= extent if moving else 1
    return tuple(reversed(strides))
