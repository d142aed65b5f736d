"""OpenCL does not survive fork: a child inherits the driver's locks, but not its threads."""

from __future__ import annotations

import os

from tflite_ext.errors import UsageError

_driver_process: int | None = None


def claim_driver() -> None:
    """Note that this process is about to start the driver."""
    global _driver_process
    refuse_if_forked()
    _driver_process = os.getpid()


def refuse_if_forked() -> None:
    if _driver_process not in (None, os.getpid()):
        raise UsageError(
            "this process was forked from one that had used OpenCL, and OpenCL does not survive "
            "fork; fork before its first use, or start processes with the 'spawn' method"
        )
