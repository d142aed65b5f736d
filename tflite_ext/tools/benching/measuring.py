"""Measuring sessions: a cold start in a process of its own, and warm runs in turns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tflite_ext.bridge.execution.stopwatches import TimedSession
from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.bridge.stock.runtime import find_runtime
from tflite_ext.core.tensor import Array
from tflite_ext.model.entry import Entry
from tflite_ext.model.model import Model
from tflite_ext.rewriting.twin import twin_of
from tflite_ext.system import host_os
from tflite_ext.system.timing import Key, Ratio, Timing, steadiest_clock, time_in_turns
from tflite_ext.system.worker import call_in_worker

ROUNDS = 15
SAMPLE_SECONDS = 2e-4  # a hundred times as long as reading the clock takes
Case = tuple[Entry, Setup, Sequence[Array]]
"""What to run, how, and on which inputs."""


class FirstRun(NamedTuple):
    """A cold start. `twin` is what stock must run in the model's place, if there is one."""

    figures: dict[str, Any]
    outputs: Sequence[Array]
    twin: Model | None


def first_run(entry: Entry, setup: Setup, inputs: Sequence[Array]) -> FirstRun:
    """A new process shows start-up and memory, and whether the runtime survives the model."""
    return call_in_worker(_first_run, entry, setup, inputs, fresh=setup.needs_fresh_worker)


def _first_run(entry: Entry, setup: Setup, inputs: Sequence[Array]) -> FirstRun:
    find_runtime(setup.runtime)  # both sides pay for the import, so neither is charged
    clock = steadiest_clock(is_one_thread=_is_on_one_core(setup))
    memory, start = host_os.peak_memory(), clock()
    session = fed(entry, setup, inputs)
    figures = {"startup_ms": 1e3 * (clock() - start)}
    outputs = session.run(inputs)
    figures["peak_memory_bytes"] = host_os.peak_memory() - memory
    twin = twin_of(entry.model, session.claimed) if setup.settings else None
    needed = twin.model if twin and twin.lowered and not twin.missing else None
    return FirstRun(figures, outputs, needed)


def fed(entry: Entry, setup: Setup, inputs: Sequence[Array]) -> Session:
    session = Session(entry, setup)
    session.feed(inputs)
    return session


def time_runs(
    sessions: Mapping[Key, Session | TimedSession], warmup: int, runs: int, *, rest: bool = True
) -> dict[Key, Timing]:
    """The sessions have been fed. Their threads need no `rest` if they share one interpreter."""
    plain = [session for session in sessions.values() if isinstance(session, Session)]
    ours = [node for session in plain if session.setup.settings for node in session.running]
    # An op in Python may wait, or have threads of its own.
    is_native = all(node.backend == "cpu" for node in ours)
    return time_in_turns(
        {key: session.invoke for key, session in sessions.items()},
        samples=runs,
        rounds=ROUNDS,
        warmup=warmup,
        sample_seconds=SAMPLE_SECONDS,
        clock=steadiest_clock(is_native and all(_is_on_one_core(s.setup) for s in plain)),
        threads=(rest and plain[0].setup.threads) or 1,
    )


def time_cases(cases: Iterable[Case], warmup: int, runs: int) -> list[Timing]:
    """Each gets a session of its own, and they take turns."""
    sessions = dict(enumerate(fed(*case) for case in cases))
    return list(time_runs(sessions, warmup, runs).values())


def _is_on_one_core(setup: Setup) -> bool:
    is_on_gpu = setup.settings and setup.settings.backend not in ("cpu", "numpy")
    return (setup.threads or 1) == 1 and not is_on_gpu


def run_figures(timing: Timing) -> dict[str, float]:
    slow = max(timing.median, float(np.percentile(timing.samples, 90)))
    return {"median_ms": 1e3 * timing.median, "p90_ms": 1e3 * slow}


def ratio_figures(ratio: Ratio | None) -> dict[str, Any]:
    return {
        "speedup": ratio and ratio.value,
        "speedup_range": ratio and [ratio.low, ratio.high],
        "within_noise": ratio and ratio.is_noise,
    }
