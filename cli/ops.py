"""`nnrun ops`."""

from __future__ import annotations

from collections import defaultdict

import click

import tflite_ext
from nnrun.flags import CommonFlags, argument
from nnrun.job import Result, command
from nnrun.text import Document, field
from tflite_ext import UsageError

DESCRIBED_IN_FULL = ("elementwise", "pool", "mediapipe", "added")
"""The other families are too large for that, so they are listed by name."""


class OpsFlags(CommonFlags):
    names: tuple[str, ...] = argument(nargs=-1, metavar="[OP_OR_FAMILY]...")


def _show(facts: Document, flags: OpsFlags) -> None:
    if flags.names:
        _describe(facts["ops"])
        return
    families = defaultdict(list)
    for op in facts["ops"]:
        families[op["family"]].append(op)
    _describe([op for family in DESCRIBED_IN_FULL for op in families.pop(family, ())])
    for family, members in families.items():
        field(family, ", ".join(sorted(op["name"] for op in members)))
        click.echo()
    click.echo("`nnrun ops NAME` describes an op, or each op of a family.\n")
    _show_hardware(facts)


def _describe(ops: list[Document]) -> None:
    first_with: dict[str, str] = {}
    for op in ops:
        click.secho(ascii(op["name"])[1:-1], bold=True)
        options = [f"{key}: {text}" for key, text in op["options"].items()]
        first = first_with.setdefault(str(options), op["name"])
        rows = {
            "": [op["summary"]],
            "family": [op["family"]],
            "aliases": [", ".join(op["aliases"])],
            "builtin": [op["builtin"]],
            "versions": [", ".join(map(str, op["versions"] or ()))],
            "types": [op["types"]],
            "options": options if first == op["name"] or len(options) < 2 else [f"as for {first}"],
            "backends": [", ".join(op["backends"])],
        }
        for label, lines in rows.items():
            if any(lines):
                field(f" {label}", *lines)
        click.echo()


def _show_hardware(facts: Document) -> None:
    field("cpu", facts["instruction_set"] or "the native kernels are not built for this machine")
    for backend, key in (("opencl", "devices"), ("wgpu", "wgpu_devices")):
        devices = [f"{d['index']}: {d['name']} ({d['kind']}, {d['platform']})" for d in facts[key]]
        field(backend, *devices or [facts[f"{backend}_problem"]])


def _named(ops: list[Document], name: str) -> list[Document]:
    wanted = name.removeprefix("Flex").lower()
    found = [
        op
        for op in ops
        if wanted in map(str.lower, (op["name"], op["family"], op["builtin"] or "", *op["aliases"]))
    ]
    if not wanted or not found:
        raise UsageError(f"no op or family is called {name!r}; `nnrun ops` lists them")
    return found


@command(OpsFlags, _show)
def ops(flags: OpsFlags) -> Result:
    """List the ops by family, or describe some.

    \b
    Examples:
      nnrun ops --ops my_ops.py
      nnrun ops Einsum audio
    """
    facts = tflite_ext.catalog(**flags.keywords(tflite_ext.catalog))
    if flags.names:
        facts["ops"] = [op for name in flags.names for op in _named(facts["ops"], name)]
    return Result(facts)
