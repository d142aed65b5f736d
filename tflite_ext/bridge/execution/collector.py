"""Dropping, during a run, the objects that no variant or resource tensor carries any more."""

from __future__ import annotations

from collections.abc import Iterator

from tflite_ext.bridge.abi.graph import LiveGraph
from tflite_ext.bridge.abi.handles import Handles, carriers_in, handles_in
from tflite_ext.bridge.abi.live_model import LiveModel
from tflite_ext.bridge.abi.node import LiveNode

Roots = list[tuple[LiveGraph, int]]
FIRST_LIMIT = 8


class Collector:
    """Without it, a loop that replaces a list in each step would hold every version of the list.

    Only tensors that the present run has written can be read safely. Those lie before the running
    node, in its subgraph and in each that called it.
    """

    def __init__(self, model: LiveModel, handles: Handles) -> None:
        self._limit = FIRST_LIMIT  # with this many objects, a collection pays for itself
        self._model = model
        self._handles = handles
        self._roots: dict[LiveNode, Roots | None] = {}

    def collect(self, running: LiveNode) -> None:
        """Call this after a node has stored its objects."""
        if len(self._handles) < self._limit:
            return
        if running not in self._roots:
            self._roots[running] = self._roots_at(running)
        if roots := self._roots[running]:
            self._handles.keep_only({n for graph, index in roots for n in handles_in(graph, index)})
            self._limit = FIRST_LIMIT + len(roots) + len(self._handles)

    def forget_order(self) -> None:
        """An allocation can apply a delegate, which changes the order of the nodes."""
        self._roots.clear()

    def _roots_at(self, node: LiveNode) -> Roots | None:
        """None where it is not known who called, or where a handle may be kept out of sight."""
        model = self._model
        nodes = [other for each in model.nodes.values() for other in each]
        if (file := node.graph.file) is None or any(map(_stores_a_handle, nodes)):
            return None
        entries = {0, *(signature.subgraph for signature in file.signatures)}
        calls = [other for other in nodes if other.called_subgraphs]
        roots = list(_written_up_to(node, model))
        while callers := [call for call in calls if node.graph.number in call.called_subgraphs]:
            number, caller = node.graph.number, callers[0]
            # During a loop's condition, the loop's values may lie in its body alone.
            is_condition = "WHILE" in caller.builtin and number == caller.called_subgraphs[0]
            if len(callers) > 1 or number in entries or is_condition:
                return None
            roots += _written_up_to(node := caller, model)
        return roots


def _written_up_to(last: LiveNode, model: LiveModel) -> Iterator[tuple[LiveGraph, int]]:
    graph, nodes = last.graph, model.nodes[last.graph.number]
    assert graph.file
    plan = graph.plan()
    earlier = (nodes[index] for index in plan[: plan.index(last.index) + 1] if index < len(nodes))
    written = {*graph.file.subgraphs[graph.number].inputs}.union(*(n.outputs for n in earlier))
    return ((graph, index) for index in written & carriers_in(graph))


def _stores_a_handle(node: LiveNode) -> bool:
    return node.builtin == "ASSIGN_VARIABLE" and not carriers_in(node.graph).isdisjoint(
        node.inputs[1:]
    )
