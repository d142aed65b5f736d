"""The flags that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Any], Any]
FILE = click.Path(path_type=Path, readable=False)


def group(*decorators: Decorator) -> Decorator:
    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _choice(flag: str, choices: str, help: str, default: str | None = None) -> Decorator:
    return click.option(flag, type=click.Choice(choices.split()), default=default, help=help)


def _bounds(
    _: click.Context, __: click.Parameter, values: tuple[str, ...]
) -> dict[str | None, float]:
    bounds: dict[str | None, float] = {}
    for value in values:
        name, separator, number = value.rpartition("=")
        try:
            bounds[name if separator else None] = float(number)
        except ValueError:
            raise click.BadParameter(f"{value!r} is neither a number nor NAME=number") from None
    return bounds


ops = click.option(
    "--ops",
    metavar="FILE_OR_MODULE",
    multiple=True,
    help="Python code with your ops. It is run, so it must be trusted.",
)
model = group(
    click.argument("model", type=FILE),
    click.option("--member", metavar="NAME", help="Which model of a .task bundle to use."),
    ops,
    _choice("--runtime", "tflite-runtime litert", "Default: LiteRT, if it is installed."),
    click.option(
        "--max-tensor-bytes",
        type=click.IntRange(min=1),
        metavar="N",
        help="The largest tensor to allocate. Default: 1 GiB.",
    ),
)
inputs = group(
    click.option(
        "-i",
        "--input",
        "inputs",
        metavar="[NAME=]FILE",
        multiple=True,
        help="A .npy, .npz, raw .bin, PNG or JPEG file. Default: seeded random data.",
    ),
    click.option(
        "--seed", type=click.IntRange(min=0), default=0, metavar="S", help="For random data."
    ),
    _choice(
        "--image-resize",
        "stretch crop pad none",
        "How an image gets the input's size. Default: stretch.",
        "stretch",
    ),
    click.option(
        "--image-range",
        type=(float, float),
        metavar="LOW HIGH",
        help="The values of black and white. Default: 0 1, or an 8-bit input's whole range.",
    ),
)
placement = group(
    _choice(
        "--builtins",
        "auto all none",
        "Which builtin nodes our ops run. Default: all when comparing, else auto.",
    ),
    _choice("--backend", "cpu numpy opencl", "What runs our ops. Default: cpu.", "cpu"),
)
kernels = _choice(
    "--kernels", "default optimized reference", "The stock kernel set, on both sides.", "default"
)
execution = group(
    click.option("--signature", metavar="KEY", help="Run this signature, with its names."),
    placement,
    click.option("--device", help="The OpenCL device: an index, or part of its name."),
    click.option("--threads", type=click.IntRange(1, 1024), metavar="N", help="Default: 1."),
    kernels,
)
tolerances = group(
    *(
        click.option(flag, metavar="[NAME=]X", multiple=True, callback=_bounds, help=help)
        for flag, help in {
            "--atol": "Absolute tolerance, for float outputs or for the one named.",
            "--rtol": "Relative tolerance, likewise.",
        }.items()
    )
)
answers = group(
    click.option("-o", "--output", type=FILE, metavar="OUT.npz", help="Save the outputs by name."),
    click.option("--dequantize", is_flag=True, help="Give quantised outputs as floats."),
    click.option(
        "--expect", type=FILE, metavar="Y.npz", help="Check against these outputs, not stock's."
    ),
    tolerances,
)
timeout = click.option(
    "--timeout",
    type=click.FloatRange(0, 1e7, min_open=True),
    metavar="SECONDS",
    help="Give up after this long, with exit status 3.",
)
json = click.option("--json", is_flag=True, help="Print one JSON object, for scripts.")
