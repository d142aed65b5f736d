"""What TensorFlow calls the inputs of each op that a Flex node or the fallback can stand for.

A line of input_names.txt is an op and its inputs, where * marks a list. They are TensorFlow 2.19's.
It leaves out the ops that we ship with parameters of the same names.
"""

from __future__ import annotations

import functools
from pathlib import Path

from tflite_ext.ops.registry import shipped_op
from tflite_ext.ops.tensorflow.base import TensorFlowOp


def input_names(op: str) -> tuple[str, ...] | None:
    """None if this is no such op. The name may start with Flex."""
    name = op.removeprefix("Flex")
    shipped = None if name in names_by_op() else shipped_op(name)
    if shipped and issubclass(shipped, TensorFlowOp):
        return tuple("*" * slot.is_list + slot.name for slot in shipped.signature.inputs)
    return names_by_op().get(name)


@functools.cache
def names_by_op() -> dict[str, tuple[str, ...]]:
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    return {op: tuple(names) for op, *names in map(str.split, lines)}
