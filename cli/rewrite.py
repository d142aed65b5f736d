"""`nnrun rewrite`."""

from __future__ import annotations

from pathlib import Path

import click

import tflite_ext
from nnrun.flags import WRITTEN_MODEL, RunFlags, ToleranceFlags, flag
from nnrun.job import Result, command
from nnrun.status import Status
from nnrun.text import Document, field, node_label, tally, with_flags


class RewriteFlags(ToleranceFlags, RunFlags):
    to: str = flag(
        "builtin: a model for any stock runtime. custom: the reverse.",
        type=click.Choice(["builtin", "custom"]),
        required=True,
    )
    output: Path = flag("The result.", type=WRITTEN_MODEL, metavar="OUT", required=True)
    partial: bool = flag("Write it even if some nodes cannot be rewritten.", is_flag=True)


def _show(document: Document, _: RewriteFlags) -> None:
    field("rewritten", tally(document["rewritten"]) or "nothing")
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
    result = tflite_ext.rewrite(**flags.keywords(tflite_ext.rewrite))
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
