"""Running a command in a child, so that a crash or a hang in the runtime becomes a message."""

from __future__ import annotations

import contextlib
import os
import re
import select
import signal
import sys
import time
from collections.abc import Callable
from types import FrameType

from tflite_ext.errors import RunError, printable
from tflite_ext.processes import adopt_orphans, describe_exit, start_child

RUNTIME_LOG = re.compile(r"(VERBOSE|INFO|WARNING|ERROR): |[IWE]\d{4} |Note .*XNNPACK|$")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
GRACE_SECONDS = 0.5
KEPT_LOG_BYTES = 2**16


def supervise(work: Callable[[], int], timeout: float | None) -> int:
    """The child's exit status. Raises RunError if it dies or runs out of time."""
    log, log_writer = os.pipe()
    adopt_orphans()
    for number in STOP_SIGNALS:
        signal.signal(number, _interrupt)

    def child() -> int:
        # Python keeps the real stderr. What the runtime logs goes through the parent's filter.
        sys.stderr = os.fdopen(os.dup(2), "w", 1, sys.stderr.encoding, "backslashreplace")
        os.dup2(log_writer, 2)
        os.close(log_writer)
        return work()

    pid = start_child(child)
    os.close(log_writer)
    logged = bytearray()
    status = None
    try:
        status = _wait(pid, log, logged, timeout)
    finally:
        if status is None:
            _stop(pid, log, logged)
        _reap_orphans()
    lines = logged.decode(errors="replace").splitlines()
    for line in lines:
        if not RUNTIME_LOG.match(line):
            print(printable(line), file=sys.stderr)
    if status is None:
        raise RunError(f"timed out after {timeout:g} s")
    if os.WIFSIGNALED(status):
        raise RunError(f"the runtime {describe_exit(status)} on this model")
    return os.WEXITSTATUS(status)


def _interrupt(_: int, __: FrameType | None) -> None:
    raise KeyboardInterrupt


def _wait(pid: int, log: int, logged: bytearray, timeout: float | None) -> int | None:
    deadline = time.monotonic() + (timeout or float("inf"))
    watched = [log]
    while time.monotonic() < deadline:
        # The log closes as the child exits, unless a process of its own still holds it.
        if select.select(watched, [], [], 0.05 if watched else 0.001)[0]:
            chunk = os.read(log, KEPT_LOG_BYTES)
            logged[:] = (logged + chunk)[-KEPT_LOG_BYTES:]
            watched = watched if chunk else []
            continue
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return status
    return None


def _stop(pid: int, log: int, logged: bytearray) -> None:
    """Ask first, so that a half-written file is removed. A native loop does not listen."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    with contextlib.suppress(ProcessLookupError, ChildProcessError):
        os.kill(pid, signal.SIGTERM)
        if _wait(pid, log, logged, GRACE_SECONDS) is None:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _reap_orphans() -> None:
    """The child's own children are killed with it, and come to us."""
    deadline = time.monotonic() + GRACE_SECONDS
    with contextlib.suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.002)
