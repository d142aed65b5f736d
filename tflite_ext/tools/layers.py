"""The parts of `compare` that look at every layer. Most runs need none of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from tflite_ext.bridge.interpreters.session import Session
from tflite_ext.bridge.keywords import Keywords
from tflite_ext.comparing.layers.comparison import Comparison
from tflite_ext.comparing.layers.graph import Graph
from tflite_ext.comparing.layers.others import SecondRun, StoredTensors
from tflite_ext.comparing.layers.tally import real_values
from tflite_ext.comparing.report import Report
from tflite_ext.comparing.tolerance import Bound, Tolerances
from tflite_ext.io.array_files import save_arrays
from tflite_ext.io.expected import Expectations
from tflite_ext.model.extract import exposing, inner_tensors
from tflite_ext.model.load import ModelSource
from tflite_ext.system.files import StrPath
from tflite_ext.tools.job import Job, Sample
from tflite_ext.tools.runner import named_outputs


def layers_against_another(
    job: Job,
    samples: Iterable[Sample],
    against: ModelSource,
    tolerances: Tolerances,
    minimums: Mapping[str, Bound],
    keywords: Keywords,
) -> Report:
    other = SecondRun(
        Graph(job.entry),
        job.setup,
        against,
        signature=keywords.get("signature"),
        member=keywords.get("member"),
        resize=keywords.get("resize", False),
    )
    with other.worker:
        return Comparison(other, job.setup, tolerances, minimums).report(samples)


def layers_against_stored(
    job: Job,
    samples: Iterable[Sample],
    expected: Expectations,
    tolerances: Tolerances,
    minimums: Mapping[str, Bound],
) -> Report:
    other = StoredTensors(Graph(job.entry), expected)
    return Comparison(other, job.setup, tolerances, minimums).report(samples)


def dump_tensors(path: StrPath, job: Job, report: Report, *, dequantize: bool) -> None:
    """Save the inputs, inner tensors and outputs of the report's sample, for `expect` to read."""
    entry, inner = job.entry, inner_tensors(job.entry)
    opened = replace(exposing(entry, [tensor.index for tensor in inner]), outputs=tuple(inner))
    values = Session(opened, job.setup).run(list(report.inputs.values()))
    inputs = {
        port.name: real_values(port, value) if dequantize else value
        for port, value in zip(entry.inputs, report.inputs.values(), strict=True)
    }
    outputs = named_outputs(entry, list(report.outputs.values()), dequantize=dequantize)
    save_arrays(path, inputs | named_outputs(opened, values, dequantize=dequantize) | outputs)
