"""The one way to run a job in a child process, so that a crash or a hang becomes an error.

A job is a function and its arguments. The child answers with the result or the exception, pickled.
Linux forks it, which copies nothing. Elsewhere it is a new Python, which gets the job pickled.

A multiprocessing.Process would not do: it cannot be started in a pool's worker, never ends for a
parent that ignores SIGCHLD, and runs the main script again where it is spawned.
"""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import math
import os
import pickle
import signal
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, Self, TypeVar

from tflite_ext.core.errors import Error, RunError, UsageError
from tflite_ext.system import host_os
from tflite_ext.system.processes import descendants, holding_interrupts, kill_all

T = TypeVar("T")
START_VARIABLE = "TFLITE_EXT_START_METHOD"
LIFE_CHECK_SECONDS = 0.1
STOPPED = 128 + signal.SIGTERM
PROGRAM = f"import sys; sys.path[:] = sys.argv[4:]; import {__name__} as w; w.serve_as_spawned()"


class WorkerDied(RunError):
    """A child ended with no answer. The text goes after a subject: "crashed with SIGABRT ...".

    `exit_code` is minus the signal for a crash, and None in a program that ignores SIGCHLD.
    """

    def __init__(self, exit_code: int | None) -> None:
        super().__init__(exit_code)
        self.exit_code = exit_code

    @property
    def was_stopped(self) -> bool:
        """Whether it was ended from outside, so that running the job again would tell nothing."""
        return self.exit_code in (STOPPED, host_os.KILLED)

    def __str__(self) -> str:
        code = self.exit_code
        if code is None or code >= 0:
            return "crashed or exited" if code is None else f"exited with status {code}"
        names = {number.value: number.name for number in signal.Signals}
        return f"crashed with {names.get(-code, 'a signal')} ({signal.strsignal(-code)})"


class _Reference(NamedTuple):
    """Stands in a job for a value that the child already has."""

    position: int


class Worker:
    """Runs jobs one after another in a child process, which starts with the first of them.

    What a job raises is raised here, so a refusal (an `Error`) stays apart from a bug (any other
    exception) and from a death (`WorkerDied`). The child never outlives its parent, and leaves
    Ctrl-C to it. A `quiet` child has no stderr. One that is stopped at work gets `grace` seconds to
    unwind, which a native loop never does. A `fresh` one is never forked.
    """

    def __init__(self, *, quiet: bool = True, grace: float = 0, fresh: bool = False) -> None:
        self._quiet = quiet
        self._grace = grace
        self._forks = not fresh and start_method() == "fork"
        self._shared: list[Any] = []
        self._positions: dict[int, int] = {}
        self._known = 0  # how many of the shared values the child has
        self._process: host_os.Process | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def share(self, value: T) -> T:
        """Give the child its own copy of a value, once, which it keeps from job to job.

        Where the value is a job's function or one of its arguments, that copy stands for it. A
        forked child gets it by starting again, so share many before a call.
        """
        if self._positions.setdefault(id(value), len(self._shared)) == len(self._shared):
            self._shared.append(value)
        return value

    def forget(self) -> None:
        """Drop all that was shared. A spawned child stays, since it is slow to start."""
        if self._forks:
            self.stop()
        self._shared, self._positions, self._known = [], {}, 0

    def call(self, function: Callable[..., T], *arguments: Any, timeout: float = math.inf) -> T:
        """The function's result, or TimeoutError. After a death or `stop`, a new child starts."""
        deadline = time.monotonic() + timeout
        try:
            self._hand_over([function, *arguments])
            reply = self._reply(deadline)
        except (EOFError, ConnectionError):
            process = self._process
            assert process
            process.wait(LIFE_CHECK_SECONDS)
            self.stop()
            raise WorkerDied(process.exit_code) from None
        except BaseException:
            started = descendants(self._process.pid) if self._process else []
            self.stop(self._grace)
            kill_all(started)
            raise
        result: T
        result, error = pickle.loads(reply)
        if error is not None:
            raise error
        return result

    def stop(self, grace: float = 0) -> None:
        """End the child, and wait until it has gone."""
        if self._process:
            self._process.end(grace)
        self._process, self._known = None, 0

    def _hand_over(self, job: list[Any]) -> None:
        job = [_Reference(self._positions[id(x)]) if id(x) in self._positions else x for x in job]
        new = self._shared[self._known :]
        if self._forks and (new or not self._process):
            self.stop()
            parent = os.getpid()
            with holding_interrupts():  # which must find the parent knowing its child
                self._process = host_os.fork(
                    lambda link: _serve(parent, link, self._quiet, self._shared, job)
                )
        else:
            files: list[int] = []
            message = _pickler(self._forks)((self._known, new, job), files)
            if not self._process:
                command = sys.executable, "-c", PROGRAM, str(os.getpid()), str(int(self._quiet))
                with holding_interrupts():
                    self._process = host_os.spawn(command, [*map(str, sys.path)], files)
            self._process.connection.send_bytes(message)
        self._known = len(self._shared)

    def _reply(self, deadline: float) -> bytes:
        assert self._process
        connection = self._process.connection
        # A dead child's connection stays open while a process that it started lives on.
        while not connection.poll(max(0, min(LIFE_CHECK_SECONDS, deadline - time.monotonic()))):
            if self._process.wait(0) and not connection.poll():
                raise EOFError
            if time.monotonic() >= deadline:
                raise TimeoutError
        return connection.recv_bytes()


