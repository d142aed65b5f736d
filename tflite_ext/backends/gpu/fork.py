"""A driver does not survive fork: a child inherits its locks, but not its threads."""

from __future__ import annotations

import os

from tflite_ext.core.errors import UsageError

_driver_processes: dict[str, int] = {}


def claim_driver(api: str) -> None:
    """Note that this process is about to start the API's driver."""
    refuse_if_forked(api)
    _driver_processes[api] = os.getpid()


def is_driver_claimed(backend: str) -> bool:
    """Whether a child that was forked now could not use this backend."""
    return backend in map(str.lower, _driver_processes)


def refuse_if_forked(api: str) -> None:
    if _driver_processes.get(api) not in (None, os.getpid()):
        raise UsageError(
            f"this process was forked from one that had used {api}, and {api} does not survive "
            "fork; fork before its first use, or start processes with the 'spawn' method"
        )
