"""The page of a benchmark: where a model's time goes, or several models side by side."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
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
ERRORS = {"sqnr_db": "SQNR, dB>", "max_error": "max error>"}
TIME = ("median, µs>", "of a run>")
Row = dict[str, Any]


def profile_page(result: Row, inputs: Mapping[str, Array], settings: Mapping[str, str]) -> str:
    """`result` is what `bench` returns."""
    runtime = f"{result['runtime']} {result['runtime_version']}"
    return page(
        settings["model"],
        "profile",
        *(_variants(result["models"]) if "models" in result else _beside_stock(result)),
        section("Inputs", arrays_table(inputs)),
        section("Settings", facts({"runtime": runtime, **settings})),
    )


def _speedup(row: Row) -> str | None:
    if row["speedup"] is None:
        return None
    value = "none beyond noise" if row["within_noise"] else f"{row['speedup']:.2f}"
    return "{} ({:.2f} to {:.2f})".format(value, *row["speedup_range"])


def _variants(models: Sequence[Row]) -> Iterator[str]:
    def own(model: Row) -> list[object]:
        mebibytes = (figure(model[key] / 2**20) for key in ("size_bytes", "peak_memory_bytes"))
        times = (figure(model[key], ".4g") for key in FIGURES)
        return [model["model"], *mebibytes, *times, _speedup(model)]

    def agreement(output: Row) -> list[object]:
        figures = figure(output["cosine"], ".5f"), *map(figure, map(output.get, ERRORS))
        return [output["name"], *figures, output["problem"] or "identical" * output["identical"]]

    headings = "model", "file, MiB>", "peak memory, MiB>", *(f"{h}>" for h in FIGURES.values())
    yield table((*headings, "speed-up>"), (("", own(model)) for model in models))
    rows = (("", [m["model"], *agreement(y)]) for m in models for y in m["outputs"] or ())
    headings = "model", "name", "cosine>", *ERRORS.values(), "note"
    yield section("Against the first", table(headings, rows))


def _beside_stock(result: Row) -> Iterator[str]:
    ours, stock, steps = result["ours"], result["stock"] or {}, result["profile"]
    run_us = max(1e3 * ours["median_ms"], sum(step["median_us"] for step in steps))

    def time(row: Row) -> tuple[str, Share]:
        mark = "~" * row.get("estimated", False)
        return f"{mark}{row['median_us']:,.1f}", Share(row["median_us"] / run_us)

    def with_inside(rows: Sequence[Row]) -> Iterator[Row]:
        for row in rows:
            yield row
            yield from (inner | {"backend": "in XNNPACK"} for inner in row["inside"])

    def step(row: Row) -> list[object]:
        counts = Counter(() if row.get("inside") else row.get("members", ())).most_common()
        members = ", ".join(f"{count} {op}" for op, count in counts)
        named = None if members in ("", f"1 {row['op']}") else members, row["module"] or None
        return [_places(row), row["op"], *named, row["name"], row["backend"], row.get("calls")]

    whole = (
        ("", [label, figure(ours[key], ".4g"), figure(stock.get(key), ".4g")])
        for key, label in FIGURES.items()
    )
    yield table(("", "ours>", "stock>"), whole)
    yield facts({"speed-up": _speedup(result), "stock": result["stock_failure"]})
    if any(total["estimated"] for total in result["module_totals"]):
        yield remark("~ is an estimate: a share of the XNNPACK part, by each node's time alone.")
    totals = with_inside(result["op_totals"])
    rows = [("", [t["op"], t["backend"], t["count"], *time(t)]) for t in totals]
    yield section("Time by op", table(("op", "on", "nodes>", *TIME), rows))
    if any(total["module"] for total in result["module_totals"]):
        rows = [("", [t["module"], t["count"], *time(t)]) for t in result["module_totals"]]
        yield section("Time by module", table(("module", "nodes>", *TIME), rows))
    headings = "node>", "op", "members", "module", "name", "on", "calls>", *TIME
    yield section(
        "Steps", table(headings, (("", [*step(s), *time(s)]) for s in with_inside(steps)))
    )


def _places(step: Row) -> str:
    first, last = min(step["nodes"]), max(step["nodes"])
    within = f"{step['subgraph']}:" if step["subgraph"] else ""
    return f"{within}{first}-{last}" if last > first else f"{within}{first}"
