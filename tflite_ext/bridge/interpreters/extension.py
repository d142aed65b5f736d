"""Our part of one interpreter: what happens at loading, at a resize and at each allocation."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable
from typing import Any

from tflite_ext.backends import open_backends
from tflite_ext.bridge.abi.declarations import Declarations
from tflite_ext.bridge.abi.graph import LiveGraph
from tflite_ext.bridge.abi.live_model import LiveModel
from tflite_ext.bridge.execution.context import ExecutionContext
from tflite_ext.bridge.execution.driver import Driver
from tflite_ext.bridge.execution.stand_in import StandIn
from tflite_ext.bridge.placement.placer import Placer, Scope
from tflite_ext.bridge.placement.record import NodeRecord
from tflite_ext.bridge.placement.rules import Placement, has_native_kernels
from tflite_ext.bridge.settings import Settings
from tflite_ext.bridge.stock.failures import Failure
from tflite_ext.bridge.stock.flex import take_back_from_flex
from tflite_ext.bridge.stock.runtime import Runtime
from tflite_ext.bridge.stock.xnnpack import Xnnpack
from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.hosts import Profile
from tflite_ext.model.model import NodeKey

MOST_SHAPES = 256


class Extension:
    """Joins the parts of the bridge for one interpreter.

    `live` shows us its nodes, `placer` says who runs each, and `xnnpack` steps aside when a node
    must be taken back from it.
    """

    def __init__(
        self, wrapper: Any, runtime: Runtime, profile: Profile, declarations: Declarations
    ) -> None:
        self.live = LiveModel(wrapper, profile, declarations)
        self.context = ExecutionContext((declarations, wrapper), self.live)
        self.xnnpack = Xnnpack(self.live, runtime)
        self.placer = Placer(self.live, self.xnnpack, self.context)
        self.settings: Settings | None = None
        self.fuses = True
        self._allocated: set[int] = set()
        """The subgraphs that have been allocated, and so have had their nodes fused."""
        self._resized: dict[tuple[int, int], bytes] = {}
        self._sound: set[Hashable] = set()
        """The input shapes at which nothing was wrong with any node that XNNPACK holds."""

    def take_nodes(self, settings: Settings, *, custom_only: bool = False) -> None:
        """`custom_only` leaves a user's delegate its pick, until this is called again."""
        if settings is not self.settings:
            self.context.backends = open_backends(settings.backend, settings.device)
            self.settings = settings
        if not self.live.graphs:
            self.live.apply()
            take_back_from_flex(self.live, self.xnnpack, settings)
        self._sound.clear()
        self.placer.place_all(settings, custom_only=custom_only)

    def before_resize(self, tensor: tuple[int, int], shape: bytes) -> None:
        """An XNNPACK for fixed shapes misses a resize in a subgraph that WHILE or IF has run."""
        self._resized[tensor] = shape
        self.placer.is_resized, xnnpack = True, self.xnnpack
        is_at_risk = self.live.callers and xnnpack.takes_only_fixed_shapes
        if is_at_risk and not xnnpack.is_lifted and xnnpack.can_be_lifted:
            xnnpack.lift()

    def leave_parents_threads(self) -> None:
        """A forked process has none of them. The subgraphs must be allocated again after this."""
        if not self.xnnpack.is_beside_another_delegate:
            self.xnnpack.renew()
            for graph in self.live.graphs.values():
                graph.use_one_thread()
            self.xnnpack.lift(failed=self.live.graphs.values())

    def allocate(self, subgraph: tuple[int, ...]) -> None:
        """Stock's AllocateTensors, for the first subgraph or the one given.

        The nodes are placed again at their new shapes, until no answer changes.
        """
        number, xnnpack = next(iter(subgraph), 0), self.xnnpack
        graphs, xnnpack_failed = self.live.reached_from(number), False
        self.context.collector.forget_order()
        shapes = number, *self._resized.items()
        is_new = shapes not in self._sound or bool(self.placer.refused or self.live.callers)
        while True:
            failure, last = self._attempt(subgraph, graphs if is_new else [])
            if failure and not xnnpack.is_lifted and xnnpack.gives_way_after(failure):
                # XNNPACK names no node and hides its shapes. Stock's own kernels do neither.
                xnnpack_failed |= failure.kind == "XNNPACK's part"
                xnnpack.lift(failed=graphs)
                failure, last = self._attempt(subgraph, graphs)
            if self.context.errors:
                return  # the guard raises them
            if failure or xnnpack.is_lifted:
                if is_new and self._review(graphs, number, last, "before the pick"):
                    continue
                if failure:
                    raise self.refusal(number, is_run=False) or failure.error
                # As in stock, an XNNPACK that declines a subgraph is no error. One that fails is.
                if not xnnpack.restore() and xnnpack_failed:
                    raise self.refusal(number, is_run=False) or self._naming_the_node()
            scope: Scope = "after the pick" if is_new else "left only"
            if not (self._review(graphs, number, last, scope) or self._fuse(graphs)):
                break
        if not self.placer.refused and len(self._sound) < MOST_SHAPES:
            self._sound.add(shapes)

    def refusal(self, subgraph: int = 0, *, is_run: bool) -> OpError | None:
        """The first node that cannot run at its present shapes. A later one may fail for that."""
        placer, certain = self.placer, self._always_run_by(subgraph)
        found = {
            key: f"{self.live.node(key).label}{placer.placements[key].refusal}"
            for key in placer.refused
            if key[0] in certain or not is_run
        }
        if is_run and not found:
            return None
        found |= {
            key: f"{d.label}: {d.too_small}" for key, d in placer.drivers.items() if d.too_small
        }
        if not found or self.unresolved():
            return None
        first = placer.placements[min(found)]
        may_fit = not placer.is_resized and first.refusal and first.review == "always"
        return OpError(found[min(found)] + "; resize the model's inputs first" * bool(may_fit))

    def drivers(self) -> list[Driver]:
        """Of the nodes that we replace or stand in for, in the model's order."""
        drivers = (driver for _, driver in sorted(self.placer.drivers.items()))
        return [d for d in drivers if d.prepared or not isinstance(d, StandIn)]

    def claimed(self) -> list[NodeRecord]:
        """Our nodes, in the model's order."""
        last_known = functools.cache(self.placer.last_with_known_shapes)
        return [
            NodeRecord.of(d, self.placer.placements[d.live.key], last_known(d.live.graph))
            for d in self.drivers()
        ]

    def running(self) -> list[NodeRecord]:
        """Those of them that are prepared, and that no delegate has taken from us."""
        plans = self._plans()
        return [r for r in self.claimed() if r.node and r.index in plans.get(r.subgraph, ())]

    def placements(self) -> dict[NodeKey, Placement]:
        """The answer for each node that the runtime has offered, with what XNNPACK holds now."""
        placements = self.placer.placements
        return placements | {
            (number, index): placements[number, index].in_xnnpack()
            for number, graph in self.live.graphs.items()
            for index in self.live.held(graph, by_xnnpack=True)
        }

    def unresolved(self) -> list[Node]:
        """The custom nodes that nothing runs."""
        return [
            live.described()
            for number, plan in self._plans().items()
            for live in self.live.nodes[number]
            if not live.is_resolved and live.index in plan and live.key not in self.placer.drivers
        ]

    def close(self) -> None:
        """Break every cycle, so that memory is freed without the collector."""
        self.placer.close()
        self.live.close()
        self.context.errors.clear()
        vars(self).clear()

    def _always_run_by(self, subgraph: int) -> set[int]:
        """This subgraph, and those that it has prepared and calls other than as a branch."""
        found, waiting = set(), [subgraph]
        while waiting:
            found.add(number := waiting.pop())
            if number in self.live.callers:
                last = self.placer.last_with_known_shapes(self.live.graphs[number])
                for node in self.live.nodes[number][: last + 1]:
                    if node.name != "IF" and node.key not in self.placer.drivers:
                        waiting += set(node.called_subgraphs) - found
        return found

    def _plans(self) -> dict[int, set[int]]:
        """The nodes that can run, by subgraph. A decomposition that our ops replace has none."""
        live, drivers = self.live, self.placer.drivers
        idle: set[int] = set()
        if any(driver.live.composite for driver in drivers.values()):
            calls = [
                node for nodes in live.nodes.values() for node in nodes if node.called_subgraphs
            ]
            idle = {number for node in calls for number in node.called_subgraphs}
            waiting = live.graphs.keys() - idle
            while waiting:
                made = (
                    node for node in calls if node.key[0] in waiting and node.key not in drivers
                )
                waiting = idle & {number for node in made for number in node.called_subgraphs}
                idle -= waiting
        return {n: set(graph.plan()) for n, graph in live.graphs.items() if n not in idle}

    def _attempt(
        self, subgraph: tuple[int, ...], graphs: list[LiveGraph]
    ) -> tuple[Failure | None, float]:
        """Allocate once, with true shapes in these graphs. Gives the last node that has them."""
        allocate = functools.partial(self.live.calls.allocate, *subgraph)
        if (
            graphs
            and self.xnnpack.may_hide_shapes
            and any(map(self.placer.needs_inner_shapes, graphs))
        ):
            with self.live.propagating_shapes():
                failure = first = allocate()
            if failure and self.xnnpack.holds_nodes and not self.context.errors:
                failure = allocate()  # XNNPACK runs some nodes that the builtins refuse
        else:
            failure = first = allocate()
        self.xnnpack.notice()
        return failure, first.node if first and first.node is not None else math.inf

    def _review(self, graphs: list[LiveGraph], subgraph: int, last: float, scope: Scope) -> bool:
        answers = [
            answer
            for graph in graphs
            for answer in self.placer.review(
                graph, scope, last if graph.number == subgraph else math.inf
            )
        ]
        return bool(answers) and self.placer.apply(answers)

    def _fuse(self, graphs: list[LiveGraph]) -> bool:
        """Make tables, once the first allocation has shown which conversions XNNPACK holds."""
        new = [graph for graph in graphs if graph.number not in self._allocated]
        self._allocated.update(graph.number for graph in new)
        placer = self.placer
        if not (new and self.fuses and placer.model and has_native_kernels(placer.settings)):
            return False
        if not any(driver.source.is_elementwise for driver in placer.drivers.values()):
            return False
        from tflite_ext.bridge.placement.fusing import fuse

        return fuse(new, placer, self.live, self.xnnpack)

    def _naming_the_node(self) -> Exception:
        live = self.xnnpack.first_refused()
        return RuntimeError(
            f"XNNPACK fails to prepare {live.label if live else 'the model'}; stock's other "
            'kernels can, and `kernels="optimized"` chooses them'
        )
