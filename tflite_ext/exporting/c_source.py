"""Pieces of C text. Whatever comes from a model enters a source only through `string`."""

from __future__ import annotations

import textwrap

WIDTH = 100
LITERAL_BYTES = 64
PLAIN = frozenset(range(ord(" "), ord("~") + 1)) - set(b'"\\?')  # "??" could start a trigraph


def string(data: str | bytes | None) -> str:
    """A literal of exactly these bytes, or NULL."""
    if data is None:
        return "NULL"
    raw = data.encode(errors="surrogateescape") if isinstance(data, str) else data
    escaped = [chr(byte) if byte in PLAIN else f"\\{byte:03o}" for byte in raw]
    starts = range(0, len(raw) or 1, LITERAL_BYTES)
    return "\n        ".join(f'"{"".join(escaped[at : at + LITERAL_BYTES])}"' for at in starts)


def wrapped(line: str) -> str:
    """For a line with no string in it."""
    return textwrap.fill(line, WIDTH, subsequent_indent="    ", break_on_hyphens=False)


def source_file(purpose: str, *parts: str) -> str:
    return f"/* {purpose} */\n" + "\n\n".join(filter(None, parts)) + "\n"
