"""The stock interpreter in a child process, because its kernels can abort."""

from __future__ import annotations

from collections.abc import Sequence

from tflite_ext.bridge.session import Session, Setup
from tflite_ext.errors import Error
from tflite_ext.model.entry import Entry
from tflite_ext.processes import Child, ChildDied
from tflite_ext.tensor import Array


class StockFailure(Error):
    """Stock refused the model, or died. The message says which."""


class StockProcess:
    """One child at a time. It keeps its interpreters, except those of models with state."""

    def __init__(self) -> None:
        self._jobs: dict[tuple[Entry, Setup], int] = {}
        self._sessions: dict[int, Session] = {}
        self._child = Child(self._serve)

    def __enter__(self) -> StockProcess:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.stop()

    def expect(self, entry: Entry, setup: Setup) -> int:
        """Announce a job. A child knows only the jobs from before its fork, so batch these."""
        if (entry, setup) not in self._jobs:
            self._child.stop()
        return self._jobs.setdefault((entry, setup), len(self._jobs))

    def forget(self) -> None:
        self._child.stop()
        self._jobs.clear()

    def run(self, entry: Entry, setup: Setup, inputs: Sequence[Array]) -> list[Array]:
        job = self.expect(entry, setup)
        try:
            return self._child.ask(job, inputs)
        except ChildDied as death:
            raise StockFailure(f"stock {death}") from None
        except Error as error:
            raise StockFailure(f"stock refused it ({error})") from None

    def _serve(self, job: int, inputs: Sequence[Array]) -> list[Array]:
        """Runs in the child."""
        if job not in self._sessions or self._sessions[job].entry.model.is_stateful:
            self._sessions[job] = Session(*list(self._jobs)[job])
        return self._sessions[job].run(inputs)
