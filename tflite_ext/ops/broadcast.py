"""NumPy broadcasting of two operands, reduced to the fewest loops."""

from __future__ import annotations

import math
from itertools import compress, zip_longest
from typing import NamedTuple

from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Shape


class Broadcast(NamedTuple):
    """Nested loops over a contiguous output, outermost first; there is at least one.

    Strides count elements, and are 0 where an operand repeats.
    """

    extents: Shape
    first_strides: Shape
    second_strides: Shape

    @classmethod
    def of(cls, first: Shape, second: Shape, output: Shape) -> Broadcast:
        loops: list[list[int]] = []
        first_step, second_step, last_moves = 1, 1, None
        for size, a, b in zip_longest(output[::-1], first[::-1], second[::-1], fillvalue=1):
            if size == 1:
                continue
            if (moves := (a != 1, b != 1)) == last_moves:
                loops[-1][0] *= size
            else:
                loops.append([size, first_step * moves[0], second_step * moves[1]])
            first_step, second_step, last_moves = first_step * a, second_step * b, moves
        if not loops:
            return cls((1,), (1,), (1,))
        return cls(*zip(*reversed(loops), strict=True))

    @property
    def second_count(self) -> int:
        """How many elements the second operand has."""
        return math.prod(compress(self.extents, self.second_strides))

    @classmethod
    def flat(cls, count: int) -> Broadcast:
        """The one loop of an op that has a single operand."""
        return cls((count,), (1,), (0,))


def result_shape(first: Shape, second: Shape, roles: tuple[str, str]) -> Shape:
    """The shape that two operands broadcast to. `roles` name them in an error."""
    sizes = []
    for a, b in zip_longest(first[::-1], second[::-1], fillvalue=1):
        if a != b and a != 1 and b != 1:
            raise OpError(
                f"{roles[0]} {list(first)} and {roles[1]} {list(second)} do not broadcast; "
                "counted from the right, sizes must be equal or 1"
            )
        sizes.append(b if a == 1 else a)
    return tuple(sizes[::-1])
