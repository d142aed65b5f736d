"""Comparing a model's results on our ops with those of the stock interpreter."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Unpack

from tflite_ext.bridge.fallback.policy import require_tensorflow
from tflite_ext.bridge.record import RanNode, ran_nodes
from tflite_ext.bridge.session import Session, Setup
from tflite_ext.comparing.findings import BEST_TO_WORST
from tflite_ext.comparing.judging.verdict import Judge
from tflite_ext.comparing.report import Report
from tflite_ext.comparing.running.sides import Sides
from tflite_ext.comparing.running.stock import StockProcess
from tflite_ext.comparing.tolerance import Bound, Tolerances
from tflite_ext.errors import UsageError
from tflite_ext.io.expected import Expected, expected_outputs
from tflite_ext.io.input_files import Inputs
from tflite_ext.io.random_data import suspecting_random_data
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import ModelSource
from tflite_ext.tensor import Array
from tflite_ext.tools.job import Job, Keywords, Sample, with_job_keywords
from tflite_ext.tools.runner import named_outputs

Progress = Callable[[int, int | None], object]


@with_job_keywords
def compare(
    model: ModelSource,
    inputs: Inputs | None = None,
    *,
    against: str | None = None,
    atol: Bound = None,
    rtol: Bound = None,
    expect: Expected | None = None,
    samples: int | Iterable[Inputs] = 1,
    seed: int = 0,
    by_node: bool = True,
    run_only: bool = False,
    dequantize: bool = False,
    progress: Progress | None = None,
    builtins: str = "all",
    **keywords: Unpack[Keywords],
) -> Report:
    """Run a model on our ops and on stock, and say whether, where and why they differ.

    `inputs` are `Runner.run`'s, or a folder with a file for each sample. With none, `samples` is a
    number of seeded random inputs, or an iterable of inputs. `progress(done, total)` is called
    after each. `atol` and `rtol` are numbers for the float outputs, or mappings by output name.
    `expect` has stored outputs to use in place of stock's, and `against="tensorflow"` checks our
    custom nodes against TensorFlow's kernels instead. `run_only` reports on one run and compares
    nothing. `dequantize` gives the report's outputs as floats. The other keywords are `Runner`'s.
    """
    job = Job(model, builtins, **keywords)
    tolerances = Tolerances.of(atol, rtol)
    entry, setup = job.entry, job.setup
    if run_only and (expect is not None or samples != 1):
        raise UsageError("`run_only` takes neither `expect` nor `samples`")
    if against is not None:
        if run_only or expect is not None:
            raise UsageError("`against` takes neither `expect` nor `run_only`")
        require_tensorflow("against", against)
    is_random = inputs is None and not isinstance(samples, Iterable)
    with suspecting_random_data() if is_random else contextlib.nullcontext():
        if run_only:
            report = run_alone(entry, setup, job.one_sample(inputs, seed))
        else:
            stream = _counted(*job.samples(inputs, samples, seed), progress)
            if against:
                from tflite_ext.comparing.judging.tensorflow import TensorFlowJudge

                report = worst_sample(TensorFlowJudge(entry, setup, tolerances).verdict, stream)
            else:
                report = compare_samples(entry, setup, stream, tolerances, expect, by_node=by_node)
    if dequantize:
        for arrays in filter(None, (report.outputs, report.references)):
            arrays |= named_outputs(entry, list(arrays.values()), dequantize=True)
    return report


def _counted(
    samples: Iterable[Sample], total: int | None, progress: Progress | None
) -> Iterator[Sample]:
    for done, sample in enumerate(samples, 1):
        yield sample
        if progress:
            progress(done, total)


def run_alone(entry: Entry, setup: Setup, inputs: Sequence[Array]) -> Report:
    session = Session(entry, setup)
    outputs = named_outputs(entry, session.run(inputs))
    nodes = ran_nodes(record for record in session.running if record.runs)
    runtime, reason = session.runtime, "no comparison was asked for"
    return Report("skipped", reason, runtime.name, runtime.version, nodes, outputs, unchecked=nodes)


def compare_samples(
    entry: Entry,
    setup: Setup,
    samples: Iterable[Sample],
    tolerances: Tolerances,
    expect: Expected | None,
    *,
    by_node: bool,
) -> Report:
    """The report of the sample that is furthest from stock, or from the expected outputs."""
    expected = None if expect is None else functools.partial(expected_outputs, entry, expect)
    with StockProcess() as stock:
        judge = Judge(Sides(entry, setup, stock), tolerances, by_node=by_node)
        samples = samples if expected is None else _only_one(samples)
        return worst_sample(lambda inputs: judge.verdict(inputs, expected), samples)


def _only_one(samples: Iterable[Sample]) -> Iterator[Sample]:
    for count, sample in enumerate(samples):
        if count:
            raise UsageError("expected outputs belong to one sample, but there are several")
        yield sample


def worst_sample(verdict: Callable[[Sequence[Array]], Report], samples: Iterable[Sample]) -> Report:
    """Only the worst report is kept, so memory stays flat."""
    worst: Report | None = None
    count = mismatched = 0
    unchecked: dict[RanNode, None] = {}
    for name, inputs in samples:
        report = verdict(inputs)
        report.sample = name
        count += 1
        unchecked |= dict.fromkeys(report.unchecked)
        mismatched += report.status == "mismatch"
        if worst is None or _severity(report) > _severity(worst):
            worst = report
    if worst is None:
        raise UsageError("there are no samples to compare")
    worst.samples, worst.mismatched_samples = count, mismatched
    worst.unchecked = list(unchecked)
    return worst


def _severity(report: Report) -> tuple[int, float, float]:
    found = [*report.differences, *(c.isolated for c in report.node_checks if c.isolated)]
    excess, error = max(((each.excess, each.max_error) for each in found), default=(-math.inf, 0))
    return BEST_TO_WORST.index(report.status), excess, error
