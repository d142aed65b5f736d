"""Printing for people, at 80 columns. Everything passes through `printable`."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import click

from nnrun.flags import VerdictFlags, spelling

Document: TypeAlias = dict[str, Any]
"""What `--json` prints, or an object inside it."""

WIDTH = 80
LABEL_WIDTH = 10
COLOURS = {"match": "green", "mismatch": "red", "skipped": "yellow"}
KEYWORD = re.compile(r"`(?P<name>\w+)(?:=(?P<value>[^`]*))?`")
_NAMED = {*VerdictFlags.declared(), "against", "samples"} - {"model"}
FLAGS = {name: spelling(name) for name in _NAMED} | {"run_only": "--no-compare"}


def with_flags(message: str) -> str:
    """The library writes a keyword in backticks, as `resize=True`. Here that is a flag."""

    def as_flag(found: re.Match[str]) -> str:
        if found["name"] not in FLAGS:
            return found[0]
        value = (found["value"] or "True").strip("'\"")
        return FLAGS[found["name"]] + ("" if value == "True" else f" {value}")

    return KEYWORD.sub(as_flag, message)


def printable(text: str) -> str:
    """Spell out control characters, so that text from a model cannot steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def node_place(node: Document) -> str:
    """For a table: the node's index, after its subgraph's if that is not the main one."""
    return f"{node['subgraph']}:{node['index']}" if node["subgraph"] else str(node["index"])


def node_label(node: Document) -> str:
    within = f" of subgraph {node['subgraph']}" if node["subgraph"] else ""
    return f"{node['op']} (node {node['index']}{within})"


def field(label: str, *lines: object, width: int = WIDTH) -> None:
    """A label, with lines that are wrapped beside it."""
    indent = " " * LABEL_WIDTH
    wrapped = [
        part
        for line in lines
        if line
        for part in textwrap.wrap(
            printable(str(line)),
            width,
            initial_indent=indent,
            subsequent_indent=indent + "  ",
            break_on_hyphens=False,
            break_long_words=False,
        )
    ]
    head = click.style(label.ljust(LABEL_WIDTH), bold=True, fg=COLOURS.get(label))
    click.echo(head + "\n".join(wrapped)[LABEL_WIDTH:])


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A heading that ends in > stands over a column of numbers."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        is_number = heading.endswith(">")
        justify = "right" if is_number else "left"
        grid.add_column(heading.rstrip(">"), justify=justify, overflow="fold", no_wrap=is_number)  # type: ignore[arg-type]
    for row in rows:
        grid.add_row(*(Text(printable("" if cell is None else str(cell))) for cell in row))
    console = Console(highlight=False)
    with console.capture() as capture:
        console.print(grid)
    click.echo("\n".join(["", *(line.rstrip() for line in capture.get().splitlines()), ""]))


def figure(value: float | str | None, form: str = ".3g") -> str:
    """In JSON, NaN, infinity and complex numbers are text already."""
    if value is None:
        return "-"
    return value if isinstance(value, str) else format(value, form)


def tally(nodes: Iterable[Document]) -> str:
    """How many there are of each op."""
    counts = Counter(node["op"] for node in nodes)
    return ", ".join(f"{count} {op}" for op, count in counts.items())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)
