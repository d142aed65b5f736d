"""The progress of long work, as a bar on a terminal and as lines in a log."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

SECONDS_BETWEEN_DRAWINGS = 0.1
SECONDS_BETWEEN_LINES = 10


@contextlib.contextmanager
def progress_bar(doing: str) -> Iterator[Callable[[int, int | None], None]]:
    if not sys.stderr.isatty():
        yield _in_lines(doing)
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    # With no refresh thread, the work can fork safely.
    with Progress(
        *columns, console=Console(stderr=True), auto_refresh=False, transient=True
    ) as bar:
        task, drawn = bar.add_task(doing, total=None, visible=False), 0.0

        def update(done: int, total: int | None) -> None:
            nonlocal drawn
            if time.monotonic() - drawn > SECONDS_BETWEEN_DRAWINGS:
                bar.update(task, completed=done, total=total, visible=total != 1, refresh=True)
                drawn = time.monotonic()

        yield update


def _in_lines(doing: str) -> Callable[[int, int | None], None]:
    written = time.monotonic()

    def update(done: int, total: int | None) -> None:
        nonlocal written
        if time.monotonic() - written > SECONDS_BETWEEN_LINES:
            print(f"{doing}: {done:,}" + (f" of {total:,}" if total else ""), file=sys.stderr)
            written = time.monotonic()

    return update
