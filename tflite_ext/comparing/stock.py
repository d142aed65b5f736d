"""The stock interpreter in a child process, because its kernels can abort."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
from collections.abc import Sequence
from typing import BinaryIO

from tflite_ext.bridge.session import Session, Setup
from tflite_ext.errors import Error
from tflite_ext.model.entry import Entry
from tflite_ext.processes import describe_exit, start_quiet_child
from tflite_ext.tensor import Array


class StockFailure(Error):
    """Stock refused the model, or died. The message says which."""


class StockProcess:
    """One child at a time. It keeps its interpreters, except those of models with state."""

    def __init__(self) -> None:
        self._jobs: dict[tuple[Entry, Setup], int] = {}
        self._child: tuple[int, BinaryIO, BinaryIO] | None = None

    def __enter__(self) -> StockProcess:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def expect(self, entry: Entry, setup: Setup) -> int:
        """Announce a job. A child knows only the jobs from before its fork, so batch these."""
        if (entry, setup) not in self._jobs:
            self._stop()
        return self._jobs.setdefault((entry, setup), len(self._jobs))

    def forget(self) -> None:
        self._stop()
        self._jobs.clear()

    def run(self, entry: Entry, setup: Setup, inputs: Sequence[Array]) -> list[Array]:
        job = self.expect(entry, setup)
        _, requests, replies = self._child = self._child or self._start()
        try:
            pickle.dump((job, inputs), requests, pickle.HIGHEST_PROTOCOL)
            requests.flush()
            reply = pickle.load(replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise StockFailure(f"stock {describe_exit(self._stop(kill=False))}") from None
        if isinstance(reply, str):
            raise StockFailure(f"stock refused it ({reply})")
        return list(reply)

    def _start(self) -> tuple[int, BinaryIO, BinaryIO]:
        requests, replies = os.pipe(), os.pipe()

        def serve() -> None:
            os.close(requests[1])
            os.close(replies[0])
            self._serve(os.fdopen(requests[0], "rb"), os.fdopen(replies[1], "wb"))

        pid = start_quiet_child(serve)
        os.close(requests[0])
        os.close(replies[1])
        return pid, os.fdopen(requests[1], "wb"), os.fdopen(replies[0], "rb")

    def _serve(self, requests: BinaryIO, replies: BinaryIO) -> None:
        jobs = list(self._jobs)
        sessions: dict[int, Session] = {}
        while True:
            job, inputs = pickle.load(requests)
            reply: list[Array] | str
            try:
                if job not in sessions or jobs[job][0].model.is_stateful:
                    sessions[job] = Session(*jobs[job])
                reply = sessions[job].run(inputs)
            except Error as error:
                reply = str(error)
            pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()

    def _stop(self, *, kill: bool = True) -> int:
        if self._child is None:
            return 0
        (pid, requests, replies), self._child = self._child, None
        if kill:
            os.kill(pid, signal.SIGKILL)
        with contextlib.suppress(OSError):
            requests.close()
        replies.close()
        return os.waitpid(pid, 0)[1]
