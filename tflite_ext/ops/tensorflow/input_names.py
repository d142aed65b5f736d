"""What TensorFlow calls the inputs of each op that a Flex node or the fallback can stand for.

A line of input_names.txt is an op and its inputs, where * marks a list. They are TensorFlow 2.19's.
"""

from __future__ import annotations

import functools
from pathlib import Path


def input_names(op: str) -> tuple[str, ...] | None:
    """None if this is no such op. The name may start with Flex."""
    return names_by_op().get(op.removeprefix("Flex"))


@functools.cache
def names_by_op() -> dict[str, tuple[str, ...]]:
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    return {op: tuple(names) for op, *names in map(str.split, lines)}
