"""Running a job in a process of its own, so that a crash or a hang becomes an error.

There are two children. The worker runs the job. Above it, the keeper inherits whatever the worker
leaves running, and can end it all without touching the caller's other children.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import gc
import io
import math
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from tflite_ext.core.errors import RunError
from tflite_ext.core.limits import set_max_tensor_bytes
from tflite_ext.system.processes import Child, ChildDied, adopt_orphans

T = TypeVar("T")
WORKER_GRACE_SECONDS = 0.5
KEEPER_GRACE_SECONDS = 10
STOPPED_FROM_OUTSIDE = (-signal.SIGKILL, 128 + signal.SIGTERM)


def supervise(
    job: Callable[[], T],
    *,
    timeout: float | None = None,
    max_tensor_bytes: int | None = None,
    explain: Callable[[], str | None] | None = None,
) -> T:
    """Call `job` in a child process, and return its result or raise its exception.

    If the process crashes, exits or takes more than `timeout` seconds, a RunError is raised, and
    the processes that it started are ended. After a crash or an exit, `explain` is called in a new
    process to say where, as `find_crash` does. `max_tensor_bytes` sets that limit for both.
    """
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)

    def keep() -> T:
        adopt_orphans()
        if max_tensor_bytes is not None:
            set_max_tensor_bytes(max_tensor_bytes)
        try:
            return _in_worker(job, deadline, quiet=False)
        except ChildDied as death:
            place = None
            if explain and death.exit_code not in STOPPED_FROM_OUTSIDE:
                with contextlib.suppress(RunError, TimeoutError):  # the death is still reported
                    place = _in_worker(explain, deadline, quiet=True)
            where = f"at {place}" if place else "on this model"
            raise RunError(f"the runtime {death} {where}") from None
        except TimeoutError:
            if time.monotonic() < deadline:  # the job's own
                raise
            raise RunError(f"timed out after {timeout:g} s") from None

    _flush_streams()  # else the children would hold a copy of what is waiting there
    try:
        with Child(keep, quiet=False, grace=KEEPER_GRACE_SECONDS) as keeper:
            return keeper.ask()
    except ChildDied as death:
        raise RunError(f"the job's process {death}") from None


def _in_worker(job: Callable[[], T], deadline: float, *, quiet: bool) -> T:
    def work() -> T:
        atexit._clear()  # the caller's hooks and files are the caller's to finish
        gc.freeze()
        try:
            return job()
        finally:
            atexit._run_exitfuncs()
            _close_own_files()

    try:
        with Child(work, quiet=quiet, grace=WORKER_GRACE_SECONDS) as worker:
            return worker.ask(timeout=deadline - time.monotonic())
    except (ChildDied, TimeoutError, KeyboardInterrupt):
        _end_descendants()
        raise


def _close_own_files() -> None:
    """Do what Python does as it exits, which a forked process never reaches."""
    objects = gc.get_objects()
    file_types = {kind for kind in set(map(type, objects)) if issubclass(kind, io.IOBase)}

    def depth(file: io.IOBase) -> tuple[bool, ...]:
        """Text goes through a compressor, a buffer and a raw file, and is closed in that order."""
        is_buffer = isinstance(file, io.BufferedWriter | io.BufferedRandom)
        return isinstance(file, io.RawIOBase), is_buffer, not isinstance(file, io.TextIOBase)

    for file in sorted((item for item in objects if type(item) in file_types), key=depth):
        with contextlib.suppress(OSError, ValueError):
            if file.writable():
                file.close()
    _flush_streams()


def _flush_streams() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    ctypes.CDLL(None).fflush(None)


def _end_descendants() -> None:
    """As each child ends, its own children become ours."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    while sum(map(_end, _children())):
        pass


def _end(pid: int) -> bool:
    try:
        os.kill(pid, signal.SIGKILL)
    except PermissionError:  # it runs as another user
        return False
    return bool(os.waitpid(pid, 0))


def _children() -> list[int]:
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):  # it has just ended
            _state, parent = status.read_bytes().rpartition(b")")[2].split()[:2]
            if int(parent) == os.getpid():
                found.append(int(status.parent.name))
    return found
