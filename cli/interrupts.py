"""Ctrl-C and SIGTERM, which wait until a job can answer them.

In an import they would become some other error, and a second would cut short the clearing up.
"""

import contextlib
import signal
from collections.abc import Callable, Iterator

_waiting: list[int] = []


def hold_interrupts() -> None:
    _handle(lambda number, _: _waiting.append(number))


@contextlib.contextmanager
def answering_interrupts() -> Iterator[None]:
    """The first in this block, or from before it, raises KeyboardInterrupt."""

    def interrupt(*_: object) -> None:
        hold_interrupts()
        _waiting.clear()
        raise KeyboardInterrupt

    try:
        _handle(interrupt)
        if _waiting:
            interrupt()
        yield
    finally:
        hold_interrupts()


def _handle(handler: Callable[[int, object], None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)
