"""How a comparison of every layer reads."""

from __future__ import annotations

import re
import shutil
from collections import defaultdict

from nnrun.flags import VerdictFlags
from nnrun.text import Document, counted, field, figure, node_label, table

IDENTICAL_DB = 300
FIGURES_WIDTH, SHORTEST_NAME = 40, 24
MOST_UNPAIRED, LONGEST_NAME = 5, 60
HEADINGS = ["node>", "op", "name, shape", "SQNR>", "cosine>", "own>", "clipped>"]
MODULE_HEADINGS = ["module", "layers>", "SQNR>", "cosine>", "own>", "worst"]


def show_layers(comparison: Document, flags: VerdictFlags) -> None:
    if not comparison["against"]:
        return
    layers, worst = comparison["layers"], comparison["worst_layer"]
    groups: dict[object, list[Document]] = defaultdict(list)
    for number, layer in enumerate(layers):
        groups[layer["module"] if flags.by == "module" else number].append(layer)
    ranked = sorted(groups, key=lambda key: min(map(_rank, groups[key])))
    chosen = set(ranked[: flags.top])
    shown = [group for key, group in groups.items() if key in chosen]
    if shown and flags.by == "module":
        names = _cut([group[0]["module"] or "(none)" for group in shown], len("SQUARED_DIFFERENCE"))
        table(MODULE_HEADINGS, map(_module_row, shown, names))
    elif shown:
        rows = [layer for (layer,) in shown]
        names = _cut([_telling(x) for x in rows], max(len(x["op"]) for x in rows))
        table(
            HEADINGS,
            (_row(x, name, is_worst=x == worst) for x, name in zip(rows, names, strict=True)),
        )
    legend = "SQNR is in dB, as accumulated and for each layer on its own" if layers else None
    kind = "module" if flags.by == "module" else "layer"
    more = f"shown are the worst {len(shown)} of {counted(len(groups), kind)}; --top shows more"
    field(
        "layers",
        f"{len(layers):,} compared with {comparison['against']}",
        more if len(shown) < len(groups) else None,
        legend,
    )
    for side, label in (("model", "unpaired"), ("other", "theirs")):
        if left := [each for each in comparison["unpaired"] if each["side"] == side]:
            lines = [
                f"{each['op']} (node {each['index']}) '{each['name']}': {each['reason']}"
                for each in left[:MOST_UNPAIRED]
            ]
            rest = f"and {len(left) - len(lines):,} more" if left[len(lines) :] else None
            field(label, f"{counted(len(left), 'layer')} not compared", *lines, rest)
    if worst:
        field("worst", *_described(worst))
        if worst["cause"]:
            field("cause", worst["cause"])


def decibels(value: float | None) -> str:
    if value is None:
        return "-"
    return {IDENTICAL_DB: "same", -IDENTICAL_DB: "lost"}.get(round(value), f"{value:.1f}")


def _rank(layer: Document) -> tuple[float, float]:
    """As the worst layer is chosen. Those with no error of their own follow."""
    return IDENTICAL_DB if layer["rank_db"] is None else layer["rank_db"], layer["sqnr_db"]


def _cut(names: list[str], taken: int) -> list[str]:
    """Names that fit the terminal. The start that all share goes first, and then their middles."""
    room = max(shutil.get_terminal_size().columns - FIGURES_WIDTH - taken, SHORTEST_NAME)
    while max(map(len, names)) > room:
        parts = [re.split(r"(?<=[./])", name, maxsplit=1) for name in names]
        if len({part[0] for part in parts}) > 1 or not all(part[1:] for part in parts):
            break
        names = [rest for _, rest in parts]
    head = room // 3
    return [n if len(n) <= room else f"{n[:head]}...{n[head + 3 - room :]}" for n in names]


def _module_row(layers: list[Document], name: str) -> list[str]:
    """The accumulated error is that of its last layer, and its own that of its worst."""
    last, worst = layers[-1], min(layers, key=_rank)
    return [name, str(len(layers)), *_figures(last, worst), f"{worst['index']} {worst['op']}"]


def _figures(accumulated: Document, own: Document) -> list[str]:
    cosine = figure(accumulated["cosine"], ".4f")
    return [decibels(accumulated["sqnr_db"]), cosine, decibels(own["own_sqnr_db"])]


def _row(layer: Document, name: str, *, is_worst: bool) -> list[str]:
    shape = "x".join(map(str, layer["shape"])) or "scalar"
    return [
        "*" * is_worst + str(layer["index"]),
        layer["op"],
        f"{name} {shape}",
        *_figures(layer, layer),
        f"{layer['clipped']:.1%}" if layer["clipped"] else "",
    ]


def _telling(layer: Document) -> str:
    """A converter from PyTorch writes hundreds of characters, most of them class names."""
    return str((len(layer["name"]) > LONGEST_NAME and layer["module"]) or layer["name"])


def _described(layer: Document) -> list[str]:
    lines = [
        f"{node_label(layer)} '{_telling(layer)}': {layer['dtype']}{layer['shape']}",
        f"SQNR in dB: {decibels(layer['own_sqnr_db'])} on its own, "
        f"{decibels(layer['sqnr_db'])} accumulated",
    ]
    if layer["worst_channel"] is not None:
        lines.append(
            f"worst is channel {layer['worst_channel']}; the channels' median SQNR is "
            f"{decibels(layer['median_channel_sqnr_db'])}, "
            f"their lowest {decibels(layer['lowest_channel_sqnr_db'])}"
        )
    return lines
