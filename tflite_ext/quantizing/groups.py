"""Groups of nodes that share one precision. They are few, since each costs several trials."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tflite_ext.core.contract import node_place
from tflite_ext.model.entry import Entry
from tflite_ext.model.flow import reached_subgraphs
from tflite_ext.model.model import StoredNode
from tflite_ext.model.modules import WEIGHTED_OPS, node_modules

MAX_GROUPS = 24


class Group(NamedTuple):
    name: str
    nodes: Sequence[StoredNode]


def groups_of(entry: Entry) -> list[Group]:
    """Like layers of all blocks fail alike, so they go together. Spare room then parts them."""
    model = entry.model
    placed = [
        pair
        for subgraph in sorted(reached_subgraphs(model, entry.subgraph))
        for pair in zip(model.nodes(subgraph), node_modules(model, subgraph), strict=True)
    ]
    for role_of in ROLES:
        roles: defaultdict[str, list[StoredNode]] = defaultdict(list)
        for node, module in placed:
            roles[role_of(module)].append(node)
        if len(roles) <= MAX_GROUPS:
            break
    groups = []
    for role, nodes in roles.items():
        parts = _parted(nodes, MAX_GROUPS // len(roles))
        for part in parts:
            start = f"from {node_place(part[0].index, part[0].subgraph)}"
            is_whole = role and len(parts) == 1
            groups.append(Group(role if is_whole else f"{role} {start}".strip(), part))
    return groups


def _without_numbers(module: str) -> str:
    """`layer.3.fc1` is `layer.*.fc1`, and Keras's `dense_3` is `dense`."""
    return re.sub(r"_\d+\b", "", re.sub(r"\b\d+\b", "*", module))


ROLES: tuple[Callable[[str], str], ...] = (
    _without_numbers,
    lambda module: re.sub(r".*[./]|\d+", "", module),
    lambda _: "",
)


def _parted(nodes: list[StoredNode], most: int) -> list[list[StoredNode]]:
    """A part starts at a layer with weights, so that its activation stays with it."""
    starts = [n for n, node in enumerate(nodes) if not n or WEIGHTED_OPS.fullmatch(node.name)]
    starts = starts[:: -(-len(starts) // most)]
    return [nodes[a:b] for a, b in zip(starts, [*starts[1:], None], strict=True)]
