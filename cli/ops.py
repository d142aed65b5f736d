from __future__ import annotations

from typing import Any

import click

from nnrun import flags as shared
from nnrun.job import Flags, Result, job
from nnrun.request import user_ops
from nnrun.text import field
from tflite_ext.backends.cpu import instruction_set
from tflite_ext.backends.opencl import list_devices
from tflite_ext.errors import Error
from tflite_ext.tools.catalog import catalog


@click.command()
@shared.ops
@shared.json
@job
def ops(flags: Flags) -> Result:
    """List the ops with their types, options and backends.

    \b
    Example:
      nnrun ops --ops my_ops.py
    """
    facts: dict[str, Any] = {
        "ops": catalog(user_ops(flags)),
        "instruction_set": instruction_set(),
        "devices": [],
        "opencl_problem": None,
    }
    try:
        keys = ("index", "name", "platform", "kind")
        facts["devices"] = [{key: getattr(d, key) for key in keys} for d in list_devices()]
    except Error as error:
        facts["opencl_problem"] = str(error)
    return Result(facts, lambda: _show(facts))


def _show(facts: dict[str, Any]) -> None:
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
    field("cpu", facts["instruction_set"] or "not built: there was no C compiler at install")
    devices = [
        f"{d['index']}: {d['name']} ({d['kind']}, {d['platform']})" for d in facts["devices"]
    ]
    field("opencl", *devices or [facts["opencl_problem"] or "no device"])
