"""What Windows does in its own way. `posix` has the same names, and says what each is for."""

from __future__ import annotations

import contextlib
import ctypes
import math
import msvcrt
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from ctypes.wintypes import HANDLE
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, TypeAlias

assert sys.platform == "win32"

if TYPE_CHECKING:
    import subprocess
    from multiprocessing.connection import PipeConnection

Link: TypeAlias = "PipeConnection"
NAME: str = sys.platform
START_METHODS = ("spawn",)
CAN_ADOPT_ORPHANS = False  # nor is there a need, since a job object holds all descendants
KILLED = 128 + signal.SIGTERM
# The signal that C gives for each of these exceptions. An abort ends as a "buffer overrun".
SIGNALS = {
    0xC0000005: signal.SIGSEGV,
    0xC00000FD: signal.SIGSEGV,
    0xC000001D: signal.SIGILL,
    0x80000003: signal.SIGILL,
    0xC0000094: signal.SIGFPE,
    0xC0000095: signal.SIGFPE,
    0xC0000374: signal.SIGABRT,
    0xC0000409: signal.SIGABRT,
    0xE06D7363: signal.SIGABRT,
}
NO_ERROR_DIALOGS = 0x8003
EXTENDED_LIMIT_INFORMATION = 9
KILL_ON_JOB_CLOSE = 0x2000
FOREVER = 0xFFFFFFFF

libc = ctypes.CDLL("ucrtbase")
_kernel = ctypes.WinDLL("kernel32")
_kernel.CreateJobObjectW.restype = _kernel.CreateEventW.restype = HANDLE
_stop_request = 0


class Process:
    """A child in a job object, which ends it and its descendants when its handle is closed."""

    def __init__(self, popen: subprocess.Popen[bytes], connection: Link, stop: int) -> None:
        self.pid = popen.pid
        self.connection = connection
        self._popen, self._stop = popen, HANDLE(stop)
        self._job = HANDLE(_kernel.CreateJobObjectW(None, None))
        limits = (ctypes.c_uint32 * 36)(0, 0, 0, 0, KILL_ON_JOB_CLOSE)
        _kernel.SetInformationJobObject(self._job, EXTENDED_LIMIT_INFORMATION, limits, 144)
        _kernel.AssignProcessToJobObject(self._job, HANDLE(int(popen._handle)))

    @property
    def exit_code(self) -> int | None:
        code = self._popen.returncode
        return -SIGNALS[code] if code in SIGNALS else code

    def wait(self, seconds: float) -> bool:
        import subprocess

        with contextlib.suppress(subprocess.TimeoutExpired):
            self._popen.wait(None if seconds == math.inf else seconds)
        return self._popen.returncode is not None

    def end(self, grace: float) -> None:
        if grace:
            _kernel.SetEvent(self._stop)
            self.wait(grace)
        _kernel.TerminateJobObject(self._job, KILLED)
        self._popen.kill()
        self.wait(math.inf)
        self.connection.close()
        for handle in (self._job, self._stop):
            _kernel.CloseHandle(handle)
            handle.value = None


def fork(live: Callable[[Link], NoReturn]) -> Process:
    raise NotImplementedError("Windows has no fork")


def spawn(command: Sequence[str], rest: Sequence[str], handles: Sequence[int]) -> Process:
    import subprocess
    from multiprocessing.connection import Pipe

    ours, theirs = Pipe()
    stop = _kernel.CreateEventW(None, True, False, None)
    inherited = [theirs.fileno(), stop, *handles]
    for handle in inherited:
        os.set_handle_inheritable(handle, True)
    with theirs:
        popen = subprocess.Popen(
            [*command, f"{theirs.fileno()},{stop}", *rest],
            # A virtual environment's python.exe would start the real one, outside the job object.
            executable=sys._base_executable,
            env=os.environ | {"__PYVENV_LAUNCHER__": sys.executable},
            stderr=2 if sys.__stderr__ else subprocess.DEVNULL,  # naming one hands on all three
            startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": inherited}),
            creationflags=subprocess.CREATE_NEW_PROCESS_GROUP,  # which Ctrl-C does not reach
        )
    return Process(popen, ours, stop)


def adopt_link(name: str) -> Link:
    from multiprocessing.connection import PipeConnection

    global _stop_request
    handle, _stop_request = map(int, name.split(","))
    os.set_handle_inheritable(handle, False)
    return PipeConnection(handle)


def handle_of(descriptor: int) -> int:
    return msvcrt.get_osfhandle(descriptor)


def descriptor_of(handle: int) -> int:
    return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)


def become_child(parent: int, unwind: Callable[[int, object], None]) -> None:
    def await_request() -> None:
        _kernel.WaitForSingleObject(HANDLE(_stop_request), FOREVER)
        signal.raise_signal(signal.SIGINT)  # the one signal that wakes a sleeping Python

    _kernel.SetErrorMode(NO_ERROR_DIALOGS)
    signal.signal(signal.SIGINT, unwind)
    threading.Thread(target=await_request, daemon=True).start()


def adopt_orphans() -> None:
    raise NotImplementedError("on Windows an orphan gets no new parent")


def skip_native_exit_handlers() -> None:
    raise NotImplementedError("only a forked process needs this")


def release_file_pages(address: int, length: int) -> None:
    """Windows trims a process's mapped pages by itself."""


def peak_memory() -> int:
    import psutil

    return int(psutil.Process().memory_info().peak_wset)


def are_readable(*addresses: int | None) -> bool:
    this, byte, one = HANDLE(-1), ctypes.byref(ctypes.c_char()), ctypes.c_size_t(1)
    return all(
        _kernel.ReadProcessMemory(this, ctypes.c_void_p(place), byte, one, None)
        for place in addresses
    )


def is_private(folder: Path) -> bool:
    """A user's own folders are closed to others by their access lists, which have no mode."""
    return True
