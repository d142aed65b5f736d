"""What tools may know about one of our nodes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from tflite_ext.authoring.resolver import OpSource
from tflite_ext.bridge.execution.driver import Driver
from tflite_ext.bridge.placement.rules import Placement
from tflite_ext.core.contract import Node, Op, node_label
from tflite_ext.hosts import Profile
from tflite_ext.model.model import NodeKey


@dataclass(frozen=True, eq=False, kw_only=True)
class NodeRecord:
    """One of our nodes: its placement, and its state when the record was asked for."""

    placement: Placement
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
    op: Op | None
    node: Node | None
    """As Prepare last saw it, with its plan. This and `backend` are None until it is prepared."""
    backend: str | None
    runs: int
    has_late_shapes: bool
    """Whether it comes after a node that is sized in Eval."""
    options_struct: bytes | None
    """The options as the runtime holds them, or None for a builtin whose struct is unknown."""

    @classmethod
    def of(cls, driver: Driver, placement: Placement, last_known: int) -> NodeRecord:
        live, prepared = driver.live, driver.prepared
        return cls(
            placement=placement,
            subgraph=live.graph.number,
            index=live.index,
            name=driver.name,
            is_custom=live.is_custom,
            version=live.version,
            inputs=live.inputs,
            outputs=live.outputs,
            host=live.graph.profile,
            source=driver.source,
            op=driver.op,
            node=prepared.node if prepared else None,
            backend=prepared.backend if prepared else None,
            runs=driver.runs,
            has_late_shapes=live.index > last_known,
            options_struct=live.options_struct,
        )

    @property
    def key(self) -> NodeKey:
        return self.subgraph, self.index

    @property
    def label(self) -> str:
        return node_label(self.name, self.index, self.subgraph)

    @property
    def reason(self) -> str:
        return self.placement.reason

    @property
    def absorbed(self) -> tuple[int, ...]:
        """The DEQUANTIZE and QUANTIZE that are in this node's table. It then has their tensors."""
        return self.placement.fusion.absorbed if self.placement.fusion else ()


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
