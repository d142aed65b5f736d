"""The nodes that we take from stock: custom nodes, and builtins that we mend or speed up."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence

from tflite_ext.bridge.abi.node import LiveNode
from tflite_ext.bridge.execution.driver import Driver
from tflite_ext.bridge.execution.shared import Shared
from tflite_ext.bridge.placement.rules import Placement
from tflite_ext.bridge.stock.xnnpack import CUSTOM_OPS
from tflite_ext.model.model import NodeKey, tensor_readers


class TakenNodes:
    """A driver for each node that is ours. A node is never given back."""

    def __init__(self, shared: Shared, nodes: Mapping[int, Sequence[LiveNode]]) -> None:
        self.drivers: dict[NodeKey, Driver] = {}
        self.graph_outputs: list[tuple[int, ...]] | None = None
        """Each subgraph's outputs, where it is known that nobody asks for any other tensor."""
        self._shared = shared
        self._nodes = nodes
        self._retired: list[Driver] = []
        self._readers: dict[int, dict[int, list[int]]] = {}

    def would_change(self, live: LiveNode, placement: Placement) -> bool:
        """When an interpreter is extended again, only a user's op displaces an earlier one."""
        source, driver = placement.source, self.drivers.get(live.key)
        if source is None or driver is None:
            return source is not None
        return source is not driver.source and source.overrides_stock

    def take(self, live: LiveNode, placement: Placement) -> None:
        if old := self.drivers.get(live.key):
            self._retired.append(old)
        is_private = functools.partial(self._is_private, live)
        self.drivers[live.key] = driver = Driver(live, placement, self._shared, is_private)
        driver.show_name(is_plain=False)
        driver.install()

    def show_names(self, *, xnnpack_is_next: bool) -> None:
        """A user's delegate may take a custom node from a shipped op. XNNPACK may not."""
        for driver in self.drivers.values():
            if driver.live.is_custom and not driver.source.overrides_stock:
                driver.show_name(is_plain=not (xnnpack_is_next and driver.name in CUSTOM_OPS))

    def first_sized_in_eval(self, subgraph: int) -> int | None:
        """The index of the first node after which shapes may be known only during a run."""
        drivers = (self.drivers.get(live.key) for live in self._nodes[subgraph])
        return next((d.live.index for d in drivers if d and d.may_size_in_eval), None)

    def all_drivers(self) -> Iterable[Driver]:
        return (*self.drivers.values(), *self._retired)

    def _is_private(self, live: LiveNode) -> bool:
        """Whether only nodes on this node's own backend read its first output."""
        number, tensor = live.graph.number, live.outputs[0]
        if self.graph_outputs is None or tensor in self.graph_outputs[number]:
            return False
        if number not in self._readers:
            self._readers[number] = tensor_readers(node.inputs for node in self._nodes[number])
        readers = [self.drivers.get((number, index)) for index in self._readers[number][tensor]]
        providers = {
            driver.prepared.provider if driver and driver.prepared else None
            for driver in (self.drivers[live.key], *readers)
        }
        return bool(readers) and len(providers) == 1
