"""What tools may know about one of our nodes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from tflite_ext.authoring.resolver import OpSource
from tflite_ext.core.contract import Node, Op, node_label
from tflite_ext.hosts import Profile
from tflite_ext.model.model import NodeKey


@dataclass(frozen=True, eq=False, kw_only=True)
class NodeRecord:
    """One of our nodes, as it was when the record was asked for."""

    subgraph: int
    index: int
    name: str
    """The custom name, or what our op calls the builtin."""
    is_custom: bool
    version: int | None
    inputs: tuple[int, ...]
    """Tensor indices, with -1 for an input that is left out."""
    outputs: tuple[int, ...]
    host: Profile
    source: OpSource
    reason: str
    """Why the node is ours."""
    op: Op | None
    node: Node | None
    """As Prepare last saw it, with its plan. This and `backend` are None until it is prepared."""
    backend: str | None
    runs: int
    absorbed: tuple[int, ...] = ()
    """The DEQUANTIZE and QUANTIZE that are in this node's table. It then has their tensors."""

    @property
    def key(self) -> NodeKey:
        return self.subgraph, self.index

    @property
    def label(self) -> str:
        return node_label(self.name, self.index, self.subgraph)


@dataclass(frozen=True)
class RanNode:
    """A node that one of our ops runs, as users see it. `backend` names what runs it."""

    index: int
    op: str
    backend: str
    subgraph: int


def ran_nodes(records: Iterable[NodeRecord]) -> list[RanNode]:
    return [
        RanNode(record.index, record.name, str(record.backend), record.subgraph)
        for record in records
    ]
