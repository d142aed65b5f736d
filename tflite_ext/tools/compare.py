"""Comparing a model's results on our ops with those of the stock interpreter."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from tflite_ext.bridge.fallback.policy import require_tensorflow
from tflite_ext.bridge.interpreters.session import Session
from tflite_ext.bridge.keywords import Keywords, taking
from tflite_ext.bridge.placement.record import RanNode, ran_nodes
from tflite_ext.comparing.findings import BEST_TO_WORST
from tflite_ext.comparing.references.stock import Judge
from tflite_ext.comparing.report import Report
from tflite_ext.comparing.running.sides import Sides
from tflite_ext.comparing.running.stock import StockProcess
from tflite_ext.comparing.tolerance import Bound, Tolerances
from tflite_ext.core.errors import UsageError, printable
from tflite_ext.core.tensor import Array
from tflite_ext.io.expected import Expectations, Expected
from tflite_ext.io.input_files import Inputs
from tflite_ext.io.random_data import suspecting_random_data
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import ModelSource
from tflite_ext.system.files import StrPath
from tflite_ext.tools.job import Job, Sample
from tflite_ext.tools.runner import named_outputs

Progress = Callable[[int, int | None], object]
Verdict = Callable[[str | None, Sequence[Array]], Report]


@taking(Keywords)
def compare(
    model: ModelSource,
    inputs: Inputs | None = None,
    *,
    against: ModelSource | None = None,
    atol: Bound = None,
    rtol: Bound = None,
    min_cosine: Bound = None,
    min_sqnr: Bound = None,
    min_top1: Bound = None,
    expect: Expected | None = None,
    samples: int | Iterable[Inputs] = 1,
    seed: int = 0,
    by_node: bool = True,
    run_only: bool = False,
    dequantize: bool = False,
    dump: StrPath | None = None,
    progress: Progress | None = None,
    builtins: str | None = None,
    **keywords: Unpack[Keywords],
) -> Report:
    """Run a model on our ops and on stock, and say whether, where and why they differ.

    `inputs` are `Runner.run`'s, or a folder with a file for each sample. With none, `samples` is a
    number of seeded random inputs, or an iterable of inputs. `progress(done, total)` is called
    after each. `atol` and `rtol` are numbers for the float outputs, or mappings by output name.

    `against` compares every layer with another model, a kernel set such as "reference", or a
    runtime; `builtins` then defaults to "auto", and otherwise to "all". `against="tensorflow"`
    checks our custom nodes against TensorFlow's kernels. `expect` has stored outputs or inner
    tensors to use in place of stock's, or is a folder of them. `min_cosine`, `min_sqnr` and
    `min_top1` are bounds for these.

    `run_only` reports on one run and compares nothing. `dump` is a .npz file to save every tensor
    in. `dequantize` gives those, and the report's outputs, as floats. The rest is as for `Runner`.
    """
    is_by_layer = against is not None and against != "tensorflow"
    if builtins is None:
        builtins = "auto" if is_by_layer else "all"
    job = Job(model, builtins, **keywords)
    tolerances = Tolerances.of(atol, rtol)
    given = {"min_cosine": min_cosine, "min_sqnr": min_sqnr, "min_top1": min_top1}
    minimums = {name: bound for name, bound in given.items() if bound not in (None, {})}
    entry, setup = job.entry, job.setup
    if run_only and (expect is not None or samples != 1):
        raise UsageError("`run_only` takes neither `expect` nor `samples`")
    if against is not None and (run_only or expect is not None):
        raise UsageError("`against` takes neither `expect` nor `run_only`")
    if against == "tensorflow":
        require_tensorflow("against", against)
    if minimums and not is_by_layer and expect is None:
        raise UsageError(f"`{next(iter(minimums))}` needs `expect`, or `against` with layers")
    if dump is not None and Path(dump).suffix.lower() != ".npz":
        raise UsageError(f"`dump` is {printable(str(dump))}; it must be a .npz file")
    is_random = inputs is None and not isinstance(samples, Iterable)
    with suspecting_random_data() if is_random else contextlib.nullcontext():
        if run_only:
            report = _run_only(job, job.one_sample(inputs, seed))
        else:
            stream = _counted(*job.samples(inputs, samples, seed), progress)
            if against is None:
                report = _against_stock_or_stored(
                    job, stream, tolerances, minimums, expect, by_node
                )
            elif is_by_layer:
                from tflite_ext.tools.layers import layers_against_another

                report = layers_against_another(
                    job, stream, against, tolerances, minimums, keywords
                )
            else:
                from tflite_ext.comparing.references.tensorflow import TensorFlowJudge

                judge = TensorFlowJudge(entry, setup, tolerances)
                report = _worst_sample(job, lambda _, arrays: judge.verdict(arrays), stream)
    if dump is not None:
        from tflite_ext.tools.layers import dump_tensors

        dump_tensors(dump, job, report, dequantize=dequantize)
    if dequantize:
        report.outputs = _dequantized(entry, report.outputs)
        if against is None:  # another side's values have scales of their own
            report.references = _dequantized(entry, report.references)
    report.signature_names = {y.name: entry.signature_name(y, "outputs") for y in entry.outputs}
    data = {"inputs": "random", "seed": seed} if is_random else {"inputs": inputs}
    bounds = {"against": against, "expect": expect, "atol": atol, "rtol": rtol, **minimums}
    report.settings = job.described({**data, **bounds, **keywords})
    return report


def _dequantized(entry: Entry, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """With the entry's quantised outputs as floats, and all else as it is."""
    held = replace(entry, outputs=tuple(port for port in entry.outputs if port.name in arrays))
    values = [arrays[port.name] for port in held.outputs]
    return {**arrays, **named_outputs(held, values, dequantize=True)}


