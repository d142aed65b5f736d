"""The flags, as typed fields. A command's class inherits the groups that it takes.

A flag with a `keyword` reaches the library under that name, so a new one is a single line here.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import click

T = TypeVar("T")
FILE = click.Path(path_type=Path, readable=False)
Bounds = dict[str | None, float]
Source = Path | dict[str, Path]
"""An input's file, alone or under the input's name."""


class _Flag(NamedTuple):
    spellings: tuple[str, ...]
    keyword: str | None
    settings: dict[str, Any]


def flag(*spellings: str, keyword: str | None = None, **settings: Any) -> Any:
    """A field that Click fills, with these settings. A spelling with no dash is an argument."""
    return _Flag(spellings, keyword, settings)


def choice(spelling: str, choices: str, help: str, default: str | None = None) -> Any:
    keyword = spelling.removeprefix("--").replace("-", "_")
    kind = click.Choice(choices.split())
    return flag(spelling, keyword=keyword, type=kind, default=default, help=help)


class Flags:
    """The base of every group of flags. An instance holds the values of one command line."""

    def __init__(self, **values: Any) -> None:
        vars(self).update(values)

    @classmethod
    def _declared(cls) -> dict[str, _Flag]:
        """The command's own flags first, and then each group's, in the order inherited."""
        members = (member for group in cls.__mro__ for member in vars(group).items())
        return {name: value for name, value in members if isinstance(value, _Flag)}

    @classmethod
    def parameters(cls) -> list[click.Parameter]:
        return [
            click.Option([*spellings, name], **settings)
            if spellings[0].startswith("-")
            else click.Argument(spellings, **settings)
            for name, (spellings, _, settings) in cls._declared().items()
        ]

    def keywords(self, group: type[Flags] | None = None) -> dict[str, Any]:
        """What the library is given, from one group or all. An absent flag keeps its default."""
        return {
            declared.keyword: value
            for name, declared in (group or self)._declared().items()
            if declared.keyword and (value := getattr(self, name)) is not None
        }


def _each(parse: Callable[[str], T]) -> Callable[..., list[T] | None]:
    return lambda _context, _parameter, texts: [*map(parse, texts)] or None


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


def _tolerance(name: str, help: str) -> Any:
    return flag(
        f"--{name.replace('_', '-')}",
        keyword=name,
        metavar="[NAME=]X",
        multiple=True,
        callback=_bounds,
        help=help,
    )


class CommonFlags(Flags):
    """What every command takes."""

    ops: tuple[str, ...] = flag(
        "--ops",
        keyword="ops",
        metavar="FILE_OR_MODULE",
        multiple=True,
        help="Python code with your ops. It is run, so it must be trusted.",
    )
    json: bool = flag("--json", is_flag=True, help="Print one JSON object, for scripts.")


class ModelFlags(CommonFlags):
    """Which model, for which runtime."""

    model: Path = flag("model", keyword="model", type=FILE)
    member: str | None = flag(
        "--member", keyword="member", metavar="NAME", help="Which model of a .task bundle to use."
    )
    runtime: str | None = choice(
        "--runtime", "tflite-runtime litert", "Default: LiteRT, if it is installed."
    )
    fallback: str | None = choice(
        "--fallback", "tensorflow", "Run the TensorFlow ops that are not shipped on TensorFlow."
    )
    max_tensor_bytes: int | None = flag(
        "--max-tensor-bytes",
        type=click.IntRange(min=1),
        metavar="N",
        help="The largest tensor to allocate. Default: 1 GiB.",
    )

    @property
    def input_paths(self) -> list[Path]:
        return []


class RunFlags(ModelFlags):
    """What every command that runs a model takes."""

    inputs: list[Source] | None = flag(
        "-i",
        "--input",
        keyword="inputs",
        metavar="[NAME=]FILE",
        multiple=True,
        callback=_each(parse_source),
        help="A .npy, .npz, raw .bin, .txt, PNG or JPEG file. Default: seeded random data.",
    )
    seed: int = flag(
        "--seed",
        keyword="seed",
        type=click.IntRange(min=0),
        default=0,
        metavar="S",
        help="For random data.",
    )
    resize: bool = flag(
        "--resize",
        keyword="resize",
        is_flag=True,
        help="Resize the model to the input, even in a fixed dimension such as a batch of 1.",
    )
    image_resize: str | None = choice(
        "--image-resize",
        "stretch crop pad none",
        "How an image gets the input's size. Default: stretch.",
    )
    image_range: tuple[float, float] | None = flag(
        "--image-range",
        keyword="image_range",
        type=(float, float),
        metavar="LOW HIGH",
        help="The values of black and white. Default: 0 1, or an 8-bit input's whole range.",
    )
    signature: str | None = flag(
        "--signature", keyword="signature", metavar="KEY", help="Use this signature and its names."
    )
    kernels: str = choice(
        "--kernels",
        "default optimized reference fast",
        "The stock kernel set, on both sides.",
        "default",
    )
    timeout: float | None = flag(
        "--timeout",
        type=click.FloatRange(0, 1e7, min_open=True),
        metavar="SECONDS",
        help="Give up after this long, with exit status 3.",
    )

    @property
    def input_paths(self) -> list[Path]:
        return [
            path
            for source in self.inputs or ()
            for path in (source.values() if isinstance(source, dict) else [source])
        ]

    def run_keywords(self) -> dict[str, Any]:
        """The keywords that say what runs and how, without those that say what to do with it."""
        return self.keywords(RunFlags)


class PlacementFlags(Flags):
    """Who runs which node."""

    builtins: str | None = choice(
        "--builtins",
        "auto all none",
        "Which builtin nodes our ops run. Default: all when comparing with stock, else auto.",
    )
    backend: str = choice(
        "--backend", "cpu numpy opencl wgpu", "What runs our ops. Default: cpu.", "cpu"
    )


class ExecutionFlags(RunFlags, PlacementFlags):
    """Running a model on chosen hardware."""

    device: str | None = flag(
        "--device", keyword="device", help="The GPU: an index, or part of its name or its API's."
    )
    threads: int | None = flag(
        "--threads",
        keyword="num_threads",
        type=click.IntRange(1, 1024),
        metavar="N",
        help="Default: 1.",
    )

    def run_keywords(self) -> dict[str, Any]:
        return self.keywords(ExecutionFlags)


class ToleranceFlags(Flags):
    """How far outputs may differ."""

    atol: Bounds = _tolerance("atol", "Absolute tolerance, for float outputs or for the one named.")
    rtol: Bounds = _tolerance("rtol", "Relative tolerance, likewise.")


class VerdictFlags(ToleranceFlags, ExecutionFlags):
    """What `run` and `compare` share."""

    output: Path | None = flag(
        "-o", "--output", type=FILE, metavar="OUT", help="Save the outputs: .npz, .npy or raw .bin."
    )
    dequantize: bool = flag(
        "--dequantize", keyword="dequantize", is_flag=True, help="Give quantised outputs as floats."
    )
    expect: Path | None = flag(
        "--expect",
        keyword="expect",
        type=FILE,
        metavar="FILE",
        help="Check against these outputs or inner tensors, not stock's.",
    )
    min_cosine: Bounds = _tolerance("min_cosine", "The least cosine with the other side's outputs.")
    min_sqnr: Bounds = _tolerance("min_sqnr", "The least signal-to-noise ratio, in dB.")
    min_top1: Bounds = _tolerance("min_top1", "The least share of equal top classes, from 0 to 1.")
    dump: Path | None = flag(
        "--dump", keyword="dump", type=FILE, metavar="FILE.npz", help="Save every tensor."
    )
    strict: bool = flag(
        "--strict",
        is_flag=True,
        help="Exit with status 4 if the verdict is skipped, or a node of ours went unchecked.",
    )

    def run_keywords(self) -> dict[str, Any]:
        return {"builtins": "all"} | super().run_keywords()
