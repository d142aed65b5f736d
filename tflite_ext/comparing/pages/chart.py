"""Relative error along the graph, as an SVG chart."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tflite_ext.comparing.pages.markup import remark, text

WIDTH, HEIGHT, LEFT, TOP, BOTTOM = 960, 260, 60, 12, 44
FLOOR = HEIGHT - BOTTOM
LARGEST = 10.0  # times the values themselves; beyond that, nothing is left of them


class Point(NamedTuple):
    """One layer's errors, each as its root mean square over that of the reference."""

    node: int
    label: str
    accumulated: float | None
    own: float | None
    is_marked: bool


def error_chart(points: Sequence[Point], marked: str) -> str:
    """On a log axis, with a row of its own for zero. With no error there is nothing to draw."""
    errors = [error for p in points for error in (p.accumulated, p.own) if error is not None]
    if not any(errors):
        return remark("Every layer that was compared is identical.") if errors else ""
    powers = [math.log10(min(error, LARGEST)) for error in errors if error]
    low, high = math.floor(min(powers)), math.ceil(max(powers))
    step = max(math.ceil((high - low) / 8), 1)
    low = high - step * max(math.ceil((high - low) / step), 1)

    def x(position: int) -> str:
        return f"{LEFT + (position + 0.5) / len(points) * (WIDTH - LEFT - 10):.1f}"

    def y(error: float) -> float:
        power = math.log10(min(error, LARGEST)) if error else low - step / 2
        return round(FLOOR - (power - low + step / 2) / (high - low + step / 2) * (FLOOR - TOP), 1)

    parts = []
    for error in (0.0, *(10.0**power for power in range(low, high + 1, step))):
        label = f"{100 * error:g}%" if error >= 1e-4 else f"{error:g}"
        parts.append(f'<path class="grid" d="M{LEFT} {y(error)}H{WIDTH}"/>')
        parts.append(f'<text x="{LEFT - 8}" y="{y(error) + 4:.1f}" class="end">{label}</text>')
    for position in range(0, len(points), math.ceil(len(points) / 16)):
        parts.append(f'<text x="{x(position)}" y="{FLOOR + 20}">{points[position].node}</text>')
    parts.append(f'<text x="{WIDTH / 2}" y="{HEIGHT - 4}">node</text>')
    line = (f"{x(n)},{y(p.accumulated)}" for n, p in enumerate(points) if p.accumulated is not None)
    parts.append(f'<polyline points="{" ".join(line)}"/>')
    for position, point in sorted(enumerate(points), key=lambda pair: pair[1].is_marked):
        if (shown := point.accumulated if point.own is None else point.own) is not None:
            style = "bad" if point.is_marked else "plain" if point.own is None else "own"
            parts.append(
                f'<circle class="{style}" cx="{x(position)}" cy="{y(shown)}">'
                f"<title>{text(point.label)}: {shown:.3g}</title></circle>"
            )
    return (
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="relative error by node">'
        f"{''.join(parts)}</svg>"
    ) + remark(
        "The line is the error that has accumulated by each node, over the size of its values. "
        f"A green dot is the error of a node on its own, and a red one {marked}."
    )