def _counted(
    samples: Iterable[Sample], total: int | None, progress: Progress | None
) -> Iterator[Sample]:
    for done, sample in enumerate(samples, 1):
        yield sample
        if progress:
            progress(done, total)


def _run_only(job: Job, inputs: Sequence[Array]) -> Report:
    session = Session(job.entry, job.setup)
    outputs = named_outputs(job.entry, session.run(inputs))
    nodes = ran_nodes(record for record in session.running if record.runs)
    runtime, reason = session.runtime, "no comparison was asked for"
    report = Report("skipped", reason, runtime.name, runtime.version, nodes, outputs)
    report.unchecked, report.inputs = nodes, job.named(inputs)
    return report


def _against_stock_or_stored(
    job: Job,
    samples: Iterable[Sample],
    tolerances: Tolerances,
    minimums: Mapping[str, Bound],
    expect: Expected | None,
    by_node: bool,
) -> Report:
    """The report of the sample that is furthest from stock, or from the expected values."""
    expected = None if expect is None else Expectations(job.entry, expect)
    if expected and (expected.inner or minimums):
        from tflite_ext.tools.layers import layers_against_stored

        report = layers_against_stored(job, samples, expected, tolerances, minimums)
    else:
        with StockProcess() as stock:
            judge = Judge(Sides(job.entry, job.setup, stock), tolerances, by_node=by_node)

            def verdict(name: str | None, inputs: Sequence[Array]) -> Report:
                stored = functools.partial(expected.values, name) if expected else None
                return judge.verdict(inputs, stored)

            report = _worst_sample(job, verdict, samples)
    if expected:
        expected.note_unused()
    return report


def _worst_sample(job: Job, verdict: Verdict, samples: Iterable[Sample]) -> Report:
    """Only the worst report is kept, so memory stays flat."""
    worst: Report | None = None
    count = mismatched = 0
    unchecked: dict[RanNode, None] = {}
    for name, inputs in samples:
        report = verdict(name, inputs)
        report.sample, report.inputs = name, job.named(inputs)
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
