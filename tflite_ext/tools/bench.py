"""Timing a model on our ops beside stock, or beside other models, and where its time goes."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

from tflite_ext.backends.cpu import instruction_set
from tflite_ext.bridge.execution.stopwatches import TimedSession
from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.bridge.keywords import Keywords, taking
from tflite_ext.bridge.stock.runtime import find_runtime
from tflite_ext.core.errors import Error, UsageError, note
from tflite_ext.core.tensor import Array
from tflite_ext.io.input_files import Inputs
from tflite_ext.io.random_data import suspecting_random_data
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import ModelSource
from tflite_ext.model.schema import TYPE_NAMES
from tflite_ext.system.files import StrPath, write_atomically
from tflite_ext.system.timing import speedup
from tflite_ext.system.worker import call_in_worker
from tflite_ext.tools.benching.measuring import (
    fed,
    first_run,
    ratio_figures,
    run_figures,
    time_cases,
    time_runs,
)
from tflite_ext.tools.benching.parts import seconds_alone
from tflite_ext.tools.benching.profile import profile_rows, step_times
from tflite_ext.tools.job import Job

WORTHWHILE_GAIN = 1.2
CALL_MS = 0.001
"""About what a call from Python takes, whatever the model."""


@taking(Keywords)
def bench(
    model: ModelSource | list[ModelSource] | tuple[ModelSource, ...],
    inputs: Inputs | None = None,
    *,
    warmup: int = 10,
    runs: int = 100,
    seed: int = 0,
    html: StrPath | None = None,
    builtins: str = "auto",
    **keywords: Unpack[Keywords],
) -> dict[str, Any]:
    """Time `invoke()`, ours and stock's in shuffled rounds, and give the figures as a dict.

    Stock runs the model's twin where it has custom nodes. A list of models sets them side by side
    instead, under the key `models`. `html` is a file to write the figures to, as a page. The other
    keywords are `Runner`'s.
    """
    if runs < 1 or warmup < 0:
        raise UsageError(f"runs is {runs} and warmup is {warmup}; they must be at least 1 and 0")
    sources = model if isinstance(model, list | tuple) else [model]
    if not sources:
        raise UsageError("the list of models is empty")
    jobs = [Job(source, builtins, **keywords) for source in sources]
    job, runtime = jobs[0], find_runtime(jobs[0].setup.runtime)
    result: dict[str, Any] = {
        "runtime": runtime.name,
        "runtime_version": runtime.version,
        "instruction_set": instruction_set(),
        "warmup": warmup,
        "runs": runs,
    }
    arrays = job.one_sample(inputs, seed)
    with suspecting_random_data(inputs is None):
        if sources is model:
            from tflite_ext.tools.benching.variants import variant_rows

            result["models"] = variant_rows(jobs, inputs, seed, warmup, runs)
        else:
            result |= _beside_stock(job.entry, job.setup, arrays, warmup, runs)
    if html is not None:
        from tflite_ext.comparing.pages.profile import profile_page

        data = {"inputs": "random", "seed": seed} if inputs is None else {"inputs": inputs}
        settings = job.described({**data, "warmup": warmup, "runs": runs, **keywords})
        with write_atomically(html) as file:
            file.write(profile_page(result, job.named(arrays), settings).encode())
    return result


def _beside_stock(
    entry: Entry, setup: Setup, inputs: Sequence[Array], warmup: int, runs: int
) -> dict[str, Any]:
    ours, _, twin = first_run(entry, setup, inputs)
    on_stock = entry.within(twin) if twin else entry, setup.stock(), inputs
    try:
        stock, failure = first_run(*on_stock).figures, None
    except Error as error:
        stock, failure = None, str(error)

    session = fed(entry, setup, inputs)
    # An interpreter of its own, since reading the clock at each step costs a little.
    stepwise = TimedSession(Session(entry, setup))
    stepwise.feed(inputs)
    sessions: dict[str, Session | TimedSession] = {"ours": session, "stepwise": stepwise}
    if stock:
        sessions |= {"stock": fed(*on_stock), "again": fed(*on_stock)}
    timings = time_runs(sessions, warmup, runs)
    del sessions

    ours, ratio = run_figures(timings["ours"]) | ours, None
    if stock:
        stock = run_figures(timings["stock"]) | stock
        ratio = speedup(timings["ours"], timings["stock"], timings["again"])
        if not session.running and ours["median_ms"] < stock["median_ms"] + CALL_MS:
            ratio = ratio._replace(is_noise=True)  # both sides ran stock's kernels
    _note_if_fast_pays(session, inputs)
    alone = seconds_alone(session, stepwise.steps)
    times = step_times(stepwise.steps, warmup, timings["stepwise"].median)
    return {
        "ours": ours,
        "stock": stock,
        "stock_runs_twin": bool(twin),
        "stock_failure": failure,
        **ratio_figures(ratio),
        "break_even_runs": _break_even(ours, stock) if stock and session.running else None,
        **profile_rows(entry.model, times, session.running, alone),
    }


def _break_even(ours: dict[str, Any], stock: dict[str, Any]) -> int | None:
    """After how many runs our start-up has paid for itself. None if our runs are no faster."""
    gain: float = stock["median_ms"] - ours["median_ms"]
    cost: float = ours["startup_ms"] - stock["startup_ms"]
    return max(0, math.ceil(cost / gain)) if gain > 0 else None


def _note_if_fast_pays(session: Session, inputs: Sequence[Array]) -> None:
    """Time the two kernel sets, where they differ. A worker does it, since stock can abort."""
    entry, setup = session.entry, session.setup
    types = {TYPE_NAMES[t.type] for graph in entry.model.root.subgraphs for t in graph.tensors}
    is_default = setup.kernels == "default" and session.runtime.profile.default_omits_8_bit_xnnpack
    if not is_default or types.isdisjoint(("int8", "uint8")):
        return
    cases = [(entry, each, inputs) for each in (replace(setup, kernels="fast"), setup, setup)]
    with contextlib.suppress(Error):
        gain = speedup(*call_in_worker(time_cases, cases, 1, 5))
        if gain.low >= WORTHWHILE_GAIN:
            note(
                f'with `kernels="fast"` this model runs {gain.value:.1f} times as fast, '
                "but each layer's results can move by a step"
            )
