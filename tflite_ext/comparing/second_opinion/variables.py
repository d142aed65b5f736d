"""Checking reads of resource variables, which cannot be run alone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tflite_ext.comparing.difference import is_identical
from tflite_ext.comparing.running.recording import Values
from tflite_ext.core.tensor import Array
from tflite_ext.model.entry import Entry
from tflite_ext.model.model import NodeKey, StoredNode


class Variables:
    """Follows the frames of one sample. A read must give what was last assigned."""

    def __init__(self, entry: Entry) -> None:
        self._names: dict[tuple[int, int], object] = {}
        self._held: dict[object, Array | None] = {}
        for node in entry.model.nodes(entry.subgraph):
            for number in node.called_subgraphs if node.name == "CALL_ONCE" else ():
                list(self.follow(list(entry.model.nodes(number)), {}))

    def follow(self, nodes: Sequence[StoredNode], values: Values) -> Iterator[NodeKey]:
        """The nodes that are right. A wrong assignment shows in the next read."""
        for node in nodes:
            inputs, outputs = node.operator.inputs, node.operator.outputs
            if node.name == "VAR_HANDLE":
                self._names[node.subgraph, outputs[0]] = tuple(node.builtin_options.values())
                yield node.key
            elif node.name == "ASSIGN_VARIABLE":
                x = node.model.tensor(node.subgraph, inputs[1])
                name = self._names.get((node.subgraph, inputs[0]))
                self._held[name] = x.data if x.is_constant else values.get(x.index)
                yield node.key
            elif node.name == "READ_VARIABLE" and outputs[0] in values:
                held = self._held.get(self._names.get((node.subgraph, inputs[0])))
                if held is not None and is_identical(values[outputs[0]], held):
                    yield node.key
