"""The stock interpreter in a child process, because its kernels can abort."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.core.errors import Error, ModelError, OpError, RunError
from tflite_ext.core.tensor import Array
from tflite_ext.model.entry import Entry
from tflite_ext.model.flow import is_repeatable
from tflite_ext.system.worker import Worker, WorkerDied


class StockFailure(Error):
    """Stock gave no results: it refused the model, or died. The message says which."""


class StockDied(StockFailure):
    """Stock gave no results, because it ended its process."""


class NoTwin(StockFailure):
    """Stock gave no results, because builtins cannot express the model."""


class _Runs:
    """One model in the child, with an interpreter for each kernel set that it has run on."""

    def __init__(self, entry: Entry, setup: Setup) -> None:
        self._entry, self._setup = entry, setup
        self._sessions: dict[str, Session] = {}

    def __call__(self, kernels: str, inputs: Sequence[Array]) -> list[Array]:
        if kernels not in self._sessions or not is_repeatable(self._entry.model):
            self._sessions[kernels] = Session(self._entry, replace(self._setup, kernels=kernels))
        return self._sessions[kernels].run(inputs)


class StockProcess:
    """Runs models on stock in one child, which keeps its interpreters for the next sample."""

    def __init__(self) -> None:
        self._runs: dict[tuple[Entry, Setup], _Runs] = {}
        self._worker = Worker()

    def __enter__(self) -> StockProcess:
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.stop()

    def announce(self, entry: Entry, setup: Setup) -> _Runs:
        """Make a model known to the child. That restarts a forked one, so announce many at once."""
        return self._worker.share(self._runs.setdefault((entry, setup), _Runs(entry, setup)))

    def forget(self) -> None:
        self._worker.forget()
        self._runs.clear()

    def run(
        self, entry: Entry, setup: Setup, inputs: Sequence[Array], kernels: str | None = None
    ) -> list[Array]:
        """Stock's outputs, or a StockFailure. A bug of ours in the child is raised as itself."""
        try:
            return self._worker.call(self.announce(entry, setup), kernels or setup.kernels, inputs)
        except WorkerDied as death:
            raise StockDied(f"stock {death}") from None
        except (ModelError, OpError, RunError) as error:
            raise StockFailure(f"stock refused it ({error})") from None
