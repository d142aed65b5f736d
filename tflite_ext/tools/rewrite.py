"""Rewriting a model's custom nodes as builtins, or the reverse."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Unpack

from tflite_ext.bridge.interpreters.session import Setup
from tflite_ext.bridge.keywords import Keywords, taking
from tflite_ext.bridge.stock.runtime import find_runtime
from tflite_ext.comparing.comparer import verdict_on
from tflite_ext.comparing.findings import BEST_TO_WORST, Status
from tflite_ext.comparing.references.stock import NONE_RAN, Stock
from tflite_ext.comparing.running.twin import StockTwin
from tflite_ext.comparing.tolerance import Bound, Bounds, Tolerances
from tflite_ext.core.errors import MissingOpsError, UsageError, printable
from tflite_ext.exporting.portable import Case, portable_twin
from tflite_ext.io.input_files import Inputs
from tflite_ext.io.random_data import random_inputs, suspecting_random_data
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import ModelSource
from tflite_ext.model.model import Model, NodeKey
from tflite_ext.model.parts import entry_alone, subgraphs_of
from tflite_ext.rewriting.custom_form import custom_form
from tflite_ext.rewriting.tidying import tidied
from tflite_ext.rewriting.twin import Twin
from tflite_ext.system.files import StrPath, write_atomically
from tflite_ext.tools.job import Job


@dataclass(frozen=True)
class RewrittenNode:
    """A node that `rewrite` replaced, or that had to stay as it was, for the `reason` given."""

    index: int
    op: str
    subgraph: int
    reason: str | None = None


@dataclass(frozen=True)
class Rewrite:
    """A rewritten model. `status` and `reason` are the verdict of running it and the original."""

    content: bytes = field(repr=False)
    rewritten: list[RewrittenNode]
    remaining: list[RewrittenNode]
    status: Status
    reason: str

    def save(self, path: StrPath) -> None:
        """Write the rewritten model. An earlier file stays until this one is whole."""
        with write_atomically(path) as file:
            file.write(self.content)


@taking(Keywords)
def rewrite(
    model: ModelSource,
    to: str,
    inputs: Inputs | None = None,
    *,
    atol: Bound = None,
    rtol: Bound = None,
    seed: int = 0,
    **keywords: Unpack[Keywords],
) -> Rewrite:
    """Rewrite a model `to` "builtin" nodes, which need no plugin, or to our "custom" ones.

    Both models are run through every signature, on random data. `inputs` replace that for the
    main one, or for `signature`, and their shapes are the ones that nodes are lowered for.
    """
    if to not in ("builtin", "custom"):
        raise UsageError(f"to is {to!r}; it must be builtin or custom")
    job = Job(model, "none" if to == "builtin" else "auto", **keywords)
    original, setup, tolerances = job.entry.model, job.setup, Tolerances.of(atol, rtol)
    cases = cases_of(job, inputs, seed)
    with suspecting_random_data(not all(case.is_given for case in cases)):
        if to == "builtin":
            twin = portable_twin(cases, setup)
            custom, result = original, twin.model
        else:
            form = custom_form(original, find_runtime(setup.runtime).profile)
            twin = Twin(original, form.replaced, form.refused)  # the original is the result's twin
            custom = result = form.model
        status, reason = _verdict(cases, setup, custom, twin, tolerances, to)

    def listed(keys: Iterable[NodeKey]) -> list[RewrittenNode]:
        return [RewrittenNode(k[1], original.node(k).name, k[0], twin.missing.get(k)) for k in keys]

    content = (tidied(result) if twin.lowered else result).content
    return Rewrite(content, listed(twin.lowered), listed(sorted(twin.missing)), status, reason)


def cases_of(job: Job, inputs: Inputs | None, seed: int) -> list[Case]:
    """One for each subgraph that a user can call, with the job's own first."""
    model = job.entry.model
    own = random_inputs(job.entry, seed, job.setup) if inputs is None else job.read(inputs)
    cases = [Case(job.entry, own, is_given=inputs is not None)]
    keys = {0: None} | {signature.subgraph: signature.key for signature in model.root.signatures}
    for entry in (Entry.of(model, key) for n, key in keys.items() if n != job.entry.subgraph):
        drawn = random_inputs(entry_alone(entry), seed, job.setup)
        cases.append(Case(entry, drawn, is_given=False))
    return cases


def _verdict(
    cases: Sequence[Case], setup: Setup, custom: Model, twin: Twin, tolerances: Tolerances, to: str
) -> tuple[Status, str]:
    """The model with the custom nodes is our side, and the one with the builtins is the other.

    Only the first case runs in the whole models, or the work would be the square of the cases.
    """
    if not twin.lowered:
        return "skipped", "no node was rewritten, so the model is unchanged"
    assert setup.settings
    # Stock can be wrong on the builtins that are raised, so our ops run those of the original too.
    builtins = "all" if to == "custom" else "none"
    setup = replace(setup, settings=setup.settings._replace(builtins=builtins))
    shares_ops = to == "custom" or bool(twin.missing)
    keys = {signature.subgraph: signature.key for signature in custom.root.signatures}
    reports = []
    try:
        for case in cases:
            ours, other, place = case.entry.within(custom), twin, ""
            if case is not cases[0]:
                key = keys.get(ours.subgraph)
                name = "the main subgraph" if key is None else f"signature '{printable(key)}'"
                place = f"in {name}, whose subgraphs are counted from 0: "
                ours, other = entry_alone(ours), twin.part(subgraphs_of(ours))
            stock = Stock(ours, Bounds(tolerances), StockTwin(other, shares_ops=shares_ops))
            report = verdict_on(ours, setup, case.inputs, stock)
            if stock.twin.failure and not report.references:
                return "mismatch", place + stock.twin.failure
            if report.status != "match":
                report.reason = place + report.reason
            reports.append(report)
    except MissingOpsError as error:
        return "skipped", f"the model cannot run without {', '.join(map(repr, error.names))}"
    reports = [r for r in reports if r.status == "mismatch" or NONE_RAN not in r.reason] or reports
    worst = max(reports, key=lambda report: BEST_TO_WORST.index(report.status))
    return worst.status, worst.reason + (f"; {worst.blame}" if worst.blame else "")
