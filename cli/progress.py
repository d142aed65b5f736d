"""The progress of long work, on a terminal."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

SECONDS_BETWEEN_DRAWINGS = 0.1


@contextlib.contextmanager
def progress_bar(doing: str) -> Iterator[Callable[[int, int | None], None] | None]:
    if not sys.stderr.isatty():
        yield None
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
