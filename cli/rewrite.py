"""`nnrun rewrite`."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

import click

import tflite_ext
from nnrun.destinations import check_destinations
from nnrun.flags import FILE, RunFlags, ToleranceFlags, flag
from nnrun.job import Result, command
from nnrun.status import Status
from nnrun.text import Document, field, node_label, with_flags


class RewriteFlags(ToleranceFlags, RunFlags):
    to: str = flag(
        "--to",
        keyword="to",
        type=click.Choice(["builtin", "custom"]),
        required=True,
        help="builtin: a model for any stock runtime. custom: the reverse.",
    )
    output: Path = flag(
        "-o", "--output", type=FILE, metavar="OUT", required=True, help="The result."
    )
    partial: bool = flag(
        "--partial", is_flag=True, help="Write it even if some nodes cannot be rewritten."
    )


def _show(document: Document, _: RewriteFlags) -> None:
    counts = Counter(node["op"] for node in document["rewritten"])
    field("rewritten", ", ".join(f"{count} {op}" for op, count in counts.items()) or "nothing")
    for node in document["remaining"]:
        field("remains", f"{node_label(node)}: {node['reason']}")
    comparison = document["comparison"]
    field(comparison["status"], comparison["reason"])
    if document["output"]:
        field("saved", document["output"])
    elif comparison["status"] == "mismatch":
        field("not saved", "the result does not give the original's outputs")
    else:
        field("not saved", "some nodes cannot be rewritten; --partial leaves them as they are")


@command(RewriteFlags, _show)
def rewrite(flags: RewriteFlags) -> Result:
    """Write a model's custom nodes as builtins, or the reverse.

    Both models are run, and the result is written only if they agree.

    \b
    Example:
      nnrun rewrite model.tflite --to builtin -o portable.tflite
    """
    check_destinations(flags, flags.output)
    result = tflite_ext.rewrite(**flags.keywords())
    status = Status.RAN
    if result.status == "mismatch":
        status = Status.DIFFERENT
    elif result.remaining and not flags.partial:
        status = Status.REFUSED
    else:
        result.save(flags.output)
    document = {
        "output": str(flags.output) if status == Status.RAN else None,
        "rewritten": [vars(node) for node in result.rewritten],
        "remaining": [vars(node) for node in result.remaining],
        "comparison": {"status": result.status, "reason": with_flags(result.reason)},
    }
    return Result(document, status)
