"""`nnrun ops`."""

from __future__ import annotations

import click

from nnrun.flags import CommonFlags
from nnrun.job import Result, command
from nnrun.text import Document, field
from tflite_ext import catalog


def _show(facts: Document, _: CommonFlags) -> None:
    first_with: dict[str, str] = {}
    for op in facts["ops"]:
        click.secho(ascii(op["name"])[1:-1], bold=True)
        options = [f"{key}: {text}" for key, text in op["options"].items()]
        twin = first_with.setdefault(str(options), op["name"])
        rows = {
            "": [op["summary"]],
            "aliases": [", ".join(op["aliases"])],
            "builtin": [op["builtin"]],
            "versions": [", ".join(map(str, op["versions"] or ()))],
            "types": [op["types"]],
            "options": options if twin == op["name"] or len(options) < 2 else [f"as for {twin}"],
            "backends": [", ".join(op["backends"])],
        }
        for label, lines in rows.items():
            if any(lines):
                field(f" {label}", *lines)
        click.echo()
    field("cpu", facts["instruction_set"] or "the native kernels are not built for this machine")
    devices = [
        f"{d['index']}: {d['name']} ({d['kind']}, {d['platform']})" for d in facts["devices"]
    ]
    field("opencl", *devices or [facts["opencl_problem"] or "no device"])


@command(CommonFlags, _show)
def ops(flags: CommonFlags) -> Result:
    """List the ops with their types, options and backends.

    \b
    Example:
      nnrun ops --ops my_ops.py
    """
    return Result(catalog(**flags.keywords()))
