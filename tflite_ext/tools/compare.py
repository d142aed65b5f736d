"""Comparing a model's results on our ops with those of the stock interpreter."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Unpack

from tflite_ext.bridge.interpreters.session import Session
from tflite_ext.bridge.keywords import Keywords, taking
from tflite_ext.comparing.comparer import Comparer, combined, report_of
from tflite_ext.comparing.criteria import real_values
from tflite_ext.comparing.report import Report
from tflite_ext.comparing.running.sessions import ChildSessions, Sample
from tflite_ext.comparing.running.subject import Subject
from tflite_ext.comparing.tolerance import Bound, Bounds, Tolerances
from tflite_ext.core.errors import Error, UsageError, note, printable
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.io.array_files import save_arrays
from tflite_ext.io.expected import Expected
from tflite_ext.io.input_files import Inputs, folder_samples
from tflite_ext.io.labels import answers
from tflite_ext.io.random_data import suspecting_random_data
from tflite_ext.model.entry import Entry, by_name
from tflite_ext.model.extract import exposing, inner_tensors
from tflite_ext.model.load import ModelSource
from tflite_ext.system.files import StrPath
from tflite_ext.tools.checks import SHIPPED, Request
from tflite_ext.tools.job import Job
from tflite_ext.tools.streaming import StreamedSample

Progress = Callable[[int, int | None], object]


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
    stream: bool = False,
    hop: int | None = None,
    by_node: bool = True,
    every_signature: bool = False,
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
    runtime. `against="tensorflow"` checks our custom nodes against TensorFlow's kernels. `expect`
    has stored outputs or inner tensors to use in place of stock's, or is a folder of them.
    `min_cosine`, `min_sqnr` and `min_top1` are bounds for these.

    The outputs are those that `Runner` gives. Unless `builtins` is given, a further run holds our
    kernels against stock on the nodes that it leaves to stock. `every_signature` also checks the
    model's other signatures, on random data.

    `stream` cuts long inputs into frames as `Runner.stream` does, with `hop`. The outputs are then
    stacked along a new first axis, and the report names the first frame that differs.

    `run_only` reports on one run and compares nothing. `dump` is a .npz file to save every tensor
    in. `dequantize` gives those, and the report's outputs, as floats. The rest is as for `Runner`.
    """
    job = Job(model, "none" if against == "tensorflow" else builtins or "auto", **keywords)
    given = {"min_cosine": min_cosine, "min_sqnr": min_sqnr, "min_top1": min_top1}
    minimums = {name: bound for name, bound in given.items() if bound not in (None, {})}
    bounds, entry = Bounds(Tolerances.of(atol, rtol), minimums), job.entry
    if run_only and inputs is not None and folder_samples(entry, inputs):
        raise UsageError("`run_only` takes one sample, and not a folder")
    if run_only and (expect is not None or samples != 1 or bounds != Bounds()):
        raise UsageError("`run_only` takes no `expect`, `samples` or tolerance")
    if against is not None and (run_only or expect is not None):
        raise UsageError("`against` takes neither `expect` nor `run_only`")
    if minimums and against in (None, "tensorflow") and expect is None:
        raise UsageError(f"`{next(iter(minimums))}` needs `expect`, or `against` with layers")
    if dump is not None and Path(dump).suffix.lower() != ".npz":
        raise UsageError(f"`dump` is {printable(str(dump))}; it must be a .npz file")
    if hop is not None and not stream:
        raise UsageError("`hop` needs `stream`")
    if stream and (dump is not None or samples != 1):
        raise UsageError("`stream` takes neither `dump` nor `samples`")
    streamed = StreamedSample(job, inputs, hop, dequantize=dequantize) if stream else None
    request = Request(
        job.setup, bounds, against, expect, by_node, builtins is None, keywords, every_signature
    )
    is_random = inputs is None and not isinstance(samples, Iterable)
    with suspecting_random_data(is_random), ChildSessions() as child:
        if streamed:
            runs, keep = streamed.frames(progress), streamed.keep
        else:
            runs, keep = _counted(*job.samples(inputs, samples, seed), progress), None
        if run_only:
            report = _only_run(Subject(entry, job.setup, child, records=False), runs, keep)
        else:
            report = Comparer(*request.checks(entry, child)).report(runs, keep)
    report.unused_ops = job.unused_ops
    report.signatures_not_run = list(_other_signatures(entry))
    if every_signature and not run_only:
        _check_other_signatures(report, job, request, seed)
    if dump is not None:
        _dump(dump, job, report, dequantize=dequantize)
    if dequantize:
        report.outputs = _dequantized(entry.outputs, report.outputs)
        if against is None:  # another side's values have scales of their own
            report.references = _dequantized(entry.outputs, report.references)
    if streamed:
        report.outputs = streamed.outputs()
    seconds = streamed.stream.seconds_per_frame if streamed else None
    report.labels = answers(entry, report.outputs, is_stream=stream, frame_seconds=seconds)
    report.signature_names = {y.name: entry.signature_name(y, "outputs") for y in entry.outputs}
    data = {"inputs": "random", "seed": seed} if is_random else {"inputs": inputs}
    asked = {"against": against, "expect": expect, "atol": atol, "rtol": rtol, **minimums}
    report.settings = job.described({**data, **asked, **keywords})
    return report


