"""The stock interpreter in a child process, because its kernels can abort."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.core.errors import Error, ModelError, OpError, RunError
from tflite_ext.core.tensor import Array
from tflite_ext.model.entry import Entry
from tflite_ext.model.flow import is_repeatable
from tflite_ext.system.processes import Child, ChildDied


class StockFailure(Error):
    """Stock gave no results: it refused the model, or died. The message says which."""


class StockDied(StockFailure):
    """Stock gave no results, because it ended its process."""


class NoTwin(StockFailure):
    """Stock gave no results, because builtins cannot express the model."""


class StockProcess:
    """Runs models on stock in one child, which keeps its interpreters for the next sample."""

    def __init__(self) -> None:
        self._announced: dict[tuple[Entry, Setup], int] = {}
        self._sessions: dict[tuple[int, str], Session] = {}
        self._child = Child(self._serve)

    def __enter__(self) -> StockProcess:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.stop()

    def announce(self, entry: Entry, setup: Setup) -> int:
        """Make a model known to the child, and return its number.

        A child knows only the models from before its fork, so announce many before a run.
        """
        if (entry, setup) not in self._announced:
            self._child.stop()
        return self._announced.setdefault((entry, setup), len(self._announced))

    def forget(self) -> None:
        self._child.stop()
        self._announced.clear()

    def run(
        self, entry: Entry, setup: Setup, inputs: Sequence[Array], kernels: str | None = None
    ) -> list[Array]:
        """Stock's outputs, or a StockFailure. A bug of ours in the child is raised as itself."""
        number = self.announce(entry, setup)
        try:
            return self._child.ask(number, kernels or setup.kernels, inputs)
        except ChildDied as death:
            raise StockDied(f"stock {death}") from None
        except (ModelError, OpError, RunError) as error:
            raise StockFailure(f"stock refused it ({error})") from None

    def _serve(self, number: int, kernels: str, inputs: Sequence[Array]) -> list[Array]:
        """The child's half of `run`."""
        session = self._sessions.get((number, kernels))
        if session is None or not is_repeatable(session.entry.model):
            entry, setup = list(self._announced)[number]
            session = self._sessions[number, kernels] = Session(
                entry, replace(setup, kernels=kernels)
            )
        return session.run(inputs)
