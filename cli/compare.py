from __future__ import annotations

import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

import click

from nnrun import flags as shared
from nnrun.job import Flags, Result, job
from nnrun.request import check_destinations, entry_of, inputs_of, setup_of
from nnrun.text import field, table
from nnrun.verdict import deliver, show_run, show_verdict
from tflite_ext.comparing.difference import Difference, Tolerances
from tflite_ext.comparing.report import NodeCheck, Report, Repro
from tflite_ext.errors import InputError, UsageError, printable
from tflite_ext.files import write_atomically
from tflite_ext.io.input_files import parse_source, sample_files
from tflite_ext.io.inputs import note
from tflite_ext.model.entry import Entry
from tflite_ext.tools.compare import Sample, compare_samples, random_samples

AGAINST = {"stock": "stock", "numpy": "NumPy eval", None: "not compared"}


@click.command()
@shared.inputs
@click.option(
    "--samples", type=click.IntRange(min=1), metavar="N", help="Compare on N random inputs."
)
@click.option("--repro", type=shared.FILE, metavar="DIR", help="Write the failing node here.")
@click.option("--html", type=shared.FILE, metavar="FILE", help="Write the report as one page.")
@shared.answers
@shared.model
@shared.execution
@shared.timeout
@shared.json
@job
def compare(flags: Flags) -> Result:
    """Find the first node that diverges, and whose fault it is.

    --input can also be a folder, with one file for each sample.

    \b
    Examples:
      nnrun compare model.tflite --input x.npy --repro bug/
      nnrun compare model.tflite --samples 100 --html report.html
    """
    folders = [(name, path) for name, path in map(parse_source, flags.inputs) if path.is_dir()]
    if (flags.samples and flags.inputs) or (folders and len(flags.inputs) > 1):
        raise UsageError("give --samples, or one folder as --input, or the files of one sample")
    files = sample_files(folders[0][1]) if folders else []
    check_destinations(flags, flags.output, flags.html, also_read=files)
    if flags.repro and flags.repro.exists():
        check_destinations(flags, *Repro.paths(flags.repro), also_read=files)
    entry = entry_of(flags)
    setup = setup_of(flags, "all")
    tolerances = Tolerances.of(flags.atol, flags.rtol)
    samples = _with_progress(_samples(flags, entry, files), len(files) or flags.samples or 1)
    report = compare_samples(entry, setup, samples, tolerances, flags.expect, by_node=True)
    if flags.html:
        with write_atomically(flags.html) as file:
            file.write(report.to_html(entry.model.label).encode())
    command = _write_repro(report, flags) if flags.repro else None
    status = deliver(report, entry, flags)

    def show() -> None:
        show_run(report, flags)
        _show_nodes(report)
        if command:
            field("repro", command, width=sys.maxsize)  # in one piece, to be pasted
        if flags.html:
            field("page", flags.html)
        show_verdict(report)

    return Result(report.to_dict() | {"repro": command}, show, status)


def _samples(flags: Flags, entry: Entry, files: list[Path]) -> Iterable[Sample]:
    if flags.samples:
        note(f"the data is random (--seed {flags.seed} and up)")
        yield from random_samples(entry, flags.samples, flags.seed)
    elif not files:
        yield None, inputs_of(flags, entry)
    for path in files:
        try:
            yield path.name, inputs_of(flags, entry, [(parse_source(flags.inputs[0])[0], path)])
        except InputError as error:
            raise InputError(f"sample {printable(path.name)}: {error}") from None


def _with_progress(samples: Iterable[Sample], count: int) -> Iterable[Sample]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    # With no refresh thread, the comparison can fork safely.
    return track(
        samples,
        "comparing",
        count,
        auto_refresh=False,
        console=console,
        transient=True,
        disable=count == 1 or not console.is_terminal,
    )


def _write_repro(report: Report, flags: Flags) -> str | None:
    if report.repro is None:
        note("no node of ours differs on its own, so there is no repro to write")
        return None
    model, inputs = report.repro.save(flags.repro)
    command = ["nnrun", "compare", str(model), "--input", str(inputs)]
    for source in flags.ops:
        command += ["--ops", source]
    defaults = {
        "runtime": None,
        "backend": "cpu",
        "device": None,
        "kernels": "default",
        "threads": None,
    }
    for name, default in defaults.items():
        if (value := getattr(flags, name)) != default:
            command += [f"--{name}", str(value)]
    for name in ("atol", "rtol"):
        if None in getattr(flags, name):
            command += [f"--{name}", str(getattr(flags, name)[None])]
    return shlex.join(command)


def _show_nodes(report: Report) -> None:
    def error(found: Difference | None) -> str:
        if found is None or found.problem:
            return "shape" if found else "-"
        return f"{found.max_error:.2g}" + ("*" if found.specials else "")

    def row(check: NodeCheck) -> list[object]:
        own = check.isolated
        place = f"{check.subgraph}:{check.index}" if check.subgraph else check.index
        against = AGAINST[check.reference] if check.backend != "stock" else "-"
        wrong = f"{own.mismatches:,}" if own else "-"
        return [
            place,
            check.op,
            check.backend,
            error(check.accumulated),
            error(own),
            wrong,
            against,
        ]

    shown = [c for c in report.node_checks if c.backend != "stock" or c is report.first_divergence]
    if not shown:
        return
    table(["node>", "op", "on", "built up>", "own error>", "wrong>", "against"], map(row, shown))
    if any(found and found.specials for c in shown for found in (c.accumulated, c.isolated)):
        field("*", "holds NaN or infinity, which the error leaves out and `wrong` counts")
    for op, remark in dict.fromkeys((check.op, check.note) for check in shown if check.note):
        field("note", f"{op}: {remark}")
