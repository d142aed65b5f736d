"""The page of a benchmark: where a model's time goes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from tflite_ext.comparing.pages.markup import (
    Share,
    arrays_table,
    facts,
    figure,
    page,
    remark,
    section,
    table,
)
from tflite_ext.core.tensor import Array

FIGURES = {"median_ms": "median, ms", "p90_ms": "p90, ms", "startup_ms": "start-up, ms"}
TIME = ("median, µs>", "of a run>")


def profile_page(
    result: Mapping[str, Any], inputs: Mapping[str, Array], settings: Mapping[str, str]
) -> str:
    """`result` is what `bench` returns."""
    ours, stock = result["ours"], result["stock"] or {}

    def time(row: Mapping[str, Any]) -> tuple[str, Share]:
        return f"{row['median_us']:,.1f}", Share(row["median_us"] / (1e3 * ours["median_ms"]))

    def members(row: Mapping[str, Any]) -> str | None:
        counts = (f"{count} {op}" for op, count in Counter(row["members"]).most_common())
        return None if row["members"] == [row["op"]] else ", ".join(counts)

    whole = (
        ("", [label, figure(ours[key], ".4g"), figure(stock.get(key), ".4g")])
        for key, label in FIGURES.items()
    )
    totals = (("", [t["op"], t["backend"], t["count"], *time(t)]) for t in result["op_totals"])
    steps = (
        ("", [_places(s), s["op"], members(s), s["name"], s["backend"], s["calls"], *time(s)])
        for s in result["profile"]
    )
    runtime = f"{result['runtime']} {result['runtime_version']}"
    return page(
        settings["model"],
        "profile",
        table(("", "ours>", "stock>"), whole),
        remark(result["stock_failure"]) if result["stock_failure"] else "",
        section("Time by op", table(("op", "on", "nodes>", *TIME), totals)),
        section("Steps", table(("node>", "op", "members", "name", "on", "calls>", *TIME), steps)),
        section("Inputs", arrays_table(inputs)),
        section("Settings", facts({"runtime": runtime, **settings})),
    )


def _places(step: Mapping[str, Any]) -> str:
    first, last = min(step["nodes"]), max(step["nodes"])
    within = f"{step['subgraph']}:" if step["subgraph"] else ""
    return f"{within}{first}-{last}" if last > first else f"{within}{first}"
