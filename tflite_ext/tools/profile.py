"""Where the time of a run goes, as the rows that `bench` gives."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from tflite_ext.bridge.execution.stopwatches import Step
from tflite_ext.bridge.placement.record import NodeRecord, ran_nodes
from tflite_ext.model.model import Model

Row = dict[str, Any]


def profile_rows(
    model: Model, steps: Sequence[Step], ours: Sequence[NodeRecord], runs: int
) -> dict[str, list[Row]]:
    """`profile`, `op_totals` and `nodes`, from the last `runs` timings of each step."""
    records = {record.key: record for record in ours}
    profile, nodes = [], []
    absorbed = {(record.subgraph, index) for record in ours for index in record.absorbed}
    for step in steps:
        last = model.node((step.subgraph, step.nodes[-1]))
        if last.key in absorbed:
            continue
        times = step.nanoseconds[-runs:]
        record = None if step.is_xnnpack else records.get(last.key)
        indices = sorted((*step.nodes, *record.absorbed)) if record else list(step.nodes)
        members = [model.node((step.subgraph, index)) for index in indices]
        outputs = members[-1].operator.outputs
        profile.append(
            {
                "subgraph": step.subgraph,
                "nodes": indices,
                "op": "XNNPACK" if step.is_xnnpack else last.name,
                "members": [member.name for member in members],
                "name": last.graph.tensors[outputs[0]].name if outputs else "",
                "backend": record.backend if record else "stock",
                "calls": step.calls,
                "median_us": statistics.median(times) / 1e3,
            }
        )
        if record:
            milliseconds = [nanoseconds / 1e6 for nanoseconds in times]
            nodes.append(
                vars(*ran_nodes([record]))
                | {
                    "median_ms": statistics.median(milliseconds),
                    "mean_ms": statistics.fmean(milliseconds),
                }
            )
    return {"profile": profile, "op_totals": _op_totals(profile), "nodes": nodes}


def _op_totals(profile: Sequence[Row]) -> list[Row]:
    groups = defaultdict(list)
    for row in profile:
        groups[row["op"], row["backend"]].append(row)
    totals = [
        {
            "op": op,
            "backend": backend,
            "count": sum(len(row["nodes"]) for row in rows),
            "median_us": sum(row["median_us"] for row in rows),
        }
        for (op, backend), rows in groups.items()
    ]
    return sorted(totals, key=lambda total: -total["median_us"])
