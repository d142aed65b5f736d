"""A comparison as one page that needs no network, script or other file."""

from __future__ import annotations

import base64
import math
import struct
import zlib
from collections.abc import Iterable, Sequence
from html import escape
from importlib import resources
from string import Template

import numpy as np

from tflite_ext.comparing.difference import Difference
from tflite_ext.comparing.findings import Findings, NodeCheck
from tflite_ext.errors import printable
from tflite_ext.tensor import Array

PLOT_WIDTH, PLOT_HEIGHT, PLOT_LEFT, PLOT_TOP, PLOT_BOTTOM = 960, 300, 60, 12, 44
SMALLEST_IMAGE, LARGEST_IMAGE = 4, 512
HEAT = np.array([(16, 16, 40), (150, 40, 110), (245, 125, 40), (255, 250, 190)])
FIGURES = ("max error", "mean error", "steps", "cosine", "mismatches", "NaN, infinite")


def html_report(report: Findings, title: str) -> str:
    page = Template(resources.files(__package__).joinpath("report.html").read_text("utf-8"))
    facts = {"Runtime": f"{report.runtime} {report.runtime_version}"}
    if report.first_divergence:
        facts["First divergence"] = str(report.first_divergence)
    if report.blame:
        facts["Blame"] = report.blame
    if report.sample:
        facts["Sample"] = f"{report.sample}, the worst of {report.samples}"
    outputs = (_row([d.name, *_figures(d)], is_bad=not d.matches) for d in report.differences)
    return page.substitute(
        title=_text(title),
        status=report.status,
        reason=_text(report.reason),
        facts="".join(f"<dt>{key}</dt><dd>{_text(value)}</dd>" for key, value in facts.items()),
        outputs=_table(("output", *FIGURES), outputs),
        maps="".join(_map(n, report.outputs[n], array) for n, array in report.references.items()),
        plot=_plot(report.node_checks),
        nodes=_table(
            (
                "node",
                "ran on",
                "accumulated max error",
                *(f"own {name}" for name in FIGURES),
                "note",
            ),
            map(_node_row, report.node_checks),
        ),
    )


def _text(value: object) -> str:
    return escape(printable(str(value)))


def _table(headings: Sequence[str], rows: Iterable[str]) -> str:
    if not (body := "\n".join(rows)):
        return "<p>Nothing was compared.</p>"
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    return f'<div class="wide"><table><tr>{head}</tr>\n{body}</table></div>'


def _row(cells: Iterable[object], *, is_bad: bool = False, is_dim: bool = False) -> str:
    style = "bad" if is_bad else "dim" if is_dim else ""
    return f'<tr class="{style}">' + "".join(f"<td>{_text(c)}</td>" for c in cells) + "</tr>"


def _figures(found: Difference | None) -> list[str]:
    if found is None or found.problem:
        return [found.problem or "" if found else "", *[""] * (len(FIGURES) - 1)]
    return [
        f"{found.max_error:.3g}",
        f"{found.mean_error:.3g}",
        "" if found.max_steps is None else str(found.max_steps),
        "" if found.cosine is None else f"{found.cosine:.6f}",
        f"{found.mismatches} of {found.count}",
        found.specials or "",
    ]


def _node_row(check: NodeCheck) -> str:
    cells = [check, check.backend, _figures(check.accumulated)[0], *_figures(check.isolated)]
    is_bad = check.isolated is not None and not check.isolated.matches
    return _row([*cells, check.note or ""], is_bad=is_bad, is_dim=check.backend == "stock")


