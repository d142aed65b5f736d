"""Running a job in a process of its own, so that a crash or a hang becomes an error."""

from __future__ import annotations

import contextlib
import math
import os
import time
from collections.abc import Callable
from typing import TypeVar

from tflite_ext.core.errors import RunError
from tflite_ext.core.limits import TENSOR_BYTES_VARIABLE
from tflite_ext.system import host_os
from tflite_ext.system.processes import end_adopted, finish_process, flush_streams
from tflite_ext.system.worker import Worker, WorkerDied

T = TypeVar("T")
WORKER_GRACE_SECONDS = 0.5
KEEPER_GRACE_SECONDS = 10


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

    def attempt(function: Callable[[], T], *, quiet: bool) -> T:
        with Worker(quiet=quiet, grace=WORKER_GRACE_SECONDS) as worker:
            left = deadline - time.monotonic()
            return worker.call(lambda: _as_a_program(function, max_tensor_bytes), timeout=left)

    def watch() -> T:
        try:
            return attempt(job, quiet=False)
        except WorkerDied as death:
            place = None
            if explain and not death.was_stopped:
                with contextlib.suppress(RunError, TimeoutError):  # the death is still reported
                    place = attempt(explain, quiet=True)  # type: ignore[arg-type]
            where = f"at {place}" if place else "on this model"
            raise _CutShort(f"the runtime {death} {where}") from None
        except TimeoutError:
            if time.monotonic() < deadline:  # the job's own
                raise
            raise _CutShort(f"timed out after {timeout:g} s") from None

    flush_streams()  # else a forked child would hold a copy of what is waiting there
    try:
        if not host_os.CAN_ADOPT_ORPHANS:
            return watch()
        with Worker(quiet=False, grace=KEEPER_GRACE_SECONDS) as keeper:
            return keeper.call(lambda: _as_keeper(watch))
    except _CutShort as error:
        raise RunError(*error.args) from None
    except WorkerDied as death:
        raise RunError(f"the job's process {death}") from None


class _CutShort(RunError):
    """The job gave neither a result nor an exception."""


def _as_a_program(job: Callable[[], T], max_tensor_bytes: int | None) -> T:
    if max_tensor_bytes is not None:
        os.environ[TENSOR_BYTES_VARIABLE] = str(max_tensor_bytes)
    try:
        return job()
    finally:
        finish_process()


def _as_keeper(watch: Callable[[], T]) -> T:
    """Inherit what the job leaves running, to end it without touching the caller's children."""
    host_os.adopt_orphans()
    try:
        return watch()
    except (_CutShort, KeyboardInterrupt):
        end_adopted()
        raise
