"""What Linux and macOS do in their own way. `windows` has the same names."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import math
import mmap
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, TypeAlias

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

Link: TypeAlias = "Connection"
NAME: str = sys.platform
IS_LINUX = NAME == "linux"
# The system libraries of macOS do not survive a fork.
START_METHODS = ("fork", "spawn") if IS_LINUX and hasattr(os, "fork") else ("spawn",)
CAN_ADOPT_ORPHANS = IS_LINUX
KILLED = -signal.SIGKILL
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36

libc = ctypes.CDLL(None)


class Process:
    """A child, and the connection to it. `exit_code` stays None where SIGCHLD is ignored."""

    def __init__(self, pid: int, connection: Link) -> None:
        self.pid = pid
        self.connection = connection
        self.exit_code: int | None = None
        self._has_ended = False

    def wait(self, seconds: float) -> bool:
        """Whether it has ended, by then."""
        deadline = time.monotonic() + seconds
        try:
            while not self._has_ended:
                pid, status = os.waitpid(self.pid, 0 if seconds == math.inf else os.WNOHANG)
                if pid:
                    self._has_ended, self.exit_code = True, os.waitstatus_to_exitcode(status)
                elif time.monotonic() >= deadline:
                    break
                else:
                    time.sleep(0.001)
        except ChildProcessError:  # SIGCHLD is ignored, so the system has cleared it away
            self._has_ended = True
        return self._has_ended

    def end(self, grace: float) -> None:
        for number, patience in ((signal.SIGTERM, grace), (signal.SIGKILL, math.inf)):
            if patience and not self.wait(0):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(self.pid, number)
                self.wait(patience)
        self.connection.close()


def fork(live: Callable[[Link], NoReturn]) -> Process:
    with _starting() as (ours, theirs):
        with warnings.catch_warnings():
            # The child builds its own interpreter, and touches none of the parent's threads.
            warnings.simplefilter("ignore", DeprecationWarning)
            pid = os.fork()
        if not pid:
            ours.close()
            atexit._clear()  # they are the parent's to call
            live(theirs)
        return Process(pid, ours)


def spawn(command: Sequence[str], rest: Sequence[str], handles: Sequence[int]) -> Process:
    """Start a program that inherits these handles. Between its arguments goes its link's name."""
    with _starting() as (ours, theirs), contextlib.ExitStack() as undo:
        for handle in (theirs.fileno(), *handles):
            undo.callback(os.set_inheritable, handle, os.get_inheritable(handle))
            os.set_inheritable(handle, True)
        arguments = [*command, str(theirs.fileno()), *rest]
        return Process(os.posix_spawn(command[0], arguments, os.environ), ours)


@contextlib.contextmanager
def _starting() -> Iterator[tuple[Link, Link]]:
    """Both ends of a connection. A child that starts here gets no signal until it has handlers."""
    from multiprocessing.connection import Pipe

    # In a program that has closed stderr, the connection must not get its number and its logs.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    ours, theirs = Pipe()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield ours, theirs
    finally:
        theirs.close()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def adopt_link(name: str) -> Link:
    from multiprocessing.connection import Connection

    return Connection(descriptor_of(int(name)))


def handle_of(descriptor: int) -> int:
    """What a spawned child inherits of an open file."""
    return descriptor


def descriptor_of(handle: int) -> int:
    os.set_inheritable(handle, False)
    return handle


def become_child(parent: int, unwind: Callable[[int, object], None]) -> None:
    """End with the parent, leave Ctrl-C to it, and call `unwind` when it asks this one to stop."""

    def watch_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGKILL)

    if IS_LINUX:
        libc.prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL), 0, 0, 0)
    if not IS_LINUX or os.getppid() != parent:  # it may have died before that request
        threading.Thread(target=watch_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, unwind)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)


def adopt_orphans() -> None:
    """Become the parent of descendants that lose theirs, so that they can be found and ended."""
    libc.prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)


def skip_native_exit_handlers() -> None:
    if IS_LINUX:
        libc.on_exit(libc._exit, None)  # the last to be added runs first, after Python has ended


def release_file_pages(address: int, length: int) -> None:
    """For memory that maps a file, which stays in the system's cache. Any other would be lost."""
    libc.madvise(ctypes.c_void_p(address), ctypes.c_size_t(length), mmap.MADV_DONTNEED)


def peak_memory() -> int:
    """The most bytes that this process has held."""
    if IS_LINUX:  # where getrusage counts the parent of a spawned process too
        return 1024 * int(Path("/proc/self/status").read_bytes().split(b"VmHWM:")[1].split()[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def are_readable(*addresses: int | None) -> bool:
    """The system answers a write from a bad address with an error, where a read would crash."""
    reader, writer = os.pipe()
    try:
        return all(os.write(writer, ctypes.c_char.from_address(place or 0)) for place in addresses)
    except OSError:
        return False
    finally:
        os.close(reader)
        os.close(writer)


def is_private(folder: Path) -> bool:
    """Whether no other user can put a file there."""
    status = folder.stat()
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022
