"""The flags, as typed fields. A command's class inherits the groups that it takes.

A field has the name of the library's keyword, if there is one, and that name spells its flag.
"""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import click

from tflite_ext import KEYWORDS

# The types of the flags that name a file. `destinations` checks each by its type.
READ, WRITTEN, WRITTEN_MODEL, FOLDER = (
    click.Path(path_type=Path, readable=False) for _ in range(4)
)
NAME_OR_FILE, SOURCE = (click.Path(readable=False) for _ in range(2))
Bounds = dict[str | None, float]
Source = Path | dict[str, Path]
"""An input's file, alone or under the input's name."""

SPELLINGS = {"inputs": "-i --input", "num_threads": "--threads", "output": "-o --output"}


class Flag(NamedTuple):
    """What Click is told of a field. One with no help is an argument."""

    settings: dict[str, Any]

    def parameter(self, name: str) -> click.Parameter:
        if "help" not in self.settings:
            return click.Argument([name], **self.settings)
        spellings = SPELLINGS.get(name, spelling(name)).split()
        return click.Option([*spellings, name], **self.settings)


def flag(help: str, **settings: Any) -> Any:
    return Flag({"help": help, **settings})


def argument(**settings: Any) -> Any:
    return Flag(settings)


def shared(name: str, **settings: Any) -> Any:
    """The flag for a keyword that the library's entry points share, as the library declares it."""
    help, default, choices = KEYWORDS[name]
    if choices:
        settings = {"type": click.Choice(choices), "show_default": True, **settings}
    return Flag({"help": help, "default": default, **settings})


def count(help: str, least: int = 1, **settings: Any) -> Any:
    return flag(help, **{"type": click.IntRange(min=least), "metavar": "N", **settings})


def spelling(name: str) -> str:
    return SPELLINGS.get(name, f"--{name.replace('_', '-')}").split()[-1]


class Flags:
    """The base of every group of flags. An instance holds the values of one command line."""

    def __init__(self, **values: Any) -> None:
        vars(self).update(values)

    @classmethod
    def declared(cls) -> dict[str, Flag]:
        """The command's own flags first, and then each group's, in the order inherited."""
        names = (n for group in cls.__mro__ for n, v in vars(group).items() if isinstance(v, Flag))
        return {name: getattr(cls, name) for name in names}

    def keywords(self, function: Callable[..., Any]) -> dict[str, Any]:
        """The values that a function of the library takes. An absent flag keeps its default."""
        taken = inspect.signature(function).parameters
        return {k: value for k, value in vars(self).items() if k in taken and value is not None}

    def paths(self, *types: click.Path) -> list[Path]:
        """All that the flags of these types name."""
        names = (n for n, flag in self.declared().items() if flag.settings.get("type") in types)
        return list(_paths([getattr(self, name) for name in names]))


def _paths(value: Any) -> Iterator[Path]:
    if isinstance(value, str | Path):
        yield Path(value)
    elif value:
        for part in value.values() if isinstance(value, dict) else value:
            yield from _paths(part)


def parse_source(text: str) -> Source:
    """[NAME=]PATH, where either part may hold an equals sign."""
    splits = [(text[: m.start()], text[m.end() :]) for m in re.finditer("=", text)]
    if not splits or os.path.exists(text):  # noqa: PTH110 - it never raises
        return Path(text)
    named = [(name, os.path.expanduser(path)) for name, path in splits]  # noqa: PTH111 - likewise
    name, path = next((pair for pair in named if os.path.exists(pair[1])), named[0])  # noqa: PTH110
    return {name: Path(path)}


