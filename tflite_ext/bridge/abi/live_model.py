"""The subgraphs of a live interpreter, and the delegate through which we see them."""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from tflite_ext.bridge.abi import layout, structs
from tflite_ext.bridge.abi.callbacks import guarded
from tflite_ext.bridge.abi.declarations import Declarations
from tflite_ext.bridge.abi.graph import LiveGraph, LiveOperand
from tflite_ext.bridge.abi.node import LiveNode, read_nodes
from tflite_ext.bridge.stock.failures import StockCalls
from tflite_ext.hosts import Profile, Subgraph
from tflite_ext.model.builtin_options import CALLS
from tflite_ext.model.model import NodeKey


class _Declined(Exception):
    pass


class Part(NamedTuple):
    """Nodes of one subgraph that a delegate runs as one. `delegate` is its address."""

    delegate: int
    name: bytes
    nodes: tuple[int, ...]

    @property
    def is_xnnpack(self) -> bool:
        return self.name == b"TfLiteXNNPackDelegate"


class LiveModel:
    """Is a TfLiteDelegate that replaces no node. The runtime offers it each subgraph in turn.

    `graphs` and `nodes` are keyed by a subgraph's index in the model. They lack the subgraphs that
    the runtime offers to no delegate, such as those named `VALIDATION:...`.
    """

    def __init__(self, wrapper: Any, profile: Profile, declarations: Declarations) -> None:
        self.graphs: dict[int, LiveGraph] = {}
        self.nodes: dict[int, list[LiveNode]] = {}
        self.callers: set[int] = set()
        """The subgraphs with a node that runs another subgraph."""
        self.calls = StockCalls(wrapper)
        self.wrapper = wrapper
        self.profile = profile
        self.declarations = declarations
        self.errors: list[BaseException] = []
        """What callbacks could not raise, for the guard."""
        self._wiring: dict[int, Subgraph] = {}
        self._float16_readers: dict[int, list[LiveNode]] = {}
        self._declined: int | None = None
        self._loop = guarded(self._offered, self._keep)
        self._delegate = structs.TfLiteDelegate(
            prepare=structs.Callback(self._loop.send), flags=structs.ALLOW_DYNAMIC_TENSORS
        )
        self.address = ctypes.addressof(self._delegate)

    def node(self, key: NodeKey) -> LiveNode:
        return self.nodes[key[0]][key[1]]

    def wiring(self, subgraph: int) -> Subgraph:
        """For the patterns of faults. Ask again once any shape may have changed."""
        self._wiring[subgraph].forget_shapes()
        return self._wiring[subgraph]

    def reads_float16(self, node: LiveNode) -> bool:
        return node in self._float16_readers[node.graph.address]

    def reached_from(self, subgraph: int) -> list[LiveGraph]:
        """The subgraphs whose shapes an allocation of this one may set."""
        if subgraph in self.callers:
            return list(self.graphs.values())
        return [self.graphs[subgraph]] if subgraph in self.graphs else []

    def parts(self, only: LiveGraph | None = None) -> list[Part]:
        """The parts of every delegate, the user's too, in one subgraph or in all."""
        parts = []
        for graph in [only] if only else self.graphs.values():
            count = len(self.nodes[graph.number])
            for node, registration in (graph.structs_of(i) for i in graph.plan() if i >= count):
                params = structs.TfLiteDelegateParams.from_address(node.builtin_data)
                nodes = structs.read_ints(params.replaced_nodes)
                parts.append(Part(node.delegate, registration.custom_name, nodes))
        return parts

    def held(self, graph: LiveGraph, *, by_xnnpack: bool) -> set[int]:
        """The nodes that XNNPACK runs, or else those that other delegates do."""
        parts = (part for part in self.parts(graph) if part.is_xnnpack == by_xnnpack)
        return {index for part in parts for index in part.nodes}

    @contextlib.contextmanager
    def propagating_shapes(self) -> Iterator[None]:
        """Have an allocation prepare the nodes inside the delegates' parts too."""
        self._delegate.flags |= structs.REQUIRE_PROPAGATED_SHAPES
        try:
            yield
        finally:
            self._delegate.flags = structs.ALLOW_DYNAMIC_TENSORS

    @contextlib.contextmanager
    def keeping_values(self, subgraphs: Collection[int]) -> Iterator[None]:
        """Carry the inputs and variable tensors over an allocation, which moves or clears them."""
        saved = [
            (graph, index, ctypes.string_at(tensor.data, tensor.bytes))
            for number, graph in self.graphs.items()
            if number in subgraphs
            for index in self._wiring[number].readers.keys() - self._wiring[number].producers
            if index >= 0
            and (tensor := graph.tensor_struct(index)).data
            and tensor.allocation_type in (structs.ARENA, structs.PERSISTENT)
        ]
        yield
        for graph, index, values in saved:
            if (tensor := graph.tensor_struct(index)).data and tensor.bytes == len(values):
                ctypes.memmove(tensor.data, values, len(values))

    def apply(self) -> None:
        """Have every subgraph offered. One that was allocated then prepares its nodes again."""
        self.wrapper.ModifyGraphWithDelegate(self.address)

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
        self._wiring.clear()
        vars(self).clear()

    def _keep(self, error: BaseException) -> None:
        if not isinstance(error, _Declined):
            self.errors.append(error)

    def _offered(self, address: int) -> None:
        if address == self._declined:
            raise _Declined
        if address not in self._float16_readers:
            self._read(address)
        # When it undoes the delegates, stock takes every float16 input for a trace of its GPU
        # delegate, and rewires it. We are offered the graph again just after that.
        for node in self._float16_readers[address]:
            node.restore_inputs()

    def _read(self, address: int) -> None:
        if not self.graphs:
            layout.check_context(address)
        number = layout.subgraph_number(self.wrapper, address, self.graphs)
        graph = LiveGraph(address, number, self.profile, self.declarations)
        if number == 0:
            layout.check_nodes(self.wrapper, graph)
        if not self.graphs:
            layout.check_entry_points()
        self.graphs[number] = graph
        self.nodes[number] = nodes = read_nodes(graph)
        tensor = functools.partial(LiveOperand, graph)
        outputs = graph.file.subgraphs[number].outputs if graph.file else ()
        self._wiring[number] = Subgraph(
            nodes, tensor, lambda index: nodes[index].builtin_options, outputs, self._wiring.copy
        )
        if any(node.builtin in CALLS for node in nodes):
            self.callers.add(number)
        halves = graph.tensors_with("type", structs.FLOAT16)
        readers = (node for node in nodes if not halves.isdisjoint(node.inputs))
        self._float16_readers[address] = list(readers) if halves else []
