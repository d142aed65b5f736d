"""Saving and printing the result of `run` and `compare`."""

from __future__ import annotations

from collections import Counter

from nnrun.job import DIFFERENT, RAN, Flags
from nnrun.text import field
from tflite_ext.backends.cpu import instruction_set
from tflite_ext.comparing.difference import Difference
from tflite_ext.comparing.report import Report, summary
from tflite_ext.io.array_files import save_arrays
from tflite_ext.model.entry import Entry
from tflite_ext.tools.runner import named_outputs


def deliver(report: Report, entry: Entry, flags: Flags) -> int:
    """Apply --dequantize and --output. Returns the exit status."""
    if flags.dequantize:
        report.outputs = named_outputs(entry, list(report.outputs.values()), dequantize=True)
    if flags.output:
        save_arrays(flags.output, report.outputs)
    return DIFFERENT if report.status == "mismatch" else RAN


def show_run(report: Report, flags: Flags) -> None:
    field("runtime", f"{report.runtime} {report.runtime_version}, {flags.kernels} kernels")
    by_backend: dict[str, Counter[str]] = {}
    for node in report.nodes:
        backend = (
            f"cpu ({instruction_set()})"
            if node.backend == "cpu" and instruction_set()
            else node.backend
        )
        by_backend.setdefault(backend, Counter())[node.op] += 1
    lines = [
        f"on {backend}: " + ", ".join(f"{count} {op}" for op, count in ops.items())
        for backend, ops in by_backend.items()
    ]
    field("our nodes", *lines or ["none"])
    differences = {found.name: found for found in report.differences}
    for name, array in report.outputs.items():
        facts = summary(name, array)
        figures = [
            f"{key} {facts[key]:.6g}"
            for key in ("min", "max", "mean")
            if isinstance(facts[key], int | float)
        ]
        figures += [
            f"{facts[key]} {word}"
            for key, word in (("nan", "NaN"), ("infinite", "infinite"))
            if facts[key]
        ]
        errors = describe(differences[name]) if name in differences else []
        field("output", f"{name}: {array.dtype}{list(array.shape)}", ", ".join(figures), *errors)
    if flags.output:
        field("saved", flags.output)


def show_verdict(report: Report) -> None:
    if report.samples > 1:
        differing = f"{report.mismatched_samples} of {report.samples} differ"
        field("samples", f"{differing}; shown is the worst, {report.sample}")
    if first := report.first_divergence:
        found = (
            first.isolated if first.isolated and not first.isolated.matches else first.accumulated
        )
        how = "on its own" if found is first.isolated else "with the error that reaches it"
        field(
            "diverges", f"first at {first}, {how}", *(describe(found) if found else ()), first.note
        )
    if report.blame:
        field("blame", report.blame)
    field(report.status, report.reason)


def describe(found: Difference) -> list[str | None]:
    if found.problem:
        return [f"differs in shape or type: {found.problem}"]
    if found.worst is None:
        return [
            "max error 0: identical" if found.matches else f"{found.mismatches} values differ",
            found.specials,
        ]
    steps = f" ({found.max_steps} steps)" if found.max_steps is not None else ""
    cosine = "" if found.cosine is None else f", cosine {found.cosine:.6f}"
    tolerance = f"atol {found.atol:.3g}, rtol {found.rtol:.3g}"
    worst = found.worst
    values = f"ours {worst.ours:.7g}, theirs {worst.reference:.7g}"
    return [
        f"max error {found.max_error:.3g}{steps}, mean {found.mean_error:.3g}{cosine}",
        f"{found.mismatches:,} of {found.count:,} beyond {tolerance}",
        None if found.matches else f"worst at {list(worst.index)}: {values}",
        found.specials,
    ]
