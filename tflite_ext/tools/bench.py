"""Timing a model on our ops beside stock, and finding where its time goes."""

from __future__ import annotations

import contextlib
import math
import statistics
import time
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from tflite_ext.backends.cpu import instruction_set
from tflite_ext.backends.gpu.fork import is_driver_claimed
from tflite_ext.bridge.execution.stopwatches import TimedSession
from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.bridge.keywords import Keywords, taking
from tflite_ext.bridge.stock.runtime import find_runtime
from tflite_ext.core.errors import Error, UsageError
from tflite_ext.core.tensor import Array
from tflite_ext.io.input_files import Inputs
from tflite_ext.io.random_data import suspecting_random_data
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import ModelSource, load_model
from tflite_ext.rewriting.twin import twin_of
from tflite_ext.system import host_os
from tflite_ext.system.files import StrPath, write_atomically
from tflite_ext.system.worker import call_in_worker
from tflite_ext.tools.fast_note import note_if_fast_pays
from tflite_ext.tools.job import Job
from tflite_ext.tools.profile import profile_rows

ROUNDS = 10
FirstRun = tuple[dict[str, Any], bytes | None]
"""The figures of a cold start, and a twin if the model needs one and has one."""


@taking(Keywords)
def bench(
    model: ModelSource,
    inputs: Inputs | None = None,
    *,
    warmup: int = 10,
    runs: int = 100,
    seed: int = 0,
    html: StrPath | None = None,
    builtins: str = "auto",
    **keywords: Unpack[Keywords],
) -> dict[str, Any]:
    """Time `invoke()`, ours and stock's in alternating rounds, and give the figures as a dict.

    Stock runs the model's twin where it has custom nodes. `html` is a file to write the figures to,
    as a page. The other keywords are `Runner`'s.
    """
    if runs < 1 or warmup < 0:
        raise UsageError(f"runs is {runs} and warmup is {warmup}; they must be at least 1 and 0")
    job = Job(model, builtins, **keywords)
    entry, setup, arrays = job.entry, job.setup, job.one_sample(inputs, seed)

    # Fresh processes show start-up and memory, and whether stock survives the model at all.
    with suspecting_random_data() if inputs is None else contextlib.nullcontext():
        # A forked child could not use a GPU that this process has used.
        fresh = is_driver_claimed(keywords.get("backend", "cpu"))
        ours, twin = call_in_worker(_first_run, entry, setup, arrays, fresh=fresh)
    stock_entry = entry.within(load_model(twin, label=entry.model.label)) if twin else entry
    stock: dict[str, Any] | None = None
    failure = None
    try:
        stock = call_in_worker(_first_run, stock_entry, setup.stock(), arrays)[0]
    except Error as error:
        failure = str(error)

    session = Session(entry, setup)
    sides = [(ours, session), *([(stock, Session(stock_entry, setup.stock()))] if stock else [])]
    # An interpreter of its own, since reading the clock at each step costs a little.
    timed = TimedSession(Session(entry, setup))
    *times, _ = _alternating([*(side for _, side in sides), timed], arrays, warmup, runs)
    for (figures, _), own in zip(sides, times, strict=True):
        figures |= {"median_ms": statistics.median(own), "p90_ms": float(np.percentile(own, 90))}
    note_if_fast_pays(session, lambda both: _alternating(both, arrays, 1, min(runs, ROUNDS)))
    result = {
        "runtime": session.runtime.name,
        "runtime_version": session.runtime.version,
        "instruction_set": instruction_set(),
        "warmup": warmup,
        "runs": runs,
        "ours": ours,
        "stock": stock,
        "stock_runs_twin": bool(twin),
        "stock_failure": failure,
        "speedup": stock["median_ms"] / ours["median_ms"] if stock else None,
        "break_even_runs": _break_even(ours, stock) if stock else None,
        **profile_rows(entry.model, timed.steps, session.running, runs),
    }
    if html is not None:
        data = {"inputs": "random", "seed": seed} if inputs is None else {"inputs": inputs}
        settings = job.described({**data, "warmup": warmup, "runs": runs, **keywords})
        _save_page(html, result, job.named(arrays), settings)
    return result


def _save_page(
    path: StrPath, result: dict[str, Any], inputs: dict[str, Array], settings: dict[str, str]
) -> None:
    from tflite_ext.comparing.pages.profile import profile_page

    with write_atomically(path) as file:
        file.write(profile_page(result, inputs, settings).encode())


def _first_run(entry: Entry, setup: Setup, inputs: Sequence[Array]) -> FirstRun:
    find_runtime(setup.runtime)  # both sides pay for the import, so neither is charged
    memory, start = host_os.peak_memory(), time.perf_counter()
    session = Session(entry, setup)
    session.feed(inputs)
    startup = time.perf_counter() - start
    session.invoke()
    figures = {"startup_ms": 1e3 * startup, "peak_memory_bytes": host_os.peak_memory() - memory}
    twin = twin_of(entry.model, session.claimed) if setup.settings else None
    return figures, twin.model.content if twin and twin.lowered and not twin.missing else None


def _alternating(
    sessions: Sequence[Session | TimedSession], inputs: Sequence[Array], warmup: int, runs: int
) -> list[list[float]]:
    times: list[list[float]] = [[] for _ in sessions]
    for session in sessions:
        session.feed(inputs)
        for _ in range(warmup):
            session.invoke()
    for share in np.array_split(range(runs), ROUNDS):
        for session, own in zip(sessions, times, strict=True):
            for _ in share:
                start = time.perf_counter()
                session.invoke()
                own.append(1e3 * (time.perf_counter() - start))
    return times


def _break_even(ours: dict[str, Any], stock: dict[str, Any]) -> int | None:
    """After how many runs our start-up has paid for itself. None if our runs are no faster."""
    gain: float = stock["median_ms"] - ours["median_ms"]
    return (
        max(0, math.ceil((ours["startup_ms"] - stock["startup_ms"]) / gain)) if gain > 0 else None
    )
