"""What the Signal ops share: fixed types, and options that are all integers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array
from tflite_ext.ops.base import ShippedOp, checked_inputs, require_dtype

SAME = "same"
"""In place of a type: that of the first input, which is among the op's `types`."""
COUNT, SIZE, SHIFT, FLAG = range(2**31), range(1, 2**31), range(32), range(2)


class SignalOp(ShippedOp):
    """An op that declares its tensors' types, and the range of each option."""

    is_exact = True
    other_inputs: ClassVar[Mapping[str, str]] = {}
    output_types: ClassVar[tuple[str, ...]] = (SAME,)
    ranges: ClassVar[Mapping[str, range]] = {}
    defaults: ClassVar[Mapping[str, int]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.option_help = {key: _in_words(values) for key, values in cls.ranges.items()}

    def create(self, node: Node) -> None:
        x, *others = checked_inputs(node, 1 + len(self.other_inputs), len(self.output_types))
        require_dtype(x, "input", *self.types)
        for tensor, (role, kind) in zip(others, self.other_inputs.items(), strict=True):
            require_dtype(tensor, role, kind)
        for number, (y, kind) in enumerate(zip(node.outputs, self.output_types, strict=True)):
            require_dtype(y, f"output {number}", x.type_name if kind == SAME else kind)
        given = {**self.defaults, **(node.options if self.ranges else {})}
        for key, values in self.ranges.items():
            if key not in given:
                raise OpError(f"needs the option {key!r}; the node has {sorted(given)}")
            if not isinstance(given[key], int) or given[key] not in values:
                raise OpError(f"{key} is {given[key]!r}; it must be {_in_words(values)}")
        self.options = {key: int(given[key]) for key in self.ranges}


def _in_words(values: range) -> str:
    if values == FLAG:
        return "true or false"
    return f"an integer from {values[0]}" + (f" to {values[-1]}" if values.stop < 2**31 else " up")


def bit_lengths(x: Array) -> Array:
    """The place of each 32-bit value's highest bit, counted from 1."""
    lengths: Array = np.frexp(x)[1]
    return lengths
