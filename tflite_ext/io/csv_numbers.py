"""Numbers as spreadsheets spell them, with either decimal mark and with groups of digits."""

from __future__ import annotations

import re
from collections.abc import Iterable

SPECIAL = [sign + word for sign in ("", "+", "-") for word in ("nan", "inf", "infinity")]
WORDS = {"true": "1", "false": "0", **{word: word for word in SPECIAL}}
MINUS = "\N{MINUS SIGN}"


def _spelling(mark: str) -> re.Pattern[str]:
    separators = rf"[{'.' if mark == ',' else ','}\s'\N{{RIGHT SINGLE QUOTATION MARK}}]"
    whole = rf"[1-9][0-9]{{0,2}}(?:{separators}[0-9]{{3}})+|[0-9]*"
    return re.compile(rf"([-+{MINUS}]?)(?=[{mark}]?[0-9])({whole})([{mark}][0-9]*)?(e[-+]?[0-9]+)?")


SPELLINGS = {mark: _spelling(mark) for mark in ".,"}


def plain(cell: str, mark: str) -> str | None:
    """The number as Python spells it, or None if with this decimal mark the cell is no number."""
    cell = cell.lower()
    if not (match := SPELLINGS[mark].fullmatch(cell)):
        return WORDS.get(cell)
    sign, whole, fraction, exponent = match.groups("")
    digits = whole if whole.isdecimal() else re.sub(r"\D", "", whole)
    return sign.replace(MINUS, "-") + digits + fraction.replace(",", ".") + exponent


def is_number(cell: str) -> bool:
    return any(plain(cell, mark) for mark in SPELLINGS)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first number that can be read in one way only, which 1,234 cannot."""
    for cell in cells:
        if len(marks := [mark for mark in SPELLINGS if plain(cell, mark)]) == 1:
            return marks[0]
    return None
