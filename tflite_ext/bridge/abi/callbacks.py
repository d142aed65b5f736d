"""Python functions that C can call, and that no exception leaves."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any

from tflite_ext.bridge.abi.structs import FAILED, OK


def guarded(
    action: Callable[[Any], object], keep: Callable[[BaseException], None]
) -> Generator[int, Any, None]:
    """A generator that runs `action` each time it is resumed, and yields the status.

    A function would not do: Python raises a pending Ctrl-C on entry, before any `try`, and ctypes
    would print it and drop it. A generator is resumed inside its `try`.
    """

    def loop() -> Generator[int, Any, None]:
        status = OK
        while True:
            try:
                while True:
                    action((yield status))
                    status = OK
            except GeneratorExit:
                return
            except BaseException as error:
                keep(error)
                status = FAILED

    generator = loop()
    next(generator)
    return generator
