"""Our part of one interpreter: which nodes we hold, and keeping that right as shapes change."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass
from typing import Any

from tflite_ext.backends import open_backends
from tflite_ext.backends.base import Backend
from tflite_ext.bridge import xnnpack
from tflite_ext.bridge.abi.graph import LiveGraph, LiveNode
from tflite_ext.bridge.declarations import declarations
from tflite_ext.bridge.driver import Driver, Host
from tflite_ext.bridge.offers import Offers
from tflite_ext.bridge.placement import place_builtin, place_custom
from tflite_ext.bridge.settings import Settings
from tflite_ext.contract import Node
from tflite_ext.errors import UsageError
from tflite_ext.hosts import Profile
from tflite_ext.model.model import NodeKey, tensor_readers
from tflite_ext.ops.registry import is_shipped
from tflite_ext.resolver import OpSource
from tflite_ext.tensor import Shape


@dataclass(frozen=True)
class _Claim:
    live: LiveNode
    source: OpSource


class Extension:
    def __init__(self, wrapper: Any, profile: Profile, model_content: bytes | None) -> None:
        self.host = Host(owner=(wrapper, model_content))
        self.offers = Offers(wrapper, profile, self.host.errors)
        self.drivers: dict[NodeKey, Driver] = {}
        self.settings: Settings | None = None
        self.graph_outputs: list[tuple[int, ...]] | None = None
        """Each subgraph's outputs, where it is known that nobody asks for any other tensor."""
        self._wrapper = wrapper
        self._model_content = model_content
        self._backends: list[Backend] = []
        self._retired: list[Driver] = []
        self._left: dict[LiveNode, tuple[OpSource, list[Shape]]] = {}
        self._provisional: set[NodeKey] = set()
        self._lent: list[list[Driver]] = []
        self._readers: dict[int, dict[int, list[int]]] = {}

    def take_nodes(self, settings: Settings, *, custom_only: bool = False) -> None:
        """`custom_only` leaves a user's delegate its pick, until this is called again."""
        if settings is not self.settings:
            self._backends = open_backends(settings.backend, settings.device)
            self.settings = settings
        if not self.offers.graphs:
            self.offers.apply()
            self._read_declarations()
        claims = []
        for graph in self.offers.graphs:
            delegated = graph.delegated()
            for live in graph.nodes:
                is_free = delegated.get(live.index, (0, True))[1]
                if is_free and (live.is_custom or not custom_only) and (claim := self._claim(live)):
                    claims.append(claim)
        self._provisional = {claim.live.key for claim in claims} if custom_only else set()
        self._install(claims, may_lend=settings.may_lend and not custom_only)

    def review(self, *, resized: bool) -> bool:
        """After an allocation, take what stock or XNNPACK turns out to get wrong. True if any."""
        claims = []
        first_dynamic: dict[int, int] = {}
        for (subgraph, index), driver in sorted(self.drivers.items()):
            if driver.may_size_in_eval:
                first_dynamic.setdefault(subgraph, index)
        for live, (source, shapes) in list(self._left.items()):
            if live.index > first_dynamic.get(live.graph.number, live.index):
                # Its shapes are known only during a run, too late to tell if stock is right.
                del self._left[live]
                claims.append(_Claim(live, source))
            elif shapes != [live.graph.describe(index).shape for index in live.inputs]:
                claims += filter(None, [self._claim(live)])
        if self._lent:
            delegated = self.offers.graphs[0].delegated()
            for group in list(self._lent):
                if resized or len({driver.live.index in delegated for driver in group}) > 1:
                    self._lent.remove(group)
                    claims += [_Claim(driver.live, driver.source) for driver in group]
        self._install(claims, may_lend=False)
        return bool(claims)

    def running(self) -> list[Driver]:
        """The nodes that are ours to run, and prepared, in the model's order."""
        plans = [set(graph.plan()) for graph in self.offers.graphs]
        return [
            driver
            for (subgraph, index), driver in sorted(self.drivers.items())
            if driver.backend and index in plans[subgraph]
        ]

    def unresolved(self) -> list[Node]:
        return [
            graph.nodes[index].described()
            for graph in self.offers.graphs
            for index in sorted(graph.plan())
            if index < len(graph.nodes)
            and not graph.nodes[index].is_resolved
            and graph.nodes[index].key not in self.drivers
        ]

    def close(self) -> None:
        for driver in (*self.drivers.values(), *self._retired):
            driver.close()
        self.offers.close()
        self.host.errors.clear()
        vars(self).clear()

    def _read_declarations(self) -> None:
        nodes = [live for g in self.offers.graphs for live in g.nodes if not live.is_resolved]
        if nodes and (model := declarations(self._model_content, nodes[0].name_address())):
            for live in nodes:
                subgraph = model.subgraphs[live.graph.number]
                live.version = model.operator_codes[subgraph.nodes[live.index].opcode_index].version
                for index in {*live.inputs, *live.outputs} - {-1}:
                    live.graph.declared_shapes[index] = subgraph.tensors[index].shape

    def _claim(self, live: LiveNode) -> _Claim | None:
        assert self.settings
        if live.is_custom:
            source = place_custom(live.name, live.version, live.is_resolved, self.settings).source
        elif ours := self.settings.resolver.find_builtin(live.name):
            node = live.described()
            source = place_builtin(live.name, node, self.settings).source
            self._left.pop(live, None)
            if not source and node.plan is not None and live.key not in self.drivers:
                self._left[live] = ours, [x.shape for x in node.inputs]
        else:
            return None
        is_taken = live.key in self.drivers and live.key not in self._provisional
        if source is None or (is_taken and is_shipped(source)):
            return None
        return _Claim(live, source)

    def _install(self, claims: list[_Claim], *, may_lend: bool) -> None:
        if not claims:
            return
        displaced = self._xnnpack_in_the_way(claims)
        for claim in claims:
            if old := self.drivers.get(claim.live.key):
                self._retired.append(old)
            is_private = functools.partial(self._is_private, claim.live)
            driver = Driver(claim.live, claim.source, self._backends, self.host, is_private)
            self.drivers[claim.live.key] = driver
        groups = self._lendable(claims) if may_lend else []
        self._lent += groups
        lent = {driver for group in groups for driver in group}
        for claim in claims:
            driver = self.drivers[claim.live.key]
            may_go = claim.live.key in self._provisional or claim.live.name not in xnnpack.KNOWN_OPS
            is_shipped_custom = claim.live.is_custom and is_shipped(claim.source)
            driver.install(keep_name=driver in lent or (may_go and is_shipped_custom))
        if displaced:
            self.offers.remove_all_delegates()
        self.offers.apply()  # an interpreter that was allocated prepares itself again
        if displaced:
            # Only an allocated graph has its memory planned anew for a delegate. If either step
            # fails, the model runs without XNNPACK, or the next allocation says why it cannot.
            with contextlib.suppress(RuntimeError, ValueError):
                self._wrapper.AllocateTensors()
                self._wrapper.ModifyGraphWithDelegate(displaced)

    def _xnnpack_in_the_way(self, claims: list[_Claim]) -> int | None:
        """XNNPACK's delegate, if it holds a node that we need."""
        delegated = {graph: graph.delegated() for graph in self.offers.graphs}
        if not any(claim.live.index in delegated[claim.live.graph] for claim in claims):
            return None
        holders = {holder for nodes in delegated.values() for holder in nodes.values()}
        if not all(is_xnnpack for _, is_xnnpack in holders):
            raise UsageError(
                "a node must be taken back from XNNPACK, which would drop your own delegate too; "
                'extend the interpreter before allocate_tensors(), with builtins="all"'
            )
        return holders.pop()[0]

    def _lendable(self, claims: list[_Claim]) -> list[list[Driver]]:
        graph = self.offers.graphs[0]
        known = [
            claim.live.described()
            for claim in claims
            if claim.live.graph is graph and xnnpack.knows(claim.live.name, claim.source)
        ]
        if not known:
            return []
        outputs = self._wrapper.OutputIndices().tolist()
        groups = xnnpack.lendable_groups(known, self._readers_in(graph), outputs)
        return [[self.drivers[0, index] for index in group] for group in groups]

    def _readers_in(self, graph: LiveGraph) -> dict[int, list[int]]:
        if graph.number not in self._readers:
            self._readers[graph.number] = tensor_readers(node.inputs for node in graph.nodes)
        return self._readers[graph.number]

    def _is_private(self, live: LiveNode) -> bool:
        """Whether only nodes on this node's own backend read its first output."""
        number, tensor = live.graph.number, live.outputs[0]
        if self.graph_outputs is None or tensor in self.graph_outputs[number]:
            return False
        provider = self.drivers[live.key].provider
        readers = [self.drivers.get((number, i)) for i in self._readers_in(live.graph)[tensor]]
        return bool(readers) and all(reader and reader.provider is provider for reader in readers)
