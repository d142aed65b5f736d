"""Where the time of a run goes, as the rows that `bench` gives."""

from __future__ import annotations

import functools
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tflite_ext.bridge.execution.stopwatches import Step
from tflite_ext.bridge.placement.record import NodeRecord, ran_nodes
from tflite_ext.model.model import Model, NodeKey, StoredNode
from tflite_ext.model.modules import node_modules

Row = dict[str, Any]
TIME_SLICE_US = 1000


def step_times(steps: Sequence[Step], warmup: int, run: float) -> list[tuple[Step, list[float]]]:
    """The microseconds of each step in each run, where a whole `run` takes that many seconds.

    Steps are timed by the wall clock, so on a busy machine they add up to more. The excess is time
    spent waiting for the processor, which moves the median only of a step that outlasts a slice.
    """
    times = [[nanoseconds / 1e3 for nanoseconds in step.nanoseconds[warmup:]] for step in steps]
    medians = list(map(statistics.median, times))
    in_long = sum(median for median in medians if median > TIME_SLICE_US)
    waited = sum(medians) - 1e6 * run
    kept = 1 - waited / in_long if 0 < waited < in_long else 1
    return [
        (step, [time * kept for time in own] if median > TIME_SLICE_US else own)
        for step, own, median in zip(steps, times, medians, strict=True)
    ]


def profile_rows(
    model: Model,
    steps: Sequence[tuple[Step, list[float]]],
    ours: Sequence[NodeRecord],
    alone: Mapping[NodeKey, float],
) -> dict[str, list[Row]]:
    """`profile`, its totals and `nodes`. A part is shared out by its nodes' times `alone`."""
    modules = functools.cache(functools.partial(node_modules, model))

    def described(node: StoredNode) -> Row:
        outputs = node.operator.outputs
        return {
            "subgraph": node.subgraph,
            "nodes": [node.index],
            "op": node.name,
            "name": node.graph.tensors[outputs[0]].name if outputs else "",
            "module": modules(node.subgraph)[node.index],
        }

    def shared_out(members: Sequence[StoredNode], microseconds: float) -> list[Row]:
        weights = [alone.get(node.key, 0) for node in members] if len(members) > 1 else [1]
        total, is_estimate = sum(weights), len(members) > 1
        return [
            described(node) | {"median_us": microseconds * weight / total, "estimated": is_estimate}
            for node, weight in zip(members, weights, strict=True)
            if total
        ]

    records = {record.key: record for record in ours}
    profile: list[Row] = []
    nodes = []
    absorbed = {(record.subgraph, index) for record in ours for index in record.absorbed}
    for step, times in steps:
        last = model.node((step.subgraph, step.nodes[-1]))
        if last.key in absorbed:
            continue
        record = None if step.is_xnnpack else records.get(last.key)
        indices = sorted((*step.nodes, *record.absorbed)) if record else list(step.nodes)
        members = [model.node((step.subgraph, index)) for index in indices]
        median = statistics.median(times)
        profile.append(
            described(members[-1])
            | {
                "nodes": indices,
                "op": "XNNPACK" if step.is_xnnpack else last.name,
                "module": "" if step.is_xnnpack else modules(step.subgraph)[last.index],
                "members": [member.name for member in members],
                "backend": record.backend if record else "stock",
                "calls": step.calls,
                "median_us": median,
                "inside": shared_out(members, median) if step.is_xnnpack else [],
            }
        )
        if record:
            own = {"median_ms": median / 1e3, "mean_ms": statistics.fmean(times) / 1e3}
            nodes.append(vars(*ran_nodes([record])) | own)
    op_totals = _totals(profile, "op", "backend")
    inner = _totals((row for step in profile for row in step["inside"]), "op")
    return {
        "profile": profile,
        "op_totals": [t | {"inside": inner if t["op"] == "XNNPACK" else []} for t in op_totals],
        "module_totals": _totals((row for s in profile for row in s["inside"] or [s]), "module"),
        "nodes": nodes,
    }


def _totals(rows: Iterable[Row], *keys: str) -> list[Row]:
    """One for each value of the keys, slowest first."""
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    totals = [
        {
            **{key: group[0][key] for key in keys},
            "count": sum(len(row["nodes"]) for row in group),
            "median_us": sum(row["median_us"] for row in group),
            "estimated": any(row.get("estimated") for row in group),
        }
        for group in groups.values()
    ]
    return sorted(totals, key=lambda total: -total["median_us"])
