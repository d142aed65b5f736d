from __future__ import annotations

from typing import Any

import click

import tflite_ext
from nnrun import flags as shared
from nnrun.job import Flags, Result, job
from nnrun.request import entry_of, inputs_of, setup_of
from nnrun.text import field, table

FIGURES = {
    "median_ms": ("median, ms", 1),
    "p90_ms": ("p90, ms", 1),
    "startup_ms": ("start-up, ms", 1),
    "peak_memory_bytes": ("peak memory, MiB", 2**20),
}


@click.command()
@click.option("--warmup", type=click.IntRange(min=0), default=10, metavar="N", help="Default: 10.")
@click.option("--runs", type=click.IntRange(min=1), default=100, metavar="N", help="Default: 100.")
@shared.inputs
@shared.model
@shared.execution
@shared.timeout
@shared.json
@job
def bench(flags: Flags) -> Result:
    """Time a model on our ops, beside stock.

    \b
    Example:
      nnrun bench model.tflite --threads 2 --runs 500
    """
    entry = entry_of(flags)
    settings = setup_of(flags, "auto").settings
    figures = tflite_ext.bench(
        entry.model,
        inputs_of(flags, entry),
        warmup=flags.warmup,
        runs=flags.runs,
        num_threads=flags.threads,
        runtime=flags.runtime,
        kernels=flags.kernels,
        signature=flags.signature,
        **vars(settings),
    )
    return Result(figures, lambda: _show(figures, flags))


def _show(figures: dict[str, Any], flags: Flags) -> None:
    ours, stock = figures["ours"], figures["stock"]
    field("runtime", f"{figures['runtime']} {figures['runtime_version']}, {flags.kernels} kernels")
    field(
        "runs", f"{flags.runs} after {flags.warmup} to warm up, on {flags.threads or 1} thread(s)"
    )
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
                n["index"],
                n["op"],
                n["backend"],
                f"{n['mean_ms']:.4f}",
                f"{n['mean_ms'] / ours['median_ms']:.1%}",
            ]
            for n in figures["nodes"]
        ),
    )
