"""Watching our nodes during a run, and putting other results in their place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tflite_ext.bridge.execution.driver import Around
from tflite_ext.comparing.difference import is_identical
from tflite_ext.core.contract import Node
from tflite_ext.core.errors import printable
from tflite_ext.core.tensor import HANDLE_TYPES, Array, Tensor
from tflite_ext.model.model import NodeKey

Evaluate = Callable[[], object]
Values = dict[int, Array]
"""Tensors of one subgraph, by index."""

MAX_RECORDED_BYTES = 2**31
BYTES_PER_ARRAY = 256  # what Python spends beside the values, which counts in a long loop


class Call(NamedTuple):
    """One Eval of one node: the inputs that are not constants, and what it made of them."""

    inputs: Values
    outputs: list[Array]


class Recording:
    """Every call of our nodes in one run. `gaps` says why a node's calls are not all here.

    `overwritten` has, for a node that wrote to one of its inputs, the name of that input.
    """

    def __init__(self) -> None:
        self.calls: dict[NodeKey, list[Call]] = defaultdict(list)
        self.gaps: dict[NodeKey, str] = {}
        self.overwritten: dict[NodeKey, str] = {}
        self._bytes = 0

    def has_run(self, key: NodeKey) -> bool:
        return key in self.calls or key in self.gaps

    def record(self, node: Node, evaluate: Evaluate) -> None:
        key = node.subgraph, node.index
        if key not in self.gaps and (gap := self._obstacle(node)):
            self.gaps[key] = gap
        if key in self.gaps:
            evaluate()
            return
        inputs = _copied_inputs(node)
        evaluate()
        outputs = [np.array(y.data) for y in node.outputs]
        self.calls[key].append(Call(inputs, outputs))
        for x in node.inputs:
            if x and x.index in inputs and _is_overwritten(x, inputs[x.index], node):
                self.overwritten.setdefault(key, printable(x.name))
        self._bytes += sum(x.nbytes + BYTES_PER_ARRAY for x in (*inputs.values(), *outputs))

    def playback(self) -> Around:
        """Each node gives its recorded results, and runs only on inputs that are new to it."""
        remaining = {key: iter(calls) for key, calls in self.calls.items()}

        def recorded(node: Node, inputs: Values) -> list[Array] | None:
            call = next(remaining.get((node.subgraph, node.index), iter(())), None)
            if call and all(is_identical(x, call.inputs[i]) for i, x in inputs.items()):
                return call.outputs
            return None

        return substituting(recorded)

    def _obstacle(self, node: Node) -> str | None:
        if handle := handle_type(node):
            return f"a {handle} tensor cannot be cut out of its run"
        if self._bytes > MAX_RECORDED_BYTES:
            return f"the run is too long to keep, at over {MAX_RECORDED_BYTES:,} bytes"
        return None


def substituting(results: Callable[[Node, Values], Sequence[Array] | None]) -> Around:
    """Each node gives what `results` makes of its inputs, or runs as usual if that is None."""

    def around(node: Node, evaluate: Evaluate) -> None:
        outputs = None if handle_type(node) else results(node, _copied_inputs(node))
        if outputs is None:
            evaluate()
            return
        for y, values in zip(node.outputs, outputs, strict=True):
            if y.shape != values.shape:
                y.resize(values.shape)
            y.data[...] = values

    return around


def handle_type(node: Node) -> str | None:
    """The type of a tensor of this node that stands for an object, if it has one."""
    types = (x.type_name for x in (*node.inputs, *node.outputs) if x)
    return next((name for name in types if name in HANDLE_TYPES), None)


def _copied_inputs(node: Node) -> Values:
    return {x.index: np.array(x.data) for x in node.inputs if x and not x.is_constant}


def _is_overwritten(x: Tensor, before: Array, node: Node) -> bool:
    """The runtime can give a builtin's output the memory of an input that is not needed again."""
    if before.dtype.hasobject or x.data.tobytes() == before.tobytes():
        return False
    return not any(np.may_share_memory(x.data, y.data) for y in node.outputs)
