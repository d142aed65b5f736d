"""Child processes for work that may crash or hang, and the package's one hook on fork.

Children talk over multiprocessing's connections, but are forked here. A multiprocessing.Process
cannot be started in a pool's worker, and never ends for a parent that ignores SIGCHLD.
"""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import math
import os
import pickle
import signal
import sys
import time
import traceback
import warnings
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

from tflite_ext.core.errors import Error, RunError

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

T = TypeVar("T")
PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
LIFE_CHECK_SECONDS = 0.1


class ChildDied(RunError):
    """A child ended with no answer. The text goes after a subject: "crashed with SIGABRT ...".

    `exit_code` is minus the signal for a crash, and None in a program that ignores SIGCHLD.
    """

    def __init__(self, exit_code: int | None) -> None:
        super().__init__(exit_code)
        self.exit_code = exit_code

    def __str__(self) -> str:
        code = self.exit_code
        if code is None or code >= 0:
            return "crashed or exited" if code is None else f"exited with status {code}"
        names = {number.value: number.name for number in signal.Signals}
        return f"crashed with {names.get(-code, 'a signal')} ({signal.strsignal(-code)})"


class Child(Generic[T]):
    """Calls a function in a forked process, which sees this one as it was at the first `ask`.

    What the function raises is raised here, so a refusal (an `Error`) stays apart from a bug (any
    other exception) and from a death (`ChildDied`). The child never outlives its parent, and leaves
    Ctrl-C to it. A `quiet` child has no stderr. One that is stopped at work gets `grace` seconds to
    unwind, which a native loop never does.
    """

    def __init__(self, function: Callable[..., T], *, quiet: bool = True, grace: float = 0) -> None:
        self._function = function
        self._quiet = quiet
        self._grace = grace
        self._pid: int | None = None
        self._connection: Connection | None = None
        self._exit_code: int | None = None

    def __enter__(self) -> Child[T]:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def ask(self, *arguments: Any, timeout: float = math.inf) -> T:
        """The function's result, or TimeoutError. After a death or `stop`, a new child starts."""
        try:
            if self._connection is None:
                self._start(arguments)
            else:
                self._connection.send(arguments)
            reply = self._reply(time.monotonic() + timeout)
        except (EOFError, ConnectionError):
            self._wait(LIFE_CHECK_SECONDS)
            self.stop()
            raise ChildDied(self._exit_code) from None
        except BaseException:
            self.stop(self._grace)
            raise
        result: T
        result, error = pickle.loads(reply)
        if error is not None:
            raise error
        return result

    def stop(self, grace: float = 0) -> None:
        """End the child, and wait until it has gone."""
        for number, patience in ((signal.SIGTERM, grace), (signal.SIGKILL, math.inf)):
            if patience and not self._has_ended() and self._pid:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(self._pid, number)
                self._wait(patience)
        if self._connection:
            self._connection.close()
        self._connection = None

    def _reply(self, deadline: float) -> bytes:
        connection = self._connection
        assert connection
        # A dead child's connection stays open while a process that it forked lives on.
        while not connection.poll(max(0, min(LIFE_CHECK_SECONDS, deadline - time.monotonic()))):
            if self._has_ended() and not connection.poll():
                raise EOFError
            if time.monotonic() >= deadline:
                raise TimeoutError
        return connection.recv_bytes()

    def _wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self._has_ended(block=seconds == math.inf) and time.monotonic() < deadline:
            time.sleep(0.001)

    def _has_ended(self, *, block: bool = False) -> bool:
        try:
            if self._pid:
                ended, status = os.waitpid(self._pid, 0 if block else os.WNOHANG)
                if ended:
                    self._pid, self._exit_code = None, os.waitstatus_to_exitcode(status)
        except ChildProcessError:  # SIGCHLD is ignored, so the system has cleared it away
            self._pid, self._exit_code = None, None
        return self._pid is None

    def _start(self, arguments: tuple[Any, ...]) -> None:
        from multiprocessing.connection import Pipe

        # In a program that has closed stderr, the connection must not get its number and its logs.
        while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
            pass
        os.close(spare)
        parent = os.getpid()
        self._connection, theirs = Pipe()
        # A signal must find the parent knowing its child, and the child with its own handlers.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            with warnings.catch_warnings():
                # The child builds its own interpreter, and touches none of the parent's threads.
                warnings.simplefilter("ignore", DeprecationWarning)
                self._pid = os.fork()
            if not self._pid:
                self._live(parent, theirs, arguments)
        finally:
            theirs.close()
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _live(self, parent: int, connection: Connection, arguments: tuple[Any, ...]) -> NoReturn:
        try:
            assert self._connection
            self._connection.close()
            _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            signal.signal(signal.SIGTERM, _unwind)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
            if self._quiet:
                faulthandler.disable()
                os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            while os.getppid() == parent:  # it may have died before the request above was in place
                connection.send_bytes(_outcome(self._function, arguments))
                arguments = connection.recv()
        finally:
            os._exit(128 + signal.SIGTERM)


def _unwind(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise KeyboardInterrupt


def _outcome(function: Callable[..., Any], arguments: tuple[Any, ...]) -> bytes:
    """A result and None, or None and an exception, pickled."""
    try:
        return pickle.dumps((function(*arguments), None), pickle.HIGHEST_PROTOCOL)
    except (Exception, SystemExit) as error:
        if not isinstance(error, Error):
            error.add_note(f"In a child process:\n{traceback.format_exc()}")
        with contextlib.suppress(Exception):
            if isinstance(pickle.loads(reply := pickle.dumps((None, error)))[1], Exception):
                return reply
        return pickle.dumps((None, RuntimeError(traceback.format_exc())))


def call_in_child(function: Callable[[], T]) -> T:
    """One call in a child of its own. A death is reported as the runtime's."""
    try:
        with Child(function) as child:
            return child.ask()
    except ChildDied as death:
        raise RunError(f"the runtime {death}") from None


def adopt_orphans() -> None:
    """Become the parent of descendants that lose theirs, so that they can be found and ended."""
    _prctl(PR_SET_CHILD_SUBREAPER, 1)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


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
