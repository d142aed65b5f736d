"""`nnrun bench`."""

from __future__ import annotations

import click

from nnrun.flags import ExecutionFlags, flag
from nnrun.job import Result, command
from nnrun.text import Document, counted, field, node_place, table
from nnrun.verdict import note_missing_kernels, show_runtime
from tflite_ext import bench as bench_model

FIGURES = {
    "median_ms": ("median, ms", 1),
    "p90_ms": ("p90, ms", 1),
    "startup_ms": ("start-up, ms", 1),
    "peak_memory_bytes": ("peak memory, MiB", 2**20),
}


class BenchFlags(ExecutionFlags):
    warmup: int | None = flag(
        "--warmup", keyword="warmup", type=click.IntRange(min=0), metavar="N", help="Default: 10."
    )
    runs: int | None = flag(
        "--runs", keyword="runs", type=click.IntRange(min=1), metavar="N", help="Default: 100."
    )


def _show(figures: Document, flags: BenchFlags) -> None:
    ours, stock = figures["ours"], figures["stock"]
    show_runtime(figures, flags)
    runs = f"{figures['runs']} after {figures['warmup']} to warm up"
    field("runs", f"{runs}, on {counted(flags.threads or 1, 'thread')}")
    if not stock or figures["stock_runs_twin"]:
        field("stock", "runs the model's builtin twin" if stock else figures["stock_failure"])

    def row(key: str, label: str, unit: int) -> list[str]:
        if not stock:
            return [label, f"{ours[key] / unit:.4g}", "-", "-"]
        ratio = f"{stock[key] / ours[key]:.2f}x" if ours[key] else "-"
        return [label, f"{ours[key] / unit:.4g}", f"{stock[key] / unit:.4g}", ratio]

    table(["", "ours>", "stock>", "stock / ours>"], (row(k, *v) for k, v in FIGURES.items()))
    if not figures["nodes"]:
        field("our nodes", "none; --builtins all takes every node that we implement")
        return
    table(
        ["node>", "op", "on", "mean, ms>", "of a run>"],
        (
            [
                node_place(n),
                n["op"],
                n["backend"],
                f"{n['mean_ms']:.4f}",
                f"{n['mean_ms'] / ours['median_ms']:.1%}",
            ]
            for n in figures["nodes"]
        ),
    )


@command(BenchFlags, _show)
def bench(flags: BenchFlags) -> Result:
    """Time a model on our ops, beside stock.

    \b
    Example:
      nnrun bench model.tflite --threads 2 --runs 500
    """
    figures = bench_model(**flags.keywords())
    note_missing_kernels(figures, flags)
    return Result(figures)
