"""Standing in for the slow builtin kernels that XNNPACK leaves.

Such a node keeps its builtin code and stock's Prepare, so XNNPACK picks exactly as it would
without us, and stock refuses what it always refused. Only the Eval is ours.
With `builtins="all"` the node is first hidden from XNNPACK, and so is always left.
"""

from __future__ import annotations

import array
from collections.abc import Hashable, Iterable
from ctypes import addressof

from tflite_ext.authoring.resolver import instantiate
from tflite_ext.backends.cpu import library
from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.abi.graph import LiveGraph
from tflite_ext.bridge.abi.node import LiveNode
from tflite_ext.bridge.execution.driver import Driver
from tflite_ext.bridge.execution.prepared import Prepared
from tflite_ext.bridge.execution.shared import Shared
from tflite_ext.bridge.placement.rules import A_BUILTIN, IN_XNNPACK, Placement, place_leftover
from tflite_ext.bridge.settings import Settings
from tflite_ext.core.contract import Node
from tflite_ext.model.model import NodeKey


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

    def serve(self, layout: Hashable, node: Node | None) -> None:
        """Get the kernel for a prepared node. With None, or with no kernel, stock's Eval runs."""
        assert self.op
        cpu = self._shared.backends[-1:]
        prepared = node and Prepared(self.op, node, cpu, self._site(node))
        if prepared and prepared.native:
            self._remember(layout, prepared)
        else:
            self._bind(None)

    def serves_again(self, layout: Hashable) -> bool:
        self._bind(self._remembered.get(layout))
        return self.prepared is not None

    def _bind(self, prepared: Prepared | None) -> None:
        self._binding.shapes = None
        super()._bind(prepared)
        if prepared:
            tensors = filter(None, (*prepared.node.inputs, *prepared.node.outputs))
            sizes = [size for tensor in tensors for size in (tensor.ndim, *tensor.shape)]
            self._shapes = array.array("i", sizes)
            self._binding.shapes = self._shapes.buffer_info()[0]

    def _evaluate(self, has_moved: int | None) -> None:
        """Only an intercepted Eval comes here. Its node was prepared on descriptions alone."""
        assert self.prepared
        if not self.prepared.views:
            self.prepared.use_tensors_of(self._live_node())
        super()._evaluate(has_moved)


class Leftovers:
    """The nodes that wait for XNNPACK's pick, and our stand-ins for those that it leaves."""

    def __init__(self, shared: Shared) -> None:
        self.stand_ins: dict[NodeKey, StandIn] = {}
        self.placements: dict[NodeKey, Placement] = {}
        self._shared = shared
        self._waiting: dict[int, dict[int, LiveNode]] = {}
        self._placed_for: dict[NodeKey, object] = {}

    def clear(self) -> None:
        """Give every node back to stock."""
        for stand_in in self.stand_ins.values():
            stand_in.uninstall()
            stand_in.close()
        self.stand_ins, self.placements, self._waiting, self._placed_for = {}, {}, {}, {}

    def wait_for(self, placed: Iterable[tuple[LiveNode, Placement]]) -> None:
        for live, placement in placed:
            self._waiting.setdefault(live.graph.number, {})[live.index] = live
            self.placements[live.key] = placement if placement.source else IN_XNNPACK
            if placement.outlook == "hidden from XNNPACK":
                live.hide()

    def forget(self, live: LiveNode) -> None:
        """For a node that has no stand-in yet, and is not to get one."""
        self._waiting.get(live.graph.number, {}).pop(live.index, None)

    def settle(self, graph: LiveGraph, settings: Settings) -> None:
        """After an allocation, place each waiting node that is left and whose shapes are new."""
        if waiting := self._waiting.get(graph.number):
            for live in filter(None, map(waiting.get, graph.plan())):
                if (layout := live.input_layout()) != self._placed_for.get(live.key):
                    self.placements[live.key] = self._place(live, layout, settings)
                    self._placed_for[live.key] = layout

    def _place(self, live: LiveNode, layout: Hashable, settings: Settings) -> Placement:
        stand_in, source = self.stand_ins.get(live.key), settings.resolver.find_builtin(live.name)
        has_plain_outputs = _has_plain_outputs(live)
        if stand_in and has_plain_outputs and stand_in.serves_again(layout):
            return Placement(source, stand_in.reason)
        placement = A_BUILTIN
        if source and has_plain_outputs and (stand_in or not live.unreadable()):
            op = (stand_in or self.placements[live.key]).op or instantiate(source)
            placement = place_leftover(source, op, live.described(source.name), settings)
        if placement.source and not stand_in:
            stand_in = self.stand_ins[live.key] = StandIn(live, placement, self._shared, bool)
            stand_in.install()
        if stand_in:
            stand_in.serve(layout, placement.node)
            return placement if stand_in.prepared or not placement.source else A_BUILTIN
        if placement.outlook == "final":
            del self._waiting[live.graph.number][live.index]
        return placement


def _has_plain_outputs(live: LiveNode) -> bool:
    """Stock computes some outputs in its Prepare, and sizes others in its Eval."""
    kinds = {live.graph.tensor_struct(index).allocation_type for index in live.outputs}
    return live.stock_kernel is not None and kinds <= {structs.ARENA, structs.CALLERS_MEMORY}
