"""This process and those below it: interrupts, forks, descendants and the end of its life."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import gc
import io
import os
import signal
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from tflite_ext.system import host_os

if TYPE_CHECKING:
    import psutil

T = TypeVar("T")


@contextlib.contextmanager
def holding_interrupts() -> Iterator[None]:
    """Let Ctrl-C and SIGTERM wait until the end of the block. Only the main thread gets them."""
    with contextlib.ExitStack() as held, contextlib.ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if (handler := signal.getsignal(number)) is not None:  # else it is not Python's
                    undo.callback(signal.signal, number, handler)
                    signal.signal(number, lambda n, _: held.callback(signal.raise_signal, n))
        yield


def descendants(pid: int) -> list[psutil.Process]:
    import psutil

    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.Error:  # it has just ended
        return []


def kill_all(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    """Kill them, and return those that were there and are this user's."""
    import psutil

    killed = []
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()
            killed.append(process)
    return killed


def end_adopted() -> None:
    """End all below a process that adopts orphans, however fast they start others."""
    import psutil

    with holding_interrupts():
        while killed := kill_all(psutil.Process().children()):
            psutil.wait_procs(killed)


def finish_process() -> None:
    """Do what Python does as it exits, which a worker never reaches."""
    atexit._run_exitfuncs()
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
    flush_streams()


def flush_streams() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    host_os.libc.fflush(None)


_fork_actions: weakref.WeakKeyDictionary[Any, Callable[[Any], object]] = weakref.WeakKeyDictionary()


def after_fork(owner: T, action: Callable[[T], object]) -> None:
    """Call `action(owner)` in every process that is forked while `owner` lives."""
    _fork_actions[owner] = action


def keep_after_fork(owner: object) -> None:
    """Never free `owner` in a forked process, where that would wait for threads that are gone."""
    after_fork(owner, lambda kept: ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept)))


def _run_fork_actions() -> None:
    for owner, action in list(_fork_actions.items()):
        action(owner)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_run_fork_actions)