def call_in_worker(function: Callable[..., T], *arguments: Any, fresh: bool = False) -> T:
    """One job in a child of its own. A death is reported as the runtime's."""
    try:
        with Worker(fresh=fresh) as worker:
            return worker.call(function, *arguments)
    except WorkerDied as death:
        raise RunError(f"the runtime {death}") from None


def start_method() -> str:
    method = os.environ.get(START_VARIABLE) or host_os.START_METHODS[0]
    if method not in host_os.START_METHODS:
        choices = " or ".join(host_os.START_METHODS)
        raise UsageError(f"{START_VARIABLE} is {method!r}; on this system it must be {choices}")
    return method


def _pickler(is_forked: bool) -> Callable[[object, list[int]], bytes]:
    """A forked child knows every function and class by its name. Another must be sent some."""
    if is_forked:
        return lambda value, _: pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    from tflite_ext.system.pickling import pickled_for_worker

    return pickled_for_worker


def serve_as_spawned() -> NoReturn:
    parent, quiet, link = sys.argv[1:4]
    _serve(int(parent), host_os.adopt_link(link), quiet == "1", [], None)


def _serve(
    parent: int, connection: host_os.Link, quiet: bool, shared: list[Any], job: Sequence[Any] | None
) -> NoReturn:
    """A child's whole life. A forked one has its first job already."""

    def run(message: bytes | None) -> Any:
        parts = job or ()
        if message:
            known, shared[known:], parts = pickle.loads(message)
        function, *arguments = (shared[x.position] if type(x) is _Reference else x for x in parts)
        return function(*arguments)

    try:
        gc.freeze()  # what came from the parent is the parent's to finalise
        host_os.become_child(parent, _unwind)
        if quiet:
            faulthandler.disable()
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        dumps, message = _pickler(job is not None), None if job else connection.recv_bytes()
        while True:
            connection.send_bytes(_outcome(run, message, dumps))
            message = connection.recv_bytes()
    finally:
        os._exit(STOPPED)


def _unwind(number: int, _frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _outcome(run: Callable[[Any], Any], message: object, dumps: Callable[..., bytes]) -> bytes:
    """A result and None, or None and an exception, pickled."""
    try:
        return dumps((run(message), None), [])
    except (Exception, SystemExit) as error:
        if not isinstance(error, Error):
            error.add_note(f"In a child process:\n{traceback.format_exc()}")
        with contextlib.suppress(Exception):
            if isinstance(pickle.loads(reply := dumps((None, error), []))[1], Exception):
                return reply
        return pickle.dumps((None, RuntimeError(traceback.format_exc())))
