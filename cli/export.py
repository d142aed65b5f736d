"""`nnrun export`."""

from __future__ import annotations

from pathlib import Path

import tflite_ext
from nnrun.flags import FOLDER, RunFlags, flag, shared
from nnrun.job import Result, command
from nnrun.status import Status
from nnrun.text import Document, field, node_label, tally, with_flags


class ExportFlags(RunFlags):
    output: Path = flag("The folder for the C project.", type=FOLDER, metavar="DIR", required=True)
    target: str | None = flag(
        "The machine to build for: x86_64-linux, aarch64-linux, x86_64-windows or aarch64-macos. "
        "Default: this one, or the one that CC builds for.",
        metavar="TARGET",
    )
    builtins: str = shared("builtins", help="Which builtin nodes the library runs.")


def _show(document: Document, _: ExportFlags) -> None:
    field("in C", tally(document["nodes"]) or "no node")
    for node in document["rewritten"]:
        field("as twin", f"{node_label(node)} has no C kernel: {node['reason']}")
    field(document["comparison"]["status"], document["comparison"]["reason"])
    for key in ("library", "model"):
        if document[key]:
            field(key, document[key])


@command(ExportFlags, _show)
def export(flags: ExportFlags) -> Result:
    """Write a model's ops as a C library, for a runtime with no Python.

    Where there is a compiler, the library is built, and checked in a stock interpreter.

    \b
    Example:
      nnrun export model.tflite -o plugin --target aarch64-linux
    """
    result = tflite_ext.export(folder=flags.output, **flags.keywords(tflite_ext.export))
    document = {
        "library": result.library and str(result.library),
        "model": result.model and str(result.model),
        "target": result.target,
        "checked_on": result.checked_on,
        "nodes": [vars(node) for node in result.nodes],
        "rewritten": [vars(node) for node in result.rewritten],
        "comparison": {"status": result.status, "reason": with_flags(result.reason)},
    }
    return Result(document, Status.DIFFERENT if result.status == "mismatch" else Status.RAN)
