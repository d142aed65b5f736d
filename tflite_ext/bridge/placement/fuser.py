"""Deciding when an interpreter's nodes are fused into tables. `fusion` says how."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tflite_ext.authoring.function_op import ElementwiseOp
from tflite_ext.bridge.abi.graph import LiveGraph
from tflite_ext.bridge.abi.node import LiveNode
from tflite_ext.bridge.placement.leftovers import Leftovers
from tflite_ext.bridge.placement.rules import Placement
from tflite_ext.bridge.placement.taken import TakenNodes
from tflite_ext.bridge.stock.xnnpack import Xnnpack
from tflite_ext.core.errors import UsageError, printable
from tflite_ext.model.model import Model, NodeKey


class Fuser:
    """Fuses a subgraph's nodes once, after the first allocation has shown what XNNPACK holds.

    `model` is set only where it is known that nobody asks for the tensors inside the graph.
    """

    def __init__(
        self,
        nodes: Mapping[int, Sequence[LiveNode]],
        taken: TakenNodes,
        leftovers: Leftovers,
        xnnpack: Xnnpack,
    ) -> None:
        self.model: Model | None = None
        self.open_on_xnnpack: Callable[[bytes], Any] | None = None
        self.placements: dict[NodeKey, Placement] = {}
        """For all three nodes of each fusion."""
        self._nodes = nodes
        self._taken = taken
        self._leftovers = leftovers
        self._xnnpack = xnnpack
        self._seen: set[int] = set()

    def fuse(self, graphs: Iterable[LiveGraph]) -> bool:
        """Fuse what can be fused. True if there was anything, and XNNPACK has then been lifted."""
        changed = [graph for graph in graphs if graph.number not in self._seen and self._in(graph)]
        if changed:
            self._xnnpack.lift(failed=changed)  # which plans their memory anew
        return bool(changed)

    def others(self, placed: list[tuple[LiveNode, Placement]]) -> list[tuple[LiveNode, Placement]]:
        """Of the nodes of an interpreter that is extended again, those that are in no table."""
        for live, placement in placed:
            fused, source = self.placements.get(live.key), placement.source
            if fused and source and source is not fused.source and source.overrides_stock:
                raise UsageError(
                    f"{printable(live.name)} is already part of a table; give the op that "
                    "replaces it before allocate_tensors()"
                )
        return [claim for claim in placed if claim[0].key not in self.placements]

    def _in(self, graph: LiveGraph) -> bool:
        self._seen.add(graph.number)
        nodes = self._nodes[graph.number]
        drivers = {i: d for (number, i), d in self._taken.drivers.items() if number == graph.number}
        if not any(isinstance(driver.source, ElementwiseOp) for driver in drivers.values()):
            return False
        if not (self.model and self.open_on_xnnpack) or self._xnnpack.is_beside_another_delegate:
            return False
        from tflite_ext.bridge.placement.fusion import find_fusions

        held = {index for part in self._xnnpack.parts(graph) for index in part.nodes}
        fusions = list(find_fusions(self.model, nodes, drivers, held, self.open_on_xnnpack))
        for fusion in fusions:
            driver, ends = drivers[fusion.middle.index], (fusion.dequantize, fusion.quantize)
            reason = f"{driver.reason}, in one table with its DEQUANTIZE and QUANTIZE"
            placement = Placement(driver.source, reason, fusion.op)
            self.placements[fusion.middle.key] = placement
            for live in ends:
                self._leftovers.forget(live)
                reason = f"in one table with {driver.name}"
                self.placements[live.key] = placement._replace(reason=reason, op=None)
            fusion.rewire()
            self._taken.take(fusion.middle, placement)
            self._taken.drivers[fusion.middle.key].absorbed = tuple(live.index for live in ends)
        return bool(fusions)
