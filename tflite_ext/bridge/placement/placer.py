"""Placing the nodes of one interpreter, at loading and after each allocation, and acting on it."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

from tflite_ext.bridge.abi.graph import LiveGraph
from tflite_ext.bridge.abi.handles import retype_variants
from tflite_ext.bridge.abi.live_model import LiveModel
from tflite_ext.bridge.abi.node import LiveNode
from tflite_ext.bridge.execution.checkpoint import Checkpoint
from tflite_ext.bridge.execution.context import ExecutionContext
from tflite_ext.bridge.execution.driver import SHAPES_REMEMBERED, Driver
from tflite_ext.bridge.execution.stand_in import StandIn
from tflite_ext.bridge.fallback.op import Fallback
from tflite_ext.bridge.placement import rules
from tflite_ext.bridge.placement.rules import Builtin, LateSizes, Placement
from tflite_ext.bridge.settings import Settings
from tflite_ext.bridge.stock.xnnpack import CUSTOM_OPS, Xnnpack
from tflite_ext.core.contract import Node, node_label
from tflite_ext.core.errors import ModelError, OpError, UsageError, printable
from tflite_ext.hosts import Site, Subgraph
from tflite_ext.model.model import Model, NodeKey
from tflite_ext.model.sites import stored_subgraph

Answers: TypeAlias = Sequence[tuple[LiveNode, Placement]]
Scope: TypeAlias = Literal["before the pick", "after the pick", "left only"]
"""Whether XNNPACK has picked its nodes, and whether those need a look."""
AT_LOADING = tuple(Builtin._field_defaults.values())


class Placer:
    """Holds one placement for each node, and a driver for each that is ours.

    A node that we replace, or keep from XNNPACK, is never given back.
    """

    def __init__(self, live: LiveModel, xnnpack: Xnnpack, context: ExecutionContext) -> None:
        self.placements: dict[NodeKey, Placement] = {}
        self.drivers: dict[NodeKey, Driver] = {}
        self.refused: set[NodeKey] = set()
        self.fallback: Fallback | None = None
        self.model: Model | None = None
        """Is set where it is known that nobody asks for the tensors inside the graph."""
        self.is_resized = False
        self._live = live
        self._xnnpack = xnnpack
        self._context = context
        self._retired: list[Driver] = []
        self._checkpoints: dict[LiveNode, Checkpoint] = {}
        self._open: dict[int, dict[LiveNode, Hashable]] = {}
        """By subgraph, the nodes whose answer may change, with the facts that it rests on."""
        self._answers: dict[NodeKey, dict[Hashable, Placement]] = {}
        self.edited: set[LiveNode] = set()

    def place_all(self, settings: Settings, *, custom_only: bool) -> None:
        """Place every node that no delegate of the user's runs."""
        self.settings = settings
        self._faults = rules.fault_table(settings, self._live.profile)
        wiring = {number: self._live.wiring(number) for number in self._live.graphs}
        if not self.placements:
            self._refuse_what_would_crash(wiring)
        self.fallback = self.fallback or (Fallback() if settings.fallback else None)
        self._open.clear()
        self._answers.clear()
        for key in [key for key, driver in self.drivers.items() if isinstance(driver, StandIn)]:
            self._retire(key)
        answers = []
        for graph in self._live.graphs.values():
            theirs = self._live.held(graph, by_xnnpack=False)
            for live in self._live.nodes[graph.number]:
                if live.index not in theirs and (live.is_custom or not custom_only):
                    placement = self._first_answer(live, wiring[graph.number].site(live.index))
                    if self._may_displace(live, placement):
                        answers.append((live, placement))
        self.apply(answers, xnnpack_is_next=not custom_only)

    def review(self, graph: LiveGraph, scope: Scope, last: float) -> Answers:
        """The new answers after an allocation, which has prepared no node after `last`."""
        if not (open_nodes := self._open.get(graph.number)):
            return []
        left = () if scope == "before the pick" else set(graph.plan())
        last_known, site = None, self._live.wiring(graph.number).site
        answers, can_refuse = [], self.is_resized and not self._live.callers
        for live, before in open_nodes.items():
            earlier, is_left = self.placements[live.key], live.index in left
            is_always = earlier.review == "always"
            if live.index > last or not (is_left or (is_always and scope != "left only")):
                continue
            if is_always and last_known is None:
                last_known = self.last_with_known_shapes(graph)
            late = self._late_sizes(live, last_known or 0) if is_always else None
            is_plain = live not in self.edited and (not is_left or live.has_plain_outputs())
            facts = is_left, is_plain, late, can_refuse
            if (state := (live.input_layout(), *facts)) == before:
                if earlier.refusal and can_refuse:
                    break
                continue
            known = self._answers.setdefault(live.key, {})
            if state not in known or known[state].avoids_xnnpack != earlier.avoids_xnnpack:
                if len(known) >= SHAPES_REMEMBERED:
                    del known[next(iter(known))]
                known[state] = rules.place_builtin(
                    self._builtin(live, site(live.index), *facts), self.settings, earlier
                )
            open_nodes[live] = state
            answers.append((live, known[state]))
            if late and is_left:
                self._check_in_the_run(live, known[state])
            if known[state].refusal and can_refuse:
                break  # the shapes after it are meaningless
        return answers

    def apply(self, answers: Answers, *, xnnpack_is_next: bool = True) -> bool:
        """Act on the answers. True if the interpreter must then be allocated again."""
        replaced = [live for live, placement in answers if placement.how == "replace"]
        kept = [live for live, p in answers if p.avoids_xnnpack and not live.is_hidden]
        plans = {graph: set(graph.plan()) for graph in {live.graph for live in (*replaced, *kept)}}
        must_lift = any(live.index not in plans[live.graph] for live in (*replaced, *kept))
        if must_lift and not self._xnnpack.can_be_lifted:
            # Forget the facts, so that another attempt is refused too.
            self._open = {number: dict.fromkeys(nodes) for number, nodes in self._open.items()}
            raise UsageError(
                "a node must be taken back from XNNPACK, which would drop your own delegate too; "
                'extend the interpreter before allocate_tensors(), with builtins="all"'
            )
        if any(live.is_custom and live.has_variants() for live in replaced):
            retype_variants(self._live.graphs.values())
        self.act(answers)
        for live in kept:
            live.hide()
            if self._live.reads_float16(live):
                self._check_in_the_run(live, self.placements[live.key], always=True)
        for driver in self.drivers.values() if replaced or not self._answers else ():
            # A user's delegate may take a custom node from a shipped op. XNNPACK may not.
            if driver.live.is_custom and not driver.source.overrides_stock:
                driver.show_name(is_plain=not (xnnpack_is_next and driver.name in CUSTOM_OPS))
        if must_lift:
            self._xnnpack.lift()
        elif replaced:
            self._live.apply()
        return must_lift or bool(replaced)

    def act(self, answers: Answers) -> None:
        """Keep the answers, and give each node of ours its driver. XNNPACK is not told."""
        for live, placement in answers:
            self._act(live, placement)

    def allow_edits(self, constant: int) -> bool:
        """Let a constant change from now on, unless it has gone into a fused table."""
        readers = [live for live in self._live.nodes[0] if constant in live.inputs]
        placed = [(n, self.placements[n.key]) for n in readers if n.key in self.placements]
        if any(placement.fusion for _, placement in placed):
            return False
        self.edited.update(readers)
        for live, placement in placed:
            if placement.how == "stand in":
                self._act(live, placement._replace(reason="its weights may change", how="stock"))
            elif placement.how == "replace":
                self.drivers[live.key].follow_edits()
        return True

    def needs_inner_shapes(self, graph: LiveGraph) -> bool:
        """Whether an answer rests on shapes that may not be those that the file declares."""
        placements = self.placements
        nodes = (
            n for n in self._open.get(graph.number, ()) if placements[n.key].review == "always"
        )
        return any(self.is_resized or any(-1 in s for s in n.signatures) for n in nodes)

    def last_with_known_shapes(self, graph: LiveGraph) -> int:
        """The first node that may size its outputs in Eval. Stock prepares the rest in a run."""
        nodes, dynamic = self._live.nodes[graph.number], graph.dynamic_tensors()
        sizing = [d.live.index for d in self._replacing(graph) if d.may_size_in_eval]
        writers = (n.index for n in nodes if not dynamic.isdisjoint(n.outputs)) if dynamic else ()
        return min([*sizing, next(iter(writers), len(nodes))])

    def close(self) -> None:
        for driver in (*self.drivers.values(), *self._retired):
            driver.close()
        for checkpoint in self._checkpoints.values():
            checkpoint.close()
        vars(self).clear()

    def _refuse_what_would_crash(self, offered: Mapping[int, Subgraph]) -> None:
        """Stock does that in Prepare or Eval, also in the subgraphs that it does not offer us."""
        profile, model = self._live.profile, self._live.declarations.model
        fatal, name = profile.fatal_faults, model.label if model else "the model"
        graphs = dict(offered)
        if model:
            unseen = set(range(len(model.root.subgraphs))) - offered.keys()
            graphs |= {number: stored_subgraph(model, number) for number in unseen}
        for number, graph in sorted(graphs.items()):
            for index, node in enumerate(graph.nodes):
                for fault in () if node.is_custom else fatal.get(node.name, ()):
                    if fault.occurs(site := graph.site(index)):
                        what = f"{node_label(node.name, index, number)} {fault.message(site)}"
                        raise ModelError(f"{name} would {fault.harm} {profile.name}: {what}")

    def _first_answer(self, live: LiveNode, site: Site) -> Placement:
        if live.composite:
            return rules.place_composite(live.key, live.name, live.version, self.settings)
        if not live.is_custom:
            return rules.place_builtin(self._builtin(live, site), self.settings)
        placement = rules.place_custom(live.name, live.version, live.is_resolved, self.settings)
        is_fallback = placement.source is Fallback
        return placement._replace(source=self.fallback) if is_fallback else placement

    def _builtin(self, live: LiveNode, site: Site, *facts: Any) -> Builtin:
        faults = self._faults.get(live.name, ())
        if live.key in self.settings.kept_from_xnnpack:
            faults = (*faults, rules.ON_REQUEST)
        return Builtin(site, functools.partial(_described, live), faults, *facts)

    def _may_displace(self, live: LiveNode, new: Placement) -> bool:
        """When an interpreter is extended again, only a user's op displaces an earlier one."""
        old = self.placements.get(live.key)
        if old is None or old.how not in ("replace", "fused"):
            return True
        is_new = bool(new.source and new.source is not old.source and new.source.overrides_stock)
        if is_new and old.fusion:
            raise UsageError(
                f"{printable(live.name)} is already part of a table; give the op that "
                "replaces it before allocate_tensors()"
            )
        return is_new

    def _late_sizes(self, live: LiveNode, last_known: int) -> LateSizes:
        """Behind stock's nodes that are sized in Eval, we trust a file that varies only a batch."""
        if live.index <= last_known:
            return None
        if any(
            d.may_size_in_eval and d.live.index < live.index for d in self._replacing(live.graph)
        ):
            return "all"
        signatures = live.signatures
        is_batched = any(signature[:1] == (-1,) for signature in signatures[:1])
        return "batch" if is_batched and not any(-1 in s[1:] for s in signatures) else "all"

    def _check_in_the_run(self, live: LiveNode, placement: Placement, always: bool = False) -> None:
        refusing = [fault for fault in placement.risks if fault.remedy == "refuse"]

        def check() -> None:
            site = self._live.wiring(live.graph.number).site(live.index)
            for fault in (fault for fault in refusing if fault.occurs(site)):
                raise OpError(f"{live.label} {fault.message(site)}")

        if (refusing or always) and live.stock_kernel and live not in self._checkpoints:
            self._checkpoints[live] = Checkpoint(live, check, self._context.errors)

    def _replacing(self, graph: LiveGraph) -> Iterable[Driver]:
        drivers = self.drivers.values()
        return (d for d in drivers if d.live.graph is graph and not isinstance(d, StandIn))

    def _act(self, live: LiveNode, placement: Placement) -> None:
        key, driver = live.key, self.drivers.get(live.key)
        state = self._open.setdefault(key[0], {}).get(live)
        if placement.how in ("replace", "fused") and driver:
            self._retire(key)
        if placement.how == "replace":
            is_private = functools.partial(self._is_private, live)
            self.drivers[key] = driver = Driver(live, placement, self._context, is_private)
            driver.show_name(is_plain=False)
            driver.install()
            if live in self.edited:
                driver.follow_edits()
        elif placement.how == "stand in" and state:  # at loading, stock has not prepared it yet
            if not driver:
                self.drivers[key] = driver = StandIn(live, placement, self._context, bool)
                driver.install()
            assert isinstance(driver, StandIn)
            if not driver.serve(live.input_layout(), placement.node):
                placement = placement._replace(reason="a builtin", how="stock")
        elif isinstance(driver, StandIn) and placement.how == "stock":
            driver.serve(None, None)
        self.placements[key] = placement
        (self.refused.add if placement.refusal else self.refused.discard)(key)
        if placement.review == "never":
            self._open[key[0]].pop(live, None)
        elif state is None and placement.review == "always" and placement.how == "stock":
            self._open[key[0]][live] = live.input_layout(), *AT_LOADING
        else:
            self._open[key[0]][live] = state

    def _retire(self, key: NodeKey) -> None:
        driver = self.drivers.pop(key)
        if isinstance(driver, StandIn):
            driver.uninstall()
        self._retired.append(driver)

    def _is_private(self, live: LiveNode) -> bool:
        """Whether only nodes on this node's own backend read its first output."""
        number = live.graph.number
        if self.model is None or live.outputs[0] in self.model.root.subgraphs[number].outputs:
            return False
        site = self._live.wiring(number).site(live.index)
        readers = [self.drivers.get((number, reader.index)) for reader in site.readers()]
        providers = {
            driver.prepared.provider if driver and driver.prepared else None
            for driver in (self.drivers[live.key], *readers)
        }
        return bool(readers) and len(providers) == 1


def _described(live: LiveNode, op_name: str) -> Node:
    if problem := live.unreadable():
        raise OpError(problem)
    return live.described(op_name)
