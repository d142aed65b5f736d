"""`nnrun bench`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click

import tflite_ext
from nnrun.flags import READ, WRITTEN, ExecutionFlags, argument, count, flag
from nnrun.job import Result, command
from nnrun.text import Document, counted, field, figure, node_place, table
from nnrun.verdict import note_missing_kernels, show_runtime

FIGURES = {
    "median_ms": ("median, ms", 1),
    "p90_ms": ("p90, ms", 1),
    "startup_ms": ("start-up, ms", 1),
    "peak_memory_bytes": ("peak memory, MiB", 2**20),
}
TIME = ("µs>", "share>")


class BenchFlags(ExecutionFlags):
    model: Path = argument(type=READ)
    others: tuple[Path, ...] = argument(type=READ, nargs=-1, metavar="[MODEL]...")
    warmup: int | None = count("Default: 10.", 0)
    runs: int | None = count("Default: 100.")
    top: int = count("Show the N slowest nodes, and as many totals.", default=30, show_default=True)
    by: str = flag(
        "Add up the time by op or by module.", type=click.Choice(["op", "module"]), default="op"
    )
    html: Path | None = flag("Write the figures as one page.", type=WRITTEN, metavar="FILE")


def _show(figures: Document, flags: BenchFlags) -> None:
    show_runtime(figures, flags)
    runs = f"{figures['runs']} after {figures['warmup']} to warm up"
    field("runs", f"{runs}, on {counted(flags.num_threads or 1, 'thread')}")
    if "models" in figures:
        _show_variants(figures["models"])
    else:
        _show_beside_stock(figures)
        if figures["profile"]:
            _show_profile(figures, flags)
        if not figures["instruction_set"]:
            field("profile", "only our nodes can be timed without the native kernels")
    if flags.html:
        field("page", flags.html)


def _figure(figures: Document | None, key: str) -> str:
    return f"{figures[key] / FIGURES[key][1]:.4g}" if figures else "-"


def _spread(figures: Document) -> str:
    return "{:.2f} to {:.2f}".format(*figures["speedup_range"])


def _show_beside_stock(figures: Document) -> None:
    ours, stock = figures["ours"], figures["stock"]
    if not stock or figures["stock_runs_twin"]:
        field("stock", "runs the model's builtin twin" if stock else figures["stock_failure"])
    rows = ([label, _figure(ours, key), _figure(stock, key)] for key, (label, _) in FIGURES.items())
    table(["", "ours>", "stock>"], rows)
    if not stock:
        return
    if not figures["nodes"] and figures["within_noise"]:
        field("speed-up", "none, since none of the nodes is ours")
    elif figures["within_noise"]:
        field("speed-up", f"none that can be told from noise ({_spread(figures)})")
    else:
        field("speed-up", f"{figures['speedup']:.2f}x ({_spread(figures)})")
        if figures["break_even_runs"] is not None:
            field("start-up", f"pays for itself after {counted(figures['break_even_runs'], 'run')}")


def _show_variants(models: list[Document]) -> None:
    def speed(model: Document) -> str:
        if model["speedup"] is None:
            return ""
        value = "noise" if model["within_noise"] else f"{model['speedup']:.2f}x"
        return f"{value} ({_spread(model)})"

    def agreement(output: Document) -> list[str]:
        forms = {"cosine": ".5f", "sqnr_db": ".1f", "max_error": ".3g"}
        cells = [figure(output[key], form) for key, form in forms.items()]
        return [*cells, output["problem"] or "identical" * output["identical"]]

    paths = [Path(model["model"]) for model in models]
    has_own_names = len({path.stem for path in paths}) == len(set(paths))
    names = [path.stem if has_own_names else str(path) for path in paths]
    keys = ("median_ms", "startup_ms", "peak_memory_bytes")
    table(
        ["model", "file, MiB>", "run, ms>", "start, ms>", "peak, MiB>", "speed-up>"],
        (
            [name, f"{m['size_bytes'] / 2**20:.3g}", *(_figure(m, key) for key in keys), speed(m)]
            for name, m in zip(names, models, strict=True)
        ),
    )
    rows = [
        [name, output["name"], *agreement(output)]
        for name, model in zip(names, models, strict=True)
        for output in model["outputs"] or ()
    ]
    if rows:
        table(["against first", "output", "cosine>", "SQNR, dB>", "max error>", ""], rows)


def _show_profile(figures: Document, flags: BenchFlags) -> None:
    steps = figures["profile"]
    all_us = sum(step["median_us"] for step in steps)
    run_us = max(1e3 * figures["ours"]["median_ms"], all_us)

    def time(row: Document) -> list[str]:
        mark = "~" * row.get("estimated", False)
        return [f"{mark}{row['median_us']:,.1f}", f"{row['median_us'] / run_us:.1%}"]

    nodes = [row for step in steps for row in step["inside"] or [step]]
    slowest = {id(row) for row in sorted(nodes, key=lambda row: -row["median_us"])[: flags.top]}
    has_modules = any(row["module"] for row in nodes)

    def step_rows() -> Iterator[list[str]]:
        for step in steps:
            inside = [row for row in step["inside"] if id(row) in slowest]
            for row in [step, *inside] if inside or id(step) in slowest else ():
                op, where = (_ops(row), row["backend"]) if row is step else (f"  {row['op']}", "")
                yield [_places(row), op, *[row["module"]] * has_modules, where, *time(row)]

    table(["node>", "op", *["module"] * has_modules, "on", *TIME], step_rows())
    if len(nodes) > flags.top:
        field("shown", f"the {flags.top} slowest of {len(nodes):,}; --top N shows more")
    if flags.by == "module":
        headings = ["module"]
        totals = [([total["module"] or "(none)"], total) for total in figures["module_totals"]]
    else:
        headings, totals = ["op", "on"], []
        for total in figures["op_totals"]:
            totals.append(([total["op"], total["backend"]], total))
            totals += [([f"  {inner['op']}", ""], inner) for inner in total["inside"]]
    whole = {"count": sum(len(step["nodes"]) for step in steps), "median_us": all_us}
    totals[flags.top :] = [(["all", ""][: len(headings)], whole)]
    table([*headings, "nodes>", *TIME], ([*names, t["count"], *time(t)] for names, t in totals))
    if any(row.get("estimated") for row in nodes):
        field("~", "an estimate: the part's time, shared out by each node's time alone")


def _places(step: Document) -> str:
    first, last = min(step["nodes"]), max(step["nodes"])
    return node_place(step | {"index": first}) + (f"-{last}" if last > first else "")


def _ops(step: Document) -> str:
    if step["inside"]:
        return f"{step['op']}: {counted(len(step['nodes']), 'node')}"
    if step["members"] == [step["op"]]:
        return f"{step['op']} x{step['calls']}" if step["calls"] > 1 else str(step["op"])
    counts: Counter[str] = Counter(step["members"])
    members = (f"{count} {op}" for op, count in counts.most_common())
    return f"{step['op']}: {', '.join(members)}"


@command(BenchFlags, _show)
def bench(flags: BenchFlags) -> Result:
    """Time a model beside stock, and show where its time goes.

    Several models are set side by side, and their outputs against those of the first.

    \b
    Examples:
      nnrun bench model.tflite --threads 2 --by module
      nnrun bench float.tflite int8.tflite --input x.npy
    """
    keywords = flags.keywords(tflite_ext.bench)
    if flags.others:
        keywords["model"] = [flags.model, *flags.others]
    figures = tflite_ext.bench(**keywords)
    if not flags.others:
        note_missing_kernels(figures, flags)
    return Result(figures)
