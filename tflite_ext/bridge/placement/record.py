"""What tools may know about one of our nodes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from tflite_ext.bridge.execution.driver import Driver
from tflite_ext.bridge.placement.rules import Placement
from tflite_ext.rewriting.our_node import OurNode


@dataclass(frozen=True, eq=False, kw_only=True)
class NodeRecord(OurNode):
    """One of our nodes: its placement, and its state when the record was asked for."""

    placement: Placement
    inputs: tuple[int, ...]
    """Tensor indices, with -1 for an input that is left out."""
    outputs: tuple[int, ...]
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
            absorbed=placement.fusion.absorbed if placement.fusion else (),
            has_late_shapes=live.index > last_known,
            options_struct=live.options_struct,
        )

    @property
    def reason(self) -> str:
        return self.placement.reason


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
