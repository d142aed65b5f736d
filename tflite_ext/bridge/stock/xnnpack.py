"""XNNPACK's delegate in one interpreter: what it holds, and taking it out and putting it back."""

from __future__ import annotations

import bisect
import contextlib
import ctypes
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.abi.graph import LiveGraph
from tflite_ext.bridge.abi.node import LiveNode
from tflite_ext.bridge.stock.delegate import Offers
from tflite_ext.model.schema import CUSTOM

PART_NAME = "TfLiteXNNPackDelegate"
CUSTOM_OPS = ("Convolution2DTransposeBias", "MaxPoolingWithArgmax2D", "MaxUnpooling2D")
"""It takes these by name, but ignores their activations and trusts their declared shapes."""


class Part(NamedTuple):
    """Nodes of one subgraph that a delegate runs as one. `delegate` is its address."""

    delegate: int
    name: bytes
    nodes: tuple[int, ...]

    @property
    def is_xnnpack(self) -> bool:
        return self.name == PART_NAME.encode()


class Xnnpack:
    """Stock applies XNNPACK in the first allocation, and from then on can only keep it.

    We lift it out to take a node back from it, to let stock's own kernels name a node that cannot
    be prepared, and around a resize that it would get wrong. The next allocation restores it.
    """

    def __init__(self, wrapper: Any, offers: Offers) -> None:
        self.is_lifted = False
        self._wrapper = wrapper
        self._offers = offers
        self._choices: Sequence[int] = ()  # the first that is accepted is used

    def parts(self, graph: LiveGraph) -> list[Part]:
        """The parts of every delegate, the user's too."""
        parts, count = [], len(self._offers.nodes[graph.number])
        for index in graph.plan():
            if index >= count:
                node, registration = graph.structs_of(index)
                params = structs.TfLiteDelegateParams.from_address(node.builtin_data)
                nodes = structs.read_ints(params.replaced_nodes)
                parts.append(Part(node.delegate, registration.custom_name, nodes))
        return parts

    def use(self, delegates: Sequence[int]) -> None:
        """For an interpreter that was made without stock's delegate."""
        self._choices, self.is_lifted = delegates, True

    def notice(self) -> None:
        """Learn the address of stock's delegate, which shows only while it holds a node."""
        if not self._choices:
            self._choices = [part.delegate for part in self.all_parts() if part.is_xnnpack][:1]

    @property
    def has_been_applied(self) -> bool:
        return bool(self._choices)

    @property
    def can_be_lifted(self) -> bool:
        """Lifting drops every delegate, so it is not done beside one of the user's."""
        return bool(self._choices) and not self.is_beside_another_delegate

    @property
    def is_idle(self) -> bool:
        """Whether no delegate has held a node. XNNPACK may still insist on fixed shapes."""
        return not self._choices and not self.all_parts()

    @property
    def is_beside_another_delegate(self) -> bool:
        return not all(part.is_xnnpack for part in self.all_parts())

    @property
    def takes_only_fixed_shapes(self) -> bool:
        flags = (structs.TfLiteDelegate.from_address(choice).flags for choice in self._choices)
        return any(not flag & structs.ALLOW_DYNAMIC_TENSORS for flag in flags)

    def lift(self, failed: Collection[LiveGraph] = ()) -> None:
        """A subgraph that `failed` may have lost its parts, but not the memory plan for them.

        An XNNPACK that holds no node has never shown its address, and is dropped for good.
        """
        self.notice()
        self.is_lifted = bool(self._choices)
        for graph in reversed(self._offers.graphs.values()):
            if graph in failed or self.parts(graph):
                self._offers.remove_delegates(graph)
        self._offers.calls.apply_delegate(self._offers.address)

    def restore(self) -> bool:
        """For an allocated interpreter. False if XNNPACK is refused, and so stays lifted."""
        apply = self._offers.calls.apply_delegate
        for choice in self._choices:
            if not apply(choice) or self.all_parts():
                self.is_lifted = False
                return True
            apply(self._offers.address)  # a delegate that fails takes ours away with it
        return False

    def first_refused(self) -> LiveNode | None:
        """The node that keeps XNNPACK from being restored, found by hiding those after it."""
        nodes = [node for nodes in self._offers.nodes.values() for node in nodes]

        def is_refused_up_to(last: int) -> bool:
            with contextlib.ExitStack() as hidden:
                for node in nodes[last + 1 :]:
                    hidden.callback(_register, node, *_register(node, CUSTOM, b"hidden"))
                is_refused = not self.restore()
            self.lift()
            return is_refused

        found = bisect.bisect_left(range(len(nodes)), True, key=is_refused_up_to)
        return nodes[found] if found < len(nodes) else None

    def all_parts(self) -> list[Part]:
        return [part for graph in self._offers.graphs.values() for part in self.parts(graph)]


def _register(node: LiveNode, code: int, name: bytes | int) -> tuple[int, int]:
    """Give a node another identity, and return the one that it had."""
    registration = node.graph.structs_of(node.index)[1]
    before = registration.builtin_code, structs.read_pointer(registration, "custom_name")
    registration.builtin_code, registration.custom_name = code, ctypes.c_char_p(name)
    return before
