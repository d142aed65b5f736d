"""Tracing an output's NaN or infinity back to the node that first made it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tflite_ext.comparing.running.recording import Values
from tflite_ext.core.errors import printable
from tflite_ext.core.tensor import Array
from tflite_ext.model.entry import Entry
from tflite_ext.model.model import StoredNode

FINITE, INFINITE, NAN = range(3)
WORDS = {INFINITE: "an infinity", NAN: "NaN"}


def worst_kind(values: Array) -> int:
    if values.dtype.kind not in "fc" or np.isfinite(values).all():
        return FINITE
    return NAN if np.isnan(values).any() else INFINITE


def has_nan(arrays: Iterable[Array]) -> bool:
    return NAN in map(worst_kind, arrays)


def reached_by_nan(
    run: Callable[[list[Array]], list[Array]], inputs: Sequence[Array], results: Sequence[Array]
) -> list[Array]:
    """Which of a node's results depend on the NaNs that it reads, whatever it makes of them.

    They are those that are NaN, or that change when large numbers of each sign stand for NaN.
    """

    def replaced(x: Array, sign: int) -> Array:
        if worst_kind(x) != NAN:
            return x
        large = sign * np.sqrt(np.finfo(x.dtype).max)
        return np.where(np.isnan(x), large, x).astype(x.dtype)

    high, low = (run([replaced(x, sign) for x in inputs]) for sign in (1, -1))
    return [
        (a != b) | (a != y) if a.shape == b.shape == y.shape else np.ones(y.shape, bool)
        for a, b, y in zip(high, low, results, strict=True)
    ]


class NonFinite:
    """Follows a run, and notes for each tensor that is not finite where that came from.

    A node that makes NaN of an infinity is a source too. One that XNNPACK clamps is still traced.
    """

    def __init__(self, entry: Entry, outputs: Sequence[Array], inputs: Sequence[Array]) -> None:
        self._outputs = [
            (y, kind)
            for y, x in zip(entry.outputs, outputs, strict=True)
            if (kind := worst_kind(x))
        ]
        self.is_wanted = bool(self._outputs)
        # By tensor: its kind, the kind that was first made, and by which node if not by an input.
        self._found: dict[int, tuple[int, int, str | None]] = {}
        for port, x in zip(entry.inputs, inputs, strict=True):
            if self.is_wanted and (kind := worst_kind(x)):
                self._found[port.index] = kind, kind, None

    def follow(self, nodes: Sequence[StoredNode], values: Values) -> None:
        for node in nodes if self.is_wanted else ():
            for index in node.operator.outputs:
                if index in values and (kind := worst_kind(values[index])):
                    read = (self._found[i] for i in node.operator.inputs if i in self._found)
                    source = max(read, key=lambda each: each[0], default=None)
                    if source is None or max(source[:2]) < kind:
                        source = kind, kind, _described(node, source)
                    self._found[index] = kind, *source[1:]

    def source(self) -> str | None:
        """In words, for the first output that holds what no input did."""
        for y, kind in sorted(self._outputs, key=lambda each: -each[1]):
            _, first, node = self._found.get(y.index, (kind, kind, None))
            if node:
                became = "" if first == kind else f", which began as {WORDS[first]}"
                return f"'{printable(y.name)}' holds {WORDS[kind]}{became}, first made by {node}"
        return None


def _described(node: StoredNode, earlier: tuple[int, int, str | None] | None) -> str:
    if earlier:
        return f"{node}, of an infinity from {earlier[2] or 'an input'}"
    operands = (node.model.tensor(node.subgraph, i) for i in node.operator.inputs if i >= 0)
    if any(x.is_constant and worst_kind(x.data) for x in operands):
        return f"{node}, whose weights are not all finite"
    return str(node)