def _only_run(
    subject: Subject,
    samples: Iterable[Sample],
    keep: Callable[[Sample, Sequence[Array]], object] | None,
) -> Report:
    for sample in samples:
        run = subject.run(sample)
        if keep:
            keep(sample, run.outputs)
    report = report_of(run)
    report.reason, report.unchecked = "no comparison was asked for", report.nodes
    return report


def _counted(
    samples: Iterable[tuple[str | None, Sequence[Array]]],
    total: int | None,
    progress: Progress | None,
) -> Iterator[Sample]:
    for done, (name, inputs) in enumerate(samples, 1):
        yield Sample(inputs, name)
        if progress:
            progress(done, total)


def _other_signatures(entry: Entry) -> dict[str, str | None]:
    """By name, the key of one for each subgraph that can be called. The main may have none."""
    keys = {0: None} | {each.subgraph: each.key for each in entry.model.root.signatures}
    return {"main" if key is None else key: key for n, key in keys.items() if n != entry.subgraph}


def _check_other_signatures(report: Report, job: Job, request: Request, seed: int) -> None:
    """One that cannot run, as for want of an op, stays among those that were not run."""
    reports = {SHIPPED: report}
    for name, key in _other_signatures(job.entry).items():
        try:
            other = job.at(key)
            sample = Sample(other.one_sample(None, seed), f"seed {seed}")
            with suspecting_random_data(), ChildSessions() as child:
                checks = request.for_signature(key).checks(other.entry, child)
                reports[f"signature '{printable(name)}'"] = Comparer(*checks).report([sample])
        except Error as error:
            note(f"signature '{printable(name)}' could not be run: {str(error).splitlines()[0]}")
        else:
            report.signatures_not_run.remove(name)
    asked_for = reports if request.against is not None else [SHIPPED] * (request.expect is not None)
    combined(reports, asked_for)


def _dump(path: StrPath, job: Job, report: Report, *, dequantize: bool) -> None:
    """Save the inputs, inner tensors and outputs of the report's sample, for `expect` to read."""
    entry, inner = job.entry, inner_tensors(job.entry)
    exposed = exposing(entry, [tensor.index for tensor in inner])
    values = Session(exposed, job.setup).run(list(report.inputs.values()))
    arrays = report.inputs | by_name(inner, values) | report.outputs
    ports = (*entry.inputs, *inner, *entry.outputs)
    save_arrays(path, _dequantized(ports, arrays) if dequantize else arrays)


def _dequantized(ports: Iterable[Tensor], arrays: Mapping[str, Array]) -> dict[str, Array]:
    """With the quantised ones among these tensors as floats, and all else as it is."""
    held = (port for port in ports if port.name in arrays)
    return {**arrays, **{port.name: real_values(port, arrays[port.name]) for port in held}}
