"""Our nodes that remedy a fault of stock's, for which stock's own node is no reference."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from tflite_ext.bridge.placement.record import NodeRecord
from tflite_ext.bridge.placement.rules import TOO_LATE
from tflite_ext.hosts import Fault
from tflite_ext.hosts.non_finite import NON_FINITE
from tflite_ext.hosts.table import TABLE
from tflite_ext.model.model import Model, NodeKey
from tflite_ext.rewriting.twin import Twin, twin_of

FAULTS = {fault.name: fault for fault in (*TABLE, *NON_FINITE) if fault.remedy != "refuse"}


def remedied_fault(record: NodeRecord) -> Fault | None:
    """The row of the table that this node remedies. A user's op remedies none."""
    return None if record.source.overrides_stock else FAULTS.get(record.placement.fault or "")


def needs_a_twin(record: NodeRecord) -> bool:
    """Whether every kernel set may be wrong in this builtin, so that others must stand for it."""
    fault = remedied_fault(record)
    is_known = fault in TABLE and record.reason != TOO_LATE
    return bool(fault and is_known and fault.remedy.startswith("our kernel"))


def right_twin(model: Model, records: Sequence[NodeRecord], remedied: Collection[NodeKey]) -> Twin:
    """A twin that lowers the `remedied` builtins too. One that cannot be lowered stays."""
    twin = twin_of(model, records, builtins=remedied)
    twin.missing = {key: why for key, why in twin.missing.items() if key not in remedied}
    return twin