def _bounds(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> Bounds:
    bounds: Bounds = {}
    for value in values:
        name, separator, number = value.rpartition("=")
        try:
            bounds[name if separator else None] = float(number)
        except ValueError:
            raise click.BadParameter(f"{value!r} is neither a number nor NAME=number") from None
    return bounds


def _only(_: click.Context, __: click.Parameter, values: tuple[Any, ...]) -> Any:
    if values[1:]:
        raise click.BadParameter("it is given more than once, and only one can be checked")
    return next(iter(values), None)


ONCE: dict[str, Any] = {"multiple": True, "callback": _only}
"""For a flag of which Click would drop all but the last, where that leaves something unchecked."""


def bound(help: str) -> Any:
    return flag(help, metavar="[NAME=]X", multiple=True, callback=_bounds)


class CommonFlags(Flags):
    """What every command takes."""

    ops: tuple[str, ...] = shared("ops", type=NAME_OR_FILE, metavar="FILE_OR_MODULE", multiple=True)
    json: bool = flag("Print one JSON object, for scripts.", is_flag=True)


class ModelFlags(CommonFlags):
    """Which model, for which runtime."""

    model: Path = argument(type=READ)
    member: str | None = shared("member", metavar="NAME")
    runtime: str | None = shared("runtime")
    fallback: str | None = shared("fallback")
    max_tensor_bytes: int | None = count("The largest tensor to allocate. Default: 1 GiB.")


class RunFlags(ModelFlags):
    """What every command that runs a model takes."""

    inputs: list[Source] | None = flag(
        "A .npy, .npz, raw .bin, .txt, .csv, image, WAV or FLAC file. Default: seeded random data.",
        type=SOURCE,
        metavar="[NAME=]FILE",
        multiple=True,
        callback=lambda _context, _parameter, texts: [*map(parse_source, texts)] or None,
    )
    seed: int = count("For random data.", 0, default=0, metavar="S")
    resize: bool = shared("resize", is_flag=True)
    image_resize: str = shared("image_resize")
    image_range: tuple[float, float] | None = shared(
        "image_range", type=(float, float), metavar="LOW HIGH"
    )
    signature: str | None = shared("signature", metavar="KEY")
    kernels: str = shared("kernels")
    timeout: float | None = flag(
        "Give up after this long, with exit status 3.",
        type=click.FloatRange(0, 1e7, min_open=True),
        metavar="SECONDS",
    )


class PlacementFlags(Flags):
    """Who runs which node."""

    builtins: str = shared("builtins")
    backend: str = shared("backend")


class ExecutionFlags(RunFlags, PlacementFlags):
    """Running a model on chosen hardware."""

    device: str | None = shared("device")
    num_threads: int | None = shared("num_threads", type=click.IntRange(1, 1024), metavar="N")


class ToleranceFlags(Flags):
    """How far outputs may differ."""

    atol: Bounds = bound("Absolute tolerance, for float outputs or for the one named.")
    rtol: Bounds = bound("Relative tolerance, likewise.")


class MinimumFlags(Flags):
    """How close outputs must be that need not be equal."""

    min_cosine: Bounds = bound("The least cosine with the other side's outputs.")
    min_sqnr: Bounds = bound("The least signal-to-noise ratio, in dB.")
    min_top1: Bounds = bound("The least share of equal top classes, from 0 to 1.")


class VerdictFlags(ToleranceFlags, MinimumFlags, ExecutionFlags):
    """What `run` and `compare` share."""

    output: Path | None = flag(
        "Save the outputs: .npz, .npy or raw .bin.", type=WRITTEN, metavar="OUT"
    )
    stream: bool = flag("Cut a long input into frames, and stack the outputs.", is_flag=True)
    hop: int | None = count("The samples or rows from one frame to the next. Default: a frame.")
    dequantize: bool = flag("Give quantised outputs as floats.", is_flag=True)
    expect: Path | None = flag(
        "Check against these outputs or inner tensors, not stock's.",
        type=READ,
        metavar="FILE",
        **ONCE,
    )
    top: int = count("Of the layers compared, show the N worst.", default=12, show_default=True)
    by: str = flag(
        "Give a row to each layer, or to each PyTorch or Keras module.",
        type=click.Choice(["layer", "module"]),
        default="layer",
    )
    dump: Path | None = flag("Save every tensor.", type=WRITTEN, metavar="FILE.npz")
    strict: bool = flag(
        "Check every signature, and exit with status 4 if anything went unchecked.",
        is_flag=True,
    )
    builtins: str = shared("builtins", default=None, show_default="auto")
