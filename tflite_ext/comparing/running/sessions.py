"""Running samples on interpreters that are kept for the next one, here or in a child process."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self, TypeVar

from tflite_ext.bridge.execution.driver import Around
from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.core.errors import Error, ModelError, OpError, RunError
from tflite_ext.core.tensor import Array
from tflite_ext.model.entry import Entry
from tflite_ext.system.worker import Worker, WorkerDied

T = TypeVar("T")
Stream = Iterable[Sequence[Array]]
"""The inputs of each frame, made on demand. Each iteration starts again at the first."""
Place = tuple[int, int]
"""A stream's serial number, and a frame of it."""
Key = tuple[Entry, Setup, str]
"""What a session runs and how, and a purpose that keeps it apart from others like it."""
ONE_AT_A_TIME = 2**26
"""From this size on, packing a model's weights again is better than holding them twice."""
_LARGE: weakref.WeakSet[Session] = weakref.WeakSet()
_SERIAL_NUMBERS = itertools.count(1)


class NoReference(Error):
    """There is nothing to compare with, as when stock refuses a model. The message says why."""


class StockDied(NoReference):
    """Stock gave no results, because it ended its process."""


class MissedFrames(Exception):
    """A frame cannot run yet, since its state comes of the frames from this one on."""


class Sample(NamedTuple):
    """The inputs of one run. It starts from the model's own state, unless it is a later `frame`."""

    inputs: Sequence[Array]
    name: str | None = None
    stream: Stream | None = None
    frame: int = 0
    serial: int = 0

    @classmethod
    def frames(cls, name: str | None, stream: Stream) -> Iterator[Sample]:
        """The runs of one sample, which keep their state from each to the next."""
        serial = next(_SERIAL_NUMBERS)
        return (cls(inputs, name, stream, frame, serial) for frame, inputs in enumerate(stream))

    def sent(self) -> Sample:
        """As a child process gets it. The stream stays here, where its files are open."""
        return self._replace(inputs=list(self.inputs), stream=None)


class Replay:
    """Reads a stream on from the last frame that was missed, so that time stays linear."""

    def __init__(self) -> None:
        self._next: Place = 0, 0
        self._rest: Iterator[Sequence[Array]] = iter(())

    def run(
        self, sample: Sample, run: Callable[[Sample], T], run_missed: Callable[[Sample], object]
    ) -> T:
        """What `run` makes of the sample, after any frames that it says it has missed."""
        try:
            return run(sample)
        except MissedFrames as missed:
            if sample.stream is None:  # in a child, whose parent has it
                raise
            (first,) = missed.args
        for frame in range(first, sample.frame):
            serial, start = self._next
            if serial != sample.serial or start > frame:
                start, self._rest = 0, iter(sample.stream)
            self._next = sample.serial, frame + 1
            inputs = next(itertools.islice(self._rest, frame - start, None))
            run_missed(sample._replace(inputs=inputs, frame=frame))
        return run(sample)


class Sessions:
    """Keeps a session for each entry, setup and purpose, in the state that a sample must find."""

    def __init__(self) -> None:
        self._open: dict[Key, Session] = {}
        self._last: dict[Key, Place] = {}
        self._replays: dict[Key, Replay] = defaultdict(Replay)

    def session(self, entry: Entry, setup: Setup, purpose: str = "") -> Session:
        if (key := (entry, setup, purpose)) not in self._open:
            self._open[key] = Session(entry, setup)
        return self._open[key]

    def run(
        self,
        entry: Entry,
        setup: Setup,
        sample: Sample,
        purpose: str = "",
        around: Around | None = None,
        earlier: Around | None = None,
    ) -> list[Array]:
        """The outputs. A session that missed frames of a stream first runs those, in `earlier`."""
        step = functools.partial(self._step, key := (entry, setup, purpose))
        return self._replays[key].run(sample, lambda x: step(x, around), lambda x: step(x, earlier))

    def run_once(self, entry: Entry, setup: Setup, inputs: Sequence[Array]) -> list[Array]:
        """For a model that will not be seen again, and so is not kept."""
        make_room()
        return Session(entry, setup).run(inputs)

    def _step(self, key: Key, sample: Sample, around: Around | None) -> list[Array]:
        serial, frame = self._last.get(key, (0, 0))
        first = frame + 1 if serial == sample.serial and frame < sample.frame else 0
        if first < sample.frame:
            raise MissedFrames(first)
        make_room(self._open.get(key))
        session = self.session(*key)
        if not sample.serial and len(session.entry.model.file) >= ONE_AT_A_TIME:
            _LARGE.add(session)
        if key in self._last and not sample.frame:
            session.reset()
        self._last[key] = sample.serial, sample.frame
        return session.run(list(sample.inputs), around=around)


class ChildSessions(Sessions):
    """The same in a child process, since stock's kernels can abort. A failure is a NoReference."""

    def __init__(self) -> None:
        super().__init__()
        self._worker = Worker()
        self._second_worker: Worker | None = None
        self._theirs = Sessions()
        self._setups: dict[Setup, Setup] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.stop()
        if self._second_worker:
            self._second_worker.stop()

    def second_worker(self, setup: Setup) -> Worker:
        """For a check that repeats a run of ours. Its sessions outlast the first one's restarts."""
        self._second_worker = self._second_worker or Worker(fresh=setup.needs_fresh_worker)
        return self._second_worker

    def share(self, entry: Entry, setup: Setup) -> tuple[Sessions, Entry, Setup]:
        """Make a model known to the child. That can restart it, so share many before a run."""
        setup = replace(setup, kernels="default")
        share = self._worker.share
        return share(self._theirs), share(entry), share(self._setups.setdefault(setup, setup))

    def forget(self) -> None:
        self._worker.forget()

    def run_once(self, entry: Entry, setup: Setup, inputs: Sequence[Array]) -> list[Array]:
        share, setup = self._worker.share, self._setups.setdefault(setup, setup)
        return self._ask(Sessions.run_once, share(self._theirs), entry, share(setup), inputs)

    def _step(self, key: Key, sample: Sample, around: Around | None) -> list[Array]:
        entry, setup, purpose = key
        return self._ask(_serve, *self.share(entry, setup), setup.kernels, purpose, sample.sent())

    def _ask(self, function: Callable[..., T], *arguments: Any) -> T:
        make_room()
        try:
            return self._worker.call(function, *arguments)
        except WorkerDied as death:
            raise StockDied(f"stock {death}") from None
        except (ModelError, OpError, RunError) as error:
            raise NoReference(f"stock refused it ({error})") from error


def make_room(running: Session | None = None) -> None:
    """Have every other session of a large model give up its weights, before a run or a fork."""
    for session in [each for each in _LARGE if each is not running]:
        session.release_weights()
        _LARGE.discard(session)


def _serve(
    sessions: Sessions, entry: Entry, setup: Setup, kernels: str, purpose: str, sample: Sample
) -> list[Array]:
    return sessions.run(entry, replace(setup, kernels=kernels), sample, purpose)
