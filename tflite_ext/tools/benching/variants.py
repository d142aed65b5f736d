"""Several forms of one model side by side: size, speed, memory, and agreement with the first."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tflite_ext.comparing.difference import difference
from tflite_ext.comparing.tolerance import EXACT
from tflite_ext.core.errors import InputError, note
from tflite_ext.core.tensor import Array
from tflite_ext.io.input_files import Inputs
from tflite_ext.system.timing import speedup
from tflite_ext.tools.benching.measuring import first_run, ratio_figures, run_figures, time_cases
from tflite_ext.tools.job import Job
from tflite_ext.tools.runner import named_outputs

_real = functools.partial(named_outputs, dequantize=True)


def variant_rows(
    jobs: Sequence[Job], inputs: Inputs | None, seed: int, warmup: int, runs: int
) -> list[dict[str, Any]]:
    """A row for each model. All get the same data, each in its own quantisation."""
    first = jobs[0]
    samples = [first.one_sample(inputs, seed)]
    drawn = _real(replace(first.entry, outputs=first.entry.inputs), samples[0])
    shared = [job.read(inputs) if inputs is not None else _fitted(drawn, job) for job in jobs[1:]]
    for job, arrays in zip(jobs[1:], shared, strict=True):
        samples.append(job.one_sample(None, seed) if arrays is None else arrays)
    cases = [(job.entry, job.setup, arrays) for job, arrays in zip(jobs, samples, strict=True)]
    starts = [first_run(*case) for case in cases]
    *timings, again = time_cases([*cases, cases[0]], warmup, runs)  # a copy shows the noise
    expected = _real(first.entry, starts[0].outputs)
    rows = []
    for job, start, timing, arrays in zip(jobs, starts, timings, [None, *shared], strict=True):
        found = _real(job.entry, start.outputs)
        rows.append(
            {
                "model": job.entry.model.label,
                "size_bytes": len(job.entry.model.file),
                **run_figures(timing),
                **start.figures,
                **ratio_figures(None if job is first else speedup(timing, timings[0], again)),
                "outputs": None if arrays is None else _agreement(found, expected),
            }
        )
    return rows


def _fitted(drawn: Mapping[str, Array], job: Job) -> Sequence[Array] | None:
    """The first model's random data for another, or None if it takes other inputs."""
    has_same_names = {port.name for port in job.entry.inputs} == set(drawn)
    try:
        return job.read(drawn if has_same_names else list(drawn.values()))
    except InputError as error:
        note(f"{job.entry.model.label} gets data of its own, so nothing is compared: {error}")
        return None


def _agreement(found: Mapping[str, Array], expected: Mapping[str, Array]) -> list[dict[str, Any]]:
    """Outputs are paired by name if both models have the same names, and else by position."""
    partners = list(found) if found.keys() == expected.keys() else list(expected)
    rows = []
    for position, (name, values) in enumerate(found.items()):
        row: dict[str, Any] = {"name": name, "identical": False}
        rows.append(row)
        row |= dict.fromkeys(("max_error", "cosine", "sqnr_db", "problem"))
        if len(found) != len(expected):
            row["problem"] = f"{len(found)} outputs against {len(expected)}"
            continue
        gap = difference(name, values, expected[partners[position]], EXACT)
        row["identical"] = gap.matches
        # The figures are over finite values, and would flatter an output that has others.
        if not gap.matches and (problem := gap.problem or gap.specials):
            row["problem"] = problem
            continue
        row |= {"max_error": gap.max_error, "cosine": gap.cosine}
        if gap.relative_error and math.isfinite(gap.relative_error):
            row["sqnr_db"] = -20 * math.log10(gap.relative_error)
    return rows
