"""How a comparison of every layer reads."""

from __future__ import annotations

import shutil

from nnrun.text import Document, counted, field, node_label, table

IDENTICAL_DB = 300
FIGURES_WIDTH, SHORTEST_NAME = 40, 16
MOST_UNPAIRED = 5
HEADINGS = ["node>", "op", "name, shape", "SQNR>", "cosine>", "own>", "clipped>"]


def show_layers(comparison: Document) -> None:
    if not comparison["against"]:
        return
    layers, worst = comparison["layers"], comparison["worst_layer"]
    if layers:
        taken = FIGURES_WIDTH + max(len(layer["op"]) for layer in layers)
        room = max(shutil.get_terminal_size().columns - taken, SHORTEST_NAME)
        table(HEADINGS, (_row(layer, room, is_worst=layer == worst) for layer in layers))
    legend = "SQNR is in dB, as accumulated and for each layer on its own" if layers else None
    field("layers", f"{len(layers):,} compared with {comparison['against']}", legend)
    for side, label in (("model", "unpaired"), ("other", "theirs")):
        if left := [each for each in comparison["unpaired"] if each["side"] == side]:
            lines = [
                f"{each['op']} (node {each['index']}) '{each['name']}': {each['reason']}"
                for each in left[:MOST_UNPAIRED]
            ]
            more = f"and {len(left) - len(lines):,} more" if left[len(lines) :] else None
            field(label, f"{counted(len(left), 'layer')} not compared", *lines, more)
    if worst:
        field("worst", *_described(worst))
        if worst["cause"]:
            field("cause", worst["cause"])


def decibels(value: float | None) -> str:
    if value is None:
        return "-"
    return {IDENTICAL_DB: "same", -IDENTICAL_DB: "lost"}.get(round(value), f"{value:.1f}")


def _row(layer: Document, room: int, *, is_worst: bool) -> list[str]:
    name = layer["name"]
    name = name if len(name) <= room else "..." + name[3 - room :]
    shape = "x".join(map(str, layer["shape"])) or "scalar"
    return [
        "*" * is_worst + str(layer["index"]),
        layer["op"],
        f"{name} {shape}",
        decibels(layer["sqnr_db"]),
        "-" if layer["cosine"] is None else f"{layer['cosine']:.4f}",
        decibels(layer["own_sqnr_db"]),
        f"{layer['clipped']:.1%}" if layer["clipped"] else "",
    ]


def _described(layer: Document) -> list[str]:
    lines = [
        f"{node_label(layer)} '{layer['name']}': {layer['dtype']}{layer['shape']}",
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
