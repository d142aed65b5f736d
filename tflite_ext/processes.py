"""Child processes that never outlive their parent."""

from __future__ import annotations

import ctypes
import faulthandler
import os
import pickle
import signal
import sys
import warnings
from collections.abc import Callable
from typing import TypeVar

from tflite_ext.errors import Error, RunError

T = TypeVar("T")
PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36


def start_child(work: Callable[[], int | None]) -> int:
    """Fork a child that exits with the status from `work`. Ctrl-C is left to the parent."""
    parent = os.getpid()
    with warnings.catch_warnings():
        # The child builds its own interpreter, and touches none of the parent's threads.
        warnings.simplefilter("ignore", DeprecationWarning)
        if pid := os.fork():
            return pid
    status = 1
    try:
        _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        if os.getppid() == parent:  # else it died before the request was in place
            status = work() or 0
    finally:
        os._exit(status)


def start_quiet_child(work: Callable[[], None]) -> int:
    """For work that may crash, which the parent will report in its own words."""

    def quietly() -> None:
        faulthandler.disable()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        work()

    return start_child(quietly)


def call_in_child(function: Callable[[], T]) -> T:
    """Our errors come through; a crash becomes a RunError."""
    reader, writer = os.pipe()

    def work() -> None:
        with os.fdopen(writer, "wb") as pipe:
            try:
                pickle.dump(function(), pipe)
            except Error as error:
                pickle.dump(error, pipe)

    pid = start_quiet_child(work)
    os.close(writer)
    try:
        with os.fdopen(reader, "rb") as pipe:
            reply = pipe.read()
    except BaseException:
        os.kill(pid, signal.SIGKILL)
        raise
    finally:
        status = os.waitpid(pid, 0)[1]
    if status:
        raise RunError(f"the runtime {describe_exit(status)}")
    result: T = pickle.loads(reply)
    if isinstance(result, Error):
        raise result
    return result


def adopt_orphans() -> None:
    """Become the parent of grandchildren that lose theirs, so that they can be waited for."""
    _prctl(PR_SET_CHILD_SUBREAPER, 1)


def describe_exit(wait_status: int) -> str:
    code = os.waitstatus_to_exitcode(wait_status)
    if code >= 0:
        return f"exited with status {code}"
    return f"crashed with {signal.Signals(-code).name} ({signal.strsignal(-code)})"


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)
