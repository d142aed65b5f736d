"""The single-op speed-ups as a picture."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from pathlib import Path

from single_ops import Result
from timing import runtimes


def save(results: Sequence[Result], path: Path) -> None:
    pyplot = importlib.import_module("matplotlib.pyplot")
    host = runtimes()[0]
    labels = list(dict.fromkeys(result.case.label for result in results))
    shapes = list(dict.fromkeys(result.case.shape_label for result in results))
    figure, axes = pyplot.subplots(figsize=(8, 5), layout="constrained")
    for shape, marker in zip(shapes, "osD", strict=False):
        mine = [result for result in results if result.case.shape_label == shape]
        places = [labels.index(result.case.label) for result in mine]
        speed_ups = [result.speed_up(host) for result in mine]
        axes.scatter(speed_ups, places, marker=marker, alpha=0.75, label=shape, zorder=3)
    ticks = (1, 2, 5, 10, 20, 50, 100, 200)
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.set_yticks(range(len(labels)), labels)
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=1)
    axes.grid(color="0.9")
    axes.set_xlabel(f"Speed-up over the fastest stock kernel of {host.name} {host.version}")
    figure.legend(loc="outside upper center", ncols=len(shapes), frameon=False)
    figure.savefig(path, dpi=100)
