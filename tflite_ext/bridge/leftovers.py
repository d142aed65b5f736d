"""Standing in for the slow builtin kernels that XNNPACK leaves.

Such a node keeps its builtin code and stock's Prepare, so XNNPACK picks exactly as it would
without us, and stock refuses what it always refused. Only the Eval is ours.
"""

from __future__ import annotations

from collections.abc import Iterable
from ctypes import addressof

import numpy as np

from tflite_ext.backends.cpu import library
from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.abi.graph import LiveGraph
from tflite_ext.bridge.abi.node import LiveNode
from tflite_ext.bridge.driver import Driver, Shared
from tflite_ext.bridge.placement import A_BUILTIN, IN_XNNPACK, Placement, place_leftover
from tflite_ext.contract import Kernel, Node
from tflite_ext.model.model import NodeKey
from tflite_ext.resolver import OpResolver, instantiate


class StandIn(Driver):
    """Runs a native kernel in place of a builtin's Eval, at the shapes of the last allocation.

    At any other shape, as after a node that is sized during the run, stock's Eval runs.
    """

    def install(self) -> None:
        node, registration = self.live.graph.structs_of(self.live.index)
        entry = library.load()
        assert entry
        self._binding.stock_invoke = registration.invoke
        node.custom_data = addressof(self._binding)
        registration.invoke = structs.address_of(entry.tfx_stand_in)

    def uninstall(self) -> None:
        node, registration = self.live.graph.structs_of(self.live.index)
        registration.invoke, node.custom_data = self._binding.stock_invoke, None

    def serve(self, node: Node | None) -> None:
        """Get the kernel for a prepared node. With None, or with no kernel, stock's Eval runs."""
        self._binding.shapes = self.node = None
        self._moving = []
        kernel = node and self._shared.backends[-1].kernel(node.plan, self._site(node))
        if node is None or not isinstance(kernel, Kernel):
            self._bind(None, None)
            return
        self.node = node
        self._bind("cpu", kernel)
        tensors = filter(None, (*node.inputs, *node.outputs))
        self._shapes = np.array([n for t in tensors for n in (t.ndim, *t.shape)], np.intc)
        self._binding.shapes = self._shapes.ctypes.data

    def _evaluate(self, has_moved: int | None) -> None:
        """Only an intercepted Eval comes here. Its node was prepared on descriptions alone."""
        assert self.node
        if not self._moving:
            plan, self.node = self.node.plan, self._live_node()
            self.node.plan = plan
        super()._evaluate(has_moved)


class Leftovers:
    """The nodes that wait for XNNPACK's pick, and our stand-ins for those that it leaves."""

    def __init__(self, shared: Shared) -> None:
        self.stand_ins: dict[NodeKey, StandIn] = {}
        self.placements: dict[NodeKey, Placement] = {}
        self._shared = shared
        self._waiting: dict[int, dict[int, LiveNode]] = {}
        self._placed_for: dict[NodeKey, object] = {}

    def replace(self, nodes: Iterable[LiveNode]) -> None:
        """Give every node back to stock, and wait for these."""
        for stand_in in self.stand_ins.values():
            stand_in.uninstall()
            stand_in.close()
        self.stand_ins, self.placements, self._waiting, self._placed_for = {}, {}, {}, {}
        for live in nodes:
            self._waiting.setdefault(live.graph.number, {})[live.index] = live
            self.placements[live.key] = IN_XNNPACK

    def settle(self, graph: LiveGraph, resolver: OpResolver) -> None:
        """After an allocation, place each waiting node that is left and whose shapes are new."""
        if waiting := self._waiting.get(graph.number):
            for live in filter(None, map(waiting.get, graph.plan())):
                if (layout := live.input_layout()) != self._placed_for.get(live.key):
                    self._place(live, resolver)
                    self._placed_for[live.key] = layout

    def _place(self, live: LiveNode, resolver: OpResolver) -> None:
        stand_in = self.stand_ins.get(live.key)
        placement, node = A_BUILTIN, None
        source = resolver.find_builtin(live.name)
        if source and _has_plain_outputs(live) and (stand_in or not live.unreadable()):
            node = live.described(source.name)
            placement = place_leftover(
                source, (stand_in and stand_in.op) or instantiate(source), node
            )
        if placement.source and not stand_in:
            stand_in = self.stand_ins[live.key] = StandIn(live, placement, self._shared, bool)
            stand_in.install()
        if stand_in:
            stand_in.serve(node if placement.source else None)
            placement = placement if stand_in.backend else A_BUILTIN
        elif placement.outlook == "final":
            del self._waiting[live.graph.number][live.index]
        self.placements[live.key] = placement


def _has_plain_outputs(live: LiveNode) -> bool:
    """Stock computes some outputs in its Prepare, and sizes others in its Eval."""
    kinds = {live.graph.tensor_struct(index).allocation_type for index in live.outputs}
    return live.stock_kernel is not None and kinds <= {structs.ARENA, structs.CALLERS_MEMORY}
