"""Printing for people, at 80 columns. Everything passes through `printable`."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence

import click

from tflite_ext.errors import printable

WIDTH = 80
LABEL_WIDTH = 10
COLOURS = {"match": "green", "mismatch": "red", "skipped": "yellow"}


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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)
