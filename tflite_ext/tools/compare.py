"""Comparing a model's results on our ops with those of the stock interpreter."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from tflite_ext.bridge.session import Setup
from tflite_ext.bridge.settings import Settings
from tflite_ext.comparing.comparison import Comparison
from tflite_ext.comparing.difference import Bound, Tolerances
from tflite_ext.comparing.report import BEST_TO_WORST, Report
from tflite_ext.comparing.stock import StockProcess
from tflite_ext.errors import UsageError
from tflite_ext.io.expected import Expected, expected_outputs
from tflite_ext.io.inputs import Inputs, fitted_inputs
from tflite_ext.io.random_data import random_inputs
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import ModelSource, load_model
from tflite_ext.resolver import OpResolver, OpSource
from tflite_ext.tensor import Array

Sample = tuple[str | None, Sequence[Array]]


def compare(
    model: ModelSource,
    inputs: Inputs | None = None,
    *,
    ops: Iterable[OpSource] = (),
    resolver: OpResolver | None = None,
    builtins: str = "all",
    backend: str = "cpu",
    device: str | int | None = None,
    num_threads: int | None = None,
    runtime: str | None = None,
    kernels: str = "default",
    signature: str | None = None,
    member: str | None = None,
    atol: Bound = None,
    rtol: Bound = None,
    expect: Expected | None = None,
    samples: int | Iterable[Inputs] = 1,
    seed: int = 0,
    by_node: bool = True,
) -> Report:
    """Run a model on our ops and on stock, and say whether, where and why they differ.

    With no `inputs`, `samples` is a number of seeded random inputs, or an iterable of inputs.
    `atol` and `rtol` are numbers for the float outputs, or mappings by output name. `expect` has
    stored outputs to use in place of stock's. The other keywords are `Runner`'s.
    """
    setup = Setup(
        Settings.of(ops, resolver, builtins, backend, device), runtime, kernels, num_threads
    )
    entry = Entry.of(load_model(model, member), signature)
    stream: Iterable[Sample]
    if inputs is not None:
        if samples != 1:
            raise UsageError("give either inputs or samples")
        stream = [(None, fitted_inputs(entry, inputs))]
    elif isinstance(samples, int | np.integer):
        stream = random_samples(entry, int(samples), seed)
    else:
        stream = ((f"sample {n}", fitted_inputs(entry, given)) for n, given in enumerate(samples))
    return compare_samples(entry, setup, stream, Tolerances.of(atol, rtol), expect, by_node=by_node)


def run_alone(entry: Entry, setup: Setup, inputs: Sequence[Array]) -> Report:
    report = Comparison(entry, setup, StockProcess(), Tolerances()).run(inputs)
    report.reason = "no comparison was asked for"
    return report


def random_samples(entry: Entry, count: int, seed: int) -> Iterator[Sample]:
    """Each sample has its own seed, so that it can be run again alone."""
    for own_seed in range(seed, seed + count):
        yield f"seed {own_seed}", random_inputs(entry, own_seed)


def compare_samples(
    entry: Entry,
    setup: Setup,
    samples: Iterable[Sample],
    tolerances: Tolerances,
    expect: Expected | None,
    *,
    by_node: bool,
) -> Report:
    """The report of the worst sample. Only that one is kept, so memory stays flat."""
    expected = None if expect is None else expected_outputs(entry, expect)
    worst: Report | None = None
    count = mismatched = 0
    with StockProcess() as stock:
        comparison = Comparison(entry, setup, stock, tolerances)
        for name, inputs in samples:
            if count and expected is not None:
                raise UsageError("expected outputs belong to one sample, but there are several")
            report = comparison.check(inputs, expected, by_node=by_node)
            report.sample = name
            count += 1
            mismatched += report.status == "mismatch"
            if worst is None or _severity(report) > _severity(worst):
                worst = report
    if worst is None:
        raise UsageError("there are no samples to compare")
    worst.samples, worst.mismatched_samples = count, mismatched
    return worst


def _severity(report: Report) -> tuple[int, float]:
    found = [*report.differences, *(c.isolated for c in report.node_checks if c.isolated)]
    rank = BEST_TO_WORST.index(report.status)
    return rank, max((difference.excess for difference in found), default=-math.inf)
