"""The pieces that pages are made of. Each takes plain text, and escapes it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib import resources
from string import Template

import numpy as np

from tflite_ext.core.errors import printable
from tflite_ext.core.tensor import Array, type_name_of

LONGEST_TAIL = 40
LONG = ("name", "members", "note", "likely cause")
"""The headings of the columns whose text may wrap."""


def text(value: object) -> str:
    return escape(printable(str(value)))


def page(title: str, outcome: str, *parts: str) -> str:
    template = Template(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    body = "\n".join(filter(None, parts))
    return template.substitute(title=text(title), outcome=text(outcome), body=body)


def section(heading: str, *parts: str) -> str:
    """Nothing at all, if the parts are empty."""
    body = "\n".join(filter(None, parts))
    return f"<h2>{text(heading)}</h2>\n{body}" if body else ""


def remark(words: str) -> str:
    return f'<p class="legend">{text(words)}</p>'


def facts(values: Mapping[str, object]) -> str:
    """Those that are None are left out."""
    known = ((key, value) for key, value in values.items() if value is not None)
    items = "".join(f"<dt>{text(key)}</dt><dd>{text(value)}</dd>" for key, value in known)
    return f"<dl>{items}</dl>" if items else ""


class Share(float):
    """A cell that shows a part of a whole, as a percentage over a bar."""


def table(headings: Sequence[str], rows: Iterable[tuple[str, Sequence[object]]]) -> str:
    """A row is its style and its cells. A heading that ends in > stands over numbers.

    A column in which every cell is None is left out.
    """
    listed = list(rows)
    shown = [n for n in range(len(headings)) if any(row[n] is not None for _, row in listed)]
    kinds = [
        "number" if h.endswith(">") else "long" * (h in LONG) + " name" * (h == "name")
        for h in headings
    ]
    head = "".join(f'<th class="{kinds[n]}">{text(headings[n].rstrip(">"))}</th>' for n in shown)
    body = "\n".join(
        f'<tr class="{style}">' + "".join(_cell(row[n], kinds[n]) for n in shown) + "</tr>"
        for style, row in listed
    )
    return f'<div class="wide"><table><tr>{head}</tr>\n{body}</table></div>' if body else ""


def _cell(value: object, kind: str) -> str:
    if isinstance(value, Share):
        return f'<td class="number share" style="--share: {value:.1%}">{value:.1%}</td>'
    if kind == "long name" and isinstance(value, str) and ";" in value[:-LONGEST_TAIL]:
        # A fused node is named after all its parts, of which the first says enough.
        return f'<td class="long" title="{text(value)}">{text(value.partition(";")[0])};…</td>'
    return f'<td class="{kind}">{"" if value is None else text(value)}</td>'


def figure(value: float | None, form: str = ".3g") -> str | None:
    return None if value is None else format(value, form)


def shape_text(shape: Sequence[int]) -> str:
    return "\N{MULTIPLICATION SIGN}".join(map(str, shape)) or "scalar"


def arrays_table(arrays: Mapping[str, Array]) -> str:
    """The type, shape and range of each array."""

    def row(name: str, array: Array) -> list[object]:
        finite = array[np.isfinite(array)] if array.dtype.kind in "iuf" else np.zeros(0)
        extremes = map(figure, (finite.min(), finite.max())) if finite.size else (None, None)
        return [name, type_name_of(array), shape_text(array.shape), *extremes]

    rows = (("", row(*pair)) for pair in arrays.items())
    return table(("name", "type", "shape", "min>", "max>"), rows)
