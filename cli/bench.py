"""`nnrun bench`."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

import tflite_ext
from nnrun.flags import WRITTEN, ExecutionFlags, count, flag
from nnrun.job import Result, command
from nnrun.text import Document, counted, field, node_place, table
from nnrun.verdict import note_missing_kernels, show_runtime

FIGURES = {
    "median_ms": ("median, ms", 1),
    "p90_ms": ("p90, ms", 1),
    "startup_ms": ("start-up, ms", 1),
    "peak_memory_bytes": ("peak memory, MiB", 2**20),
}
NOISE = 1.03
"""A speed-up below this is not told from chance."""


class BenchFlags(ExecutionFlags):
    warmup: int | None = count("Default: 10.", 0)
    runs: int | None = count("Default: 100.")
    html: Path | None = flag("Write the profile as one page.", type=WRITTEN, metavar="FILE")


def _show(figures: Document, flags: BenchFlags) -> None:
    ours, stock = figures["ours"], figures["stock"]
    show_runtime(figures, flags)
    runs = f"{figures['runs']} after {figures['warmup']} to warm up"
    field("runs", f"{runs}, on {counted(flags.num_threads or 1, 'thread')}")
    if not stock or figures["stock_runs_twin"]:
        field("stock", "runs the model's builtin twin" if stock else figures["stock_failure"])

    def row(key: str, label: str, unit: int) -> list[str]:
        if not stock:
            return [label, f"{ours[key] / unit:.4g}", "-", "-"]
        ratio = f"{stock[key] / ours[key]:.2f}x" if ours[key] else "-"
        return [label, f"{ours[key] / unit:.4g}", f"{stock[key] / unit:.4g}", ratio]

    table(["", "ours>", "stock>", "stock / ours>"], (row(k, *v) for k, v in FIGURES.items()))
    if stock and figures["speedup"] < NOISE:
        field("start-up", "does not pay for itself, since a run is no faster than stock's")
    elif stock:
        field("start-up", f"pays for itself after {counted(figures['break_even_runs'], 'run')}")
    if figures["profile"]:
        _show_profile(figures)
    if not figures["instruction_set"]:
        field("profile", "only our nodes can be timed without the native kernels")
    if flags.html:
        field("page", flags.html)


def _show_profile(figures: Document) -> None:
    steps, run_us = figures["profile"], 1e3 * figures["ours"]["median_ms"]

    def time(microseconds: float) -> list[str]:
        return [f"{microseconds:,.1f}", f"{microseconds / run_us:.1%}"]

    table(
        ["node>", "op", "on", "median, µs>", "of a run>"],
        ([_places(step), _ops(step), step["backend"], *time(step["median_us"])] for step in steps),
    )
    totals = figures["op_totals"]
    rows = [[t["op"], t["backend"], t["count"], *time(t["median_us"])] for t in totals]
    whole = ["all", "", sum(t["count"] for t in totals), *time(sum(t["median_us"] for t in totals))]
    table(["op", "on", "nodes>", "median, µs>", "of a run>"], [*rows, whole])


def _places(step: Document) -> str:
    first, last = min(step["nodes"]), max(step["nodes"])
    return node_place(step | {"index": first}) + (f"-{last}" if last > first else "")


def _ops(step: Document) -> str:
    if step["members"] == [step["op"]]:
        return f"{step['op']} x{step['calls']}" if step["calls"] > 1 else str(step["op"])
    counts: Counter[str] = Counter(step["members"])
    members = (f"{n} {op}" for op, n in counts.most_common())
    return f"{step['op']}: {', '.join(members)}"


@command(BenchFlags, _show)
def bench(flags: BenchFlags) -> Result:
    """Time a model beside stock, and show where its time goes.

    \b
    Example:
      nnrun bench model.tflite --threads 2 --runs 500
    """
    figures = tflite_ext.bench(**flags.keywords(tflite_ext.bench))
    note_missing_kernels(figures, flags)
    return Result(figures)
