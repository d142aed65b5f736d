"""Choosing the command. Each is the function of that name in the module of that name."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path

import click

from nnrun.status import Status
from nnrun.streams import open_streams

COMMANDS = ("run", "compare", "inspect", "bench", "quantize", "rewrite", "export", "ops")


class _Commands(click.Group):
    """Loads only the command that is asked for, and takes anything else for `run`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(f"nnrun.{name}"), name)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in (*COMMANDS, "-h", "--help", "--version"):
            if args[0].isalpha() and not Path(args[0]).exists():
                ctx.fail(f"{args[0]!r} is neither a model nor one of: {', '.join(COMMANDS)}")
            args = ["run", *args]
        return super().parse_args(ctx, args)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tflite-ext", prog_name="nnrun")
def _nnrun() -> None:
    """Run TFLite models with custom ops, and check them against the stock interpreter.

    \b
    Example (short for `nnrun run`):
      nnrun model.tflite --input x.npy

    Exit status: 0 ran, 1 outputs differ, 2 refused, 3 failed while running, 4 unchecked under
    --strict.
    """


def execute(arguments: list[str] | None) -> int:
    """The exit status of a command line."""
    finish = open_streams()
    try:
        status: int = _nnrun.main(arguments, "nnrun", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        status = Status.REFUSED
    if cause := finish():
        print(f"error: cannot write the report: {cause}", file=sys.stderr)
        return Status.FAILED
    return status
