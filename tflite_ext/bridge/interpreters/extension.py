"""Our part of one interpreter: acting on placement, at loading and at each allocation."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from tflite_ext.backends import open_backends
from tflite_ext.bridge.abi.declarations import Declarations
from tflite_ext.bridge.abi.graph import LiveGraph
from tflite_ext.bridge.abi.handles import retype_variants
from tflite_ext.bridge.abi.node import LiveNode
from tflite_ext.bridge.abi.structs import VARIANT
from tflite_ext.bridge.execution.driver import Driver
from tflite_ext.bridge.execution.shared import Shared
from tflite_ext.bridge.fallback.op import Fallback
from tflite_ext.bridge.placement.fuser import Fuser
from tflite_ext.bridge.placement.leftovers import Leftovers
from tflite_ext.bridge.placement.record import NodeRecord
from tflite_ext.bridge.placement.rules import (
    Placement,
    has_native_kernels,
    place_builtin,
    place_custom,
)
from tflite_ext.bridge.placement.taken import TakenNodes
from tflite_ext.bridge.settings import Settings
from tflite_ext.bridge.stock.delegate import Offers
from tflite_ext.bridge.stock.flex import take_back_from_flex
from tflite_ext.bridge.stock.xnnpack import PART_NAME, Xnnpack
from tflite_ext.core.contract import Node, node_label
from tflite_ext.core.errors import OpError, UsageError
from tflite_ext.hosts import Profile
from tflite_ext.model.model import NodeKey

Claims = Sequence[tuple[LiveNode, Placement]]


class Extension:
    """Joins the parts of the bridge for one interpreter.

    `offers` shows us the subgraphs. `take_nodes` places each node, and gives ours to `taken`.
    `allocate` then places again what depends on shapes, and gives `leftovers` what `xnnpack` left.
    """

    def __init__(self, wrapper: Any, profile: Profile, declarations: Declarations) -> None:
        self.shared = Shared(owner=(declarations, wrapper))
        self.offers = Offers(wrapper, profile, declarations, self.shared.errors)
        self.xnnpack = Xnnpack(wrapper, self.offers)
        self.taken = TakenNodes(self.shared, self.offers.nodes)
        self.leftovers = Leftovers(self.shared)
        self.fuser = Fuser(self.offers.nodes, self.taken, self.leftovers, self.xnnpack)
        self.settings: Settings | None = None
        self.fallback: Fallback | None = None
        self._placements: dict[NodeKey, Placement] = {}
        self._watched: dict[int, dict[LiveNode, object]] = {}
        """By subgraph, the builtins that are stock's at the shapes given, but may not be at all."""
        self._has_allocated = False

    def take_nodes(self, settings: Settings, *, custom_only: bool = False) -> None:
        """`custom_only` leaves a user's delegate its pick, until this is called again."""
        if settings is not self.settings:
            self.shared.backends = open_backends(settings.backend, settings.device)
            self.settings = settings
            self.fallback = self.fallback or (Fallback() if settings.fallback else None)
        if not self.offers.graphs:
            self.offers.apply()
            take_back_from_flex(self.offers, self.xnnpack, settings)
        self.leftovers.clear()
        self._watched.clear()
        free = [live for live in self._free_nodes() if live.is_custom or not custom_only]
        placed = self.fuser.others([(live, self._place(live)) for live in free])
        waiting = [
            (live, placement)
            for live, placement in placed
            if placement.is_for_a_stand_in and live.key not in self.taken.drivers
        ]
        claims = [claim for claim in placed if not claim[1].is_for_a_stand_in]
        self._take(claims, waiting, xnnpack_is_next=not custom_only)

    def before_resize(self) -> None:
        """An XNNPACK for fixed shapes misses a resize in a subgraph that WHILE or IF has run."""
        xnnpack = self.xnnpack
        is_at_risk = self.offers.callers and xnnpack.takes_only_fixed_shapes
        if is_at_risk and not xnnpack.is_lifted and xnnpack.can_be_lifted:
            xnnpack.lift()

    def allocate(self, subgraph: tuple[int, ...]) -> None:
        """Stock's AllocateTensors, for the first subgraph or the one given."""
        assert self.settings
        attempt = functools.partial(self.offers.calls.allocate, *subgraph)
        graphs = self._reached_from(*subgraph)
        failure = first_failure = attempt()
        if not self._has_allocated:
            self._has_allocated = True
            self.xnnpack.notice()
        # A delegate for fixed shapes refuses a node that is sized in Eval without a word.
        is_in_the_way = self.xnnpack.is_idle if failure and not str(failure) else False
        if failure and not self.xnnpack.is_lifted and (self.xnnpack.can_be_lifted or is_in_the_way):
            # XNNPACK names no node and hides its shapes. Stock's own kernels do neither.
            self.xnnpack.lift(failed=graphs)
            failure = attempt()
        while not self.shared.errors and (claims := self._review(graphs)):
            self._take(claims)
            failure = attempt()
        if failure:
            raise self._too_small() or failure
        # As in stock, an XNNPACK that declines a subgraph is no error, but one that fails is.
        if (
            self.xnnpack.is_lifted
            and not self.xnnpack.restore()
            and PART_NAME in str(first_failure)
        ):
            raise self._naming_the_node()
        if has_native_kernels(self.settings) and self.fuser.fuse(graphs):
            if not self.shared.errors:
                self.allocate(subgraph)
            return
        for graph in graphs:
            self.leftovers.settle(graph, self.settings)

    def drivers(self) -> list[Driver]:
        """Of the nodes that we took, and of those that we stand in for, in the model's order."""
        stand_ins = {key: d for key, d in self.leftovers.stand_ins.items() if d.prepared}
        return [driver for _, driver in sorted((stand_ins | self.taken.drivers).items())]

    def running(self) -> list[NodeRecord]:
        """The nodes that are ours to run, and prepared, in the model's order."""
        plan = functools.cache(lambda graph: set(graph.plan()))
        ready = (driver for driver in self.drivers() if driver.prepared)
        return [driver.record() for driver in ready if driver.live.index in plan(driver.live.graph)]

    def placements(self) -> dict[NodeKey, Placement]:
        """The answer for each node that the runtime has offered."""
        return self._placements | self.leftovers.placements | self.fuser.placements

    def unresolved(self) -> list[Node]:
        """The custom nodes that nothing runs."""
        return [
            live.described()
            for number, graph in self.offers.graphs.items()
            for plan in [set(graph.plan())]
            for live in self.offers.nodes[number]
            if not live.is_resolved and live.index in plan and live.key not in self.taken.drivers
        ]

    def close(self) -> None:
        """Break every cycle, so that memory is freed without the collector."""
        for driver in (*self.taken.all_drivers(), *self.leftovers.stand_ins.values()):
            driver.close()
        self.offers.close()
        self.shared.errors.clear()
        vars(self).clear()

    def _free_nodes(self) -> Iterable[LiveNode]:
        """All but those that a user's delegate runs."""
        for number, graph in self.offers.graphs.items():
            parts = self.xnnpack.parts(graph)
            theirs = {index for part in parts if not part.is_xnnpack for index in part.nodes}
            yield from (live for live in self.offers.nodes[number] if live.index not in theirs)

    def _reached_from(self, subgraph: int = 0) -> list[LiveGraph]:
        """The subgraphs whose shapes an allocation of this one may set."""
        graphs = self.offers.graphs
        if subgraph in self.offers.callers:
            return list(graphs.values())
        return [graphs[subgraph]] if subgraph in graphs else []

    def _place(self, live: LiveNode) -> Placement:
        assert self.settings
        if live.is_custom:
            placement = place_custom(live.name, live.version, live.is_resolved, self.settings)
            if placement.source is Fallback:
                placement = placement._replace(source=self.fallback)
        else:
            placement = place_builtin(live.name, functools.partial(_for_op, live), self.settings)
        if live.key not in self.taken.drivers:
            self._placements[live.key] = placement
            if placement.outlook == "depends on shapes":
                self._watched.setdefault(live.graph.number, {})[live] = live.input_layout()
        return placement

    def _review(self, graphs: Iterable[LiveGraph]) -> Claims:
        """The watched nodes that stock would get wrong, or run slowly, at their new shapes."""
        assert self.settings
        claims = []
        for graph in graphs:
            watched = self._watched.get(graph.number, {})
            last_known = self.taken.first_sized_in_eval(graph.number) if watched else None
            for live, layout in list(watched.items()):
                if last_known is not None and live.index > last_known:
                    source = self.settings.resolver.find_builtin(live.name)
                    reason = "its shapes are known only during a run, too late to check stock"
                    claims.append((live, Placement(source, reason)))
                elif layout != live.input_layout() and (placement := self._place(live)).source:
                    claims.append((live, placement))
        for live, _ in claims:
            del self._watched[live.graph.number][live]
        return claims

    def _take(self, placed: Claims, waiting: Claims = (), *, xnnpack_is_next: bool = True) -> None:
        claims = [claim for claim in placed if self.taken.would_change(*claim)]
        needed = [live for live, placement in (*claims, *waiting) if placement.source]
        plan = functools.cache(lambda graph: set(graph.plan()))
        must_lift = any(live.index not in plan(live.graph) for live in needed)
        self.xnnpack.notice()
        if must_lift and not self.xnnpack.can_be_lifted:
            raise UsageError(
                "a node must be taken back from XNNPACK, which would drop your own delegate too; "
                'extend the interpreter before allocate_tensors(), with builtins="all"'
            )
        if any(live.is_custom and _has_variant(live) for live, _ in claims):
            retype_variants(self.offers.graphs.values())
        for live, placement in claims:
            self.taken.take(live, placement)
            self._placements[live.key] = placement
        self.leftovers.wait_for(waiting)
        self.taken.show_names(xnnpack_is_next=xnnpack_is_next)
        if must_lift:
            self.xnnpack.lift()
        elif claims:
            self.offers.apply()

    def _naming_the_node(self) -> Exception:
        live = self.xnnpack.first_refused()
        what = node_label(live.name, live.index, live.graph.number) if live else "the model"
        return RuntimeError(
            f"XNNPACK fails to prepare {what}; stock's other kernels can, and "
            '`kernels="optimized"` chooses them'
        )

    def _too_small(self) -> OpError | None:
        """A node that cannot run has no true output shape, which may be why a later one failed."""
        for driver in self.taken.drivers.values():
            if driver.too_small and not self.unresolved():
                return OpError(f"{driver.label}: {driver.too_small}")
        return None


def _has_variant(live: LiveNode) -> bool:
    indices = (index for index in (*live.inputs, *live.outputs) if index >= 0)
    return any(live.graph.tensor_struct(index).type == VARIANT for index in indices)


def _for_op(live: LiveNode, op_name: str) -> Node:
    if problem := live.unreadable():
        raise OpError(problem)
    return live.described(op_name)
