"""What a rewrite must know of a node that one of our ops runs."""

from __future__ import annotations

from dataclasses import dataclass

from tflite_ext.authoring.resolver import OpSource
from tflite_ext.core.contract import Node, Op, node_label
from tflite_ext.hosts import Profile
from tflite_ext.model.model import NodeKey


@dataclass(frozen=True, eq=False, kw_only=True)
class OurNode:
    subgraph: int
    index: int
    name: str
    """The custom name, or what our op calls the builtin."""
    is_custom: bool
    version: int | None
    host: Profile
    source: OpSource
    op: Op | None
    node: Node | None
    """As Prepare last saw it, with its plan. None until it is prepared."""
    absorbed: tuple[int, ...]
    """The DEQUANTIZE and QUANTIZE that are in this node's table. It then has their tensors."""

    @property
    def key(self) -> NodeKey:
        return self.subgraph, self.index

    @property
    def label(self) -> str:
        return node_label(self.name, self.index, self.subgraph)
