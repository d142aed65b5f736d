"""The delegate through which we see an interpreter's subgraphs."""

from __future__ import annotations

import ctypes
from typing import Any

from tflite_ext.bridge.abi import layout, structs
from tflite_ext.bridge.abi.callbacks import guarded
from tflite_ext.bridge.abi.declarations import Declarations
from tflite_ext.bridge.abi.graph import LiveGraph
from tflite_ext.bridge.abi.node import LiveNode, read_nodes
from tflite_ext.bridge.stock.calls import StockCalls
from tflite_ext.hosts import Profile
from tflite_ext.model.builtin_options import CALLS


class _Declined(Exception):
    pass


class Offers:
    """A TfLiteDelegate that replaces no node. The runtime offers it each subgraph in turn.

    `graphs` and `nodes` are keyed by a subgraph's index in the model. They lack the subgraphs that
    the runtime offers to no delegate, such as those named `VALIDATION:...`.
    """

    def __init__(
        self,
        wrapper: Any,
        profile: Profile,
        declarations: Declarations,
        errors: list[BaseException],
    ) -> None:
        self.graphs: dict[int, LiveGraph] = {}
        self.nodes: dict[int, list[LiveNode]] = {}
        self.callers: set[int] = set()
        """The subgraphs with a node that runs another subgraph."""
        self.calls = StockCalls(wrapper)
        self._wrapper = wrapper
        self._profile = profile
        self._declarations = declarations
        self._errors = errors
        self._float16_readers: dict[int, list[LiveNode]] = {}
        self._declined: int | None = None
        self._loop = guarded(self._offered, self._keep)
        self._delegate = structs.TfLiteDelegate(
            prepare=structs.Callback(self._loop.send), flags=structs.ALLOW_DYNAMIC_TENSORS
        )
        self.address = ctypes.addressof(self._delegate)

    def apply(self) -> None:
        """Have every subgraph offered. One that was allocated then prepares its nodes again."""
        self._wrapper.ModifyGraphWithDelegate(self.address)

    def remove_delegates(self, graph: LiveGraph) -> None:
        """The runtime has no call for this, but does it to a subgraph in which a delegate fails.

        If that subgraph can then be allocated, it does the same to all the others.
        """
        self._declined = graph.address
        try:
            self.calls.apply_delegate(self.address)
        finally:
            self._declined = None

    def close(self) -> None:
        self._loop.close()
        vars(self).clear()

    def _keep(self, error: BaseException) -> None:
        if not isinstance(error, _Declined):
            self._errors.append(error)

    def _offered(self, address: int) -> None:
        if address == self._declined:
            raise _Declined
        if address not in self._float16_readers:
            self._read(address)
        # When it undoes the delegates, stock takes every float16 input for a trace of its GPU
        # delegate, and rewires it. We are offered the graph again just after that.
        for node in self._float16_readers[address]:
            structs.write_ints(node.graph.structs_of(node.index)[0].inputs, node.inputs)

    def _read(self, address: int) -> None:
        if not self.graphs:
            layout.check_context(address)
        number = layout.subgraph_number(self._wrapper, address, self.graphs)
        graph = LiveGraph(address, number, self._profile, self._declarations)
        if number == 0:
            layout.check_nodes(self._wrapper, graph)
        if not self.graphs:
            layout.check_entry_points()
        self.graphs[number] = graph
        self.nodes[number] = nodes = read_nodes(graph)
        if any(node.name in CALLS and not node.is_custom for node in nodes):
            self.callers.add(number)
        halves = graph.tensors_of_type(structs.FLOAT16)
        readers = (node for node in nodes if not halves.isdisjoint(node.inputs))
        self._float16_readers[address] = list(readers) if halves else []