def _plot(checks: Sequence[NodeCheck]) -> str:
    """Maximum error on a log axis, with a row of its own for exactly zero."""
    errors = [d.max_error for c in checks for d in (c.accumulated, c.isolated) if d]
    if not errors:
        return "<p>No node was compared.</p>"
    powers = [math.log10(error) for error in errors if 0 < error < math.inf] or [-7, -1]
    low, high = math.floor(min(powers)), math.floor(max(powers)) + 1
    step = math.ceil((high - low) / 8)
    floor = PLOT_HEIGHT - PLOT_BOTTOM

    def x(position: float) -> float:
        return PLOT_LEFT + (position + 0.5) / len(checks) * (PLOT_WIDTH - PLOT_LEFT - 10)

    def y(error: float) -> float:
        share = (min(math.log10(error), high) - low + step) / (high - low + step) if error else 0
        return floor - share * (floor - PLOT_TOP)

    parts = []
    for label, error in [("0", 0.0), *((f"1e{p}", 10.0**p) for p in range(low, high + 1, step))]:
        parts.append(f'<path class="grid" d="M{PLOT_LEFT} {y(error):.1f}H{PLOT_WIDTH}"/>')
        parts.append(f'<text x="{PLOT_LEFT - 8}" y="{y(error) + 4:.1f}" class="end">{label}</text>')
    for position in range(0, len(checks), math.ceil(len(checks) / 12)):
        parts.append(
            f'<text x="{x(position):.1f}" y="{floor + 20}">{checks[position].index}</text>'
        )
    parts.append(f'<text x="{PLOT_WIDTH / 2}" y="{PLOT_HEIGHT - 4}">node</text>')
    line = [(x(n), y(c.accumulated.max_error)) for n, c in enumerate(checks) if c.accumulated]
    parts.append(f'<polyline points="{" ".join(f"{a:.1f},{b:.1f}" for a, b in line)}"/>')
    for position, check in enumerate(checks):
        if own := check.isolated:
            parts.append(
                f'<circle class="{"" if own.matches else "bad"}" cx="{x(position):.1f}" '
                f'cy="{y(own.max_error):.1f}" r="4">'
                f"<title>{_text(check)}: {own.max_error:.3g}</title></circle>"
            )
    return f'<svg viewBox="0 0 {PLOT_WIDTH} {PLOT_HEIGHT}" role="img">{"".join(parts)}</svg>'


def _map(name: str, ours: Array, reference: Array) -> str:
    """The largest error at each pixel of an output that looks like an image."""
    if ours.shape != reference.shape or not ours.size or ours.dtype.kind not in "iuf":
        return ""
    if ours.ndim == 3:
        ours, reference = (a[..., None] if len(a) == 1 else a[None] for a in (ours, reference))
    if ours.ndim != 4 or ours.dtype.kind != reference.dtype.kind:
        return ""
    with np.errstate(all="ignore"):
        same = (ours == reference) | (np.isnan(ours) & np.isnan(reference))
        error = np.where(same, 0, np.abs(ours.astype(float) - reference))
    channels_first = ours.shape[1] < SMALLEST_IMAGE <= ours.shape[3]
    pixels = np.nan_to_num(error, nan=np.inf, posinf=np.inf).max(
        axis=(0, 1 if channels_first else 3)
    )
    if min(pixels.shape) < SMALLEST_IMAGE:
        return ""
    for axis, size in enumerate(pixels.shape):  # by maximum, so that one bad pixel still shows
        pixels = np.maximum.reduceat(pixels, range(0, size, math.ceil(size / LARGEST_IMAGE)), axis)
    largest = pixels[np.isfinite(pixels)].max(initial=0)
    heat = np.minimum(pixels / (largest or 1), 1) * (len(HEAT) - 1)
    colours = np.stack([np.interp(heat, range(len(HEAT)), channel) for channel in HEAT.T], axis=-1)
    source = base64.b64encode(_png(colours.astype(np.uint8))).decode()
    scale = f"dark is 0, bright is {largest:.3g}" if pixels.any() else "no difference"
    return (
        f'<figure><img alt="difference map" src="data:image/png;base64,{source}">'
        f"<figcaption>{_text(name)}: {scale}</figcaption></figure>"
    )


def _png(pixels: Array) -> bytes:
    """Pillow is optional, and an unfiltered PNG is three chunks."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 8, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )
