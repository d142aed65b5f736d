"""Rewriting a model's custom nodes as builtins, or the reverse."""

from __future__ import annotations

import contextlib
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Unpack

from tflite_ext.bridge.runtime import find_runtime
from tflite_ext.bridge.session import Session, Setup
from tflite_ext.bridge.survey import stock_has
from tflite_ext.comparing.findings import BEST_TO_WORST, Status
from tflite_ext.comparing.judging.verdict import Judge
from tflite_ext.comparing.running.sides import Sides
from tflite_ext.comparing.running.stock import StockProcess
from tflite_ext.comparing.tolerance import Bound, Tolerances
from tflite_ext.errors import MissingOpsError, OpError, UsageError
from tflite_ext.files import StrPath, write_atomically
from tflite_ext.hosts import Profile
from tflite_ext.io.input_files import Inputs
from tflite_ext.io.inputs import note
from tflite_ext.io.random_data import random_inputs
from tflite_ext.lowering.twin import Twin, twin_of
from tflite_ext.model.editor import ModelEditor
from tflite_ext.model.entry import Entry, listing
from tflite_ext.model.load import ModelSource, load_model
from tflite_ext.model.model import Model, NodeKey
from tflite_ext.ops.registry import shipped_builtin
from tflite_ext.resolver import instantiate
from tflite_ext.tensor import Array
from tflite_ext.tools.job import Job, Keywords, with_job_keywords

Cases = Sequence[tuple[Entry, list[Array]]]


@dataclass(frozen=True)
class RewrittenNode:
    """`reason` is set for a node that had to stay as it was."""

    index: int
    op: str
    subgraph: int
    reason: str | None = None


@dataclass(frozen=True)
class Rewrite:
    """`status` and `reason` are the verdict of running both models."""

    content: bytes = field(repr=False)
    rewritten: list[RewrittenNode]
    remaining: list[RewrittenNode]
    status: Status
    reason: str

    def save(self, path: StrPath) -> None:
        """Write the rewritten model. An earlier file stays until this one is whole."""
        with write_atomically(path) as file:
            file.write(self.content)


@with_job_keywords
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
    """`to` is "builtin", for a model that needs no plugin, or "custom", for the reverse.

    Both models are run through every signature, on random data. `inputs` replace that for the
    main one, or for `signature`, and their shapes are the ones that nodes are lowered for.
    """
    if to not in ("builtin", "custom"):
        raise UsageError(f"to is {to!r}; it must be builtin or custom")
    job = Job(model, "none" if to == "builtin" else "auto", **keywords)
    chosen, setup, original = job.entry, job.setup, job.entry.model
    entries = {s.subgraph: Entry.of(original, s.key) for s in original.root.signatures}
    entries |= {0: Entry.of(original)} | {chosen.subgraph: chosen}
    given = {} if inputs is None else {chosen: job.read(inputs)}
    cases = [
        (entry, given.get(entry) or random_inputs(entry, seed, setup)) for entry in entries.values()
    ]
    if to == "builtin":
        twin = _lowered(original, cases, setup)
        _freeze_shapes(twin, cases, given)
    else:
        twin = _raised(original, find_runtime(setup.runtime).profile)
    status, reason = _verdict(cases, setup, twin, Tolerances.of(atol, rtol), to)

    def listed(keys: Iterable[NodeKey]) -> list[RewrittenNode]:
        return [RewrittenNode(k[1], original.node(k).name, k[0], twin.missing.get(k)) for k in keys]

    return Rewrite(
        twin.model.content, listed(twin.lowered), listed(sorted(twin.missing)), status, reason
    )


def _lowered(model: Model, cases: Cases, setup: Setup) -> Twin:
    """Each entry runs first, since only that shows the shapes that its nodes really have."""
    sessions = [Session(entry, setup) for entry, _ in cases]
    for session, (_, inputs) in zip(sessions, cases, strict=True):
        with contextlib.suppress(MissingOpsError):  # they are listed below
            session.run(inputs)
    records = [record for session in sessions for record in session.claimed]
    records.sort(key=lambda record: (record.runs > 0, record.node is not None))
    twin = twin_of(model, records)  # the last record of a node counts
    claimed = {record.key for record in records}
    for node in model.nodes():
        if node.is_custom and node.key not in claimed and not stock_has(node, sessions[0].runtime):
            twin.missing[node.key] = "nothing implements it"
    if twin.approximate:
        first = model.node(min(twin.approximate))
        note(f"the builtins for {first} go through float, so results can be one step apart")
    return twin


def _freeze_shapes(twin: Twin, cases: Cases, given: Container[Entry]) -> None:
    """A twin that holds for one shape only must not claim dynamic dimensions."""
    if not twin.fixed_shapes:
        return
    editor = ModelEditor(twin.model)
    called = {subgraph for subgraph, _ in twin.fixed_shapes} - {e.subgraph for e, _ in cases}
    for entry, inputs in cases:
        if not (keys := [key for key in twin.fixed_shapes if key[0] in {entry.subgraph, *called}]):
            continue
        node = entry.model.node(min(keys))
        if entry not in given and any(-1 in port.shape_signature[1:] for port in entry.inputs):
            raise UsageError(
                f"the builtins for {node} hold for one input shape only, and the model leaves "
                f"it open ({listing(entry.inputs)}); give an input of the shape that you need"
            )
        graph = editor.graphs[entry.subgraph]
        for port, x in zip(entry.inputs, inputs, strict=True):
            stored = graph.tensors[port.index]
            graph.tensors[port.index] = replace(stored, shape=x.shape, shape_signature=())
        shapes = ", ".join(str(list(x.shape)) for x in inputs)
        note(f"the builtins for {node} hold only for inputs of {shapes}; do not resize the result")
    twin.model = load_model(editor.write(), label=twin.model.label)


def _raised(model: Model, host: Profile) -> Twin:
    result = Twin(model)
    editor = ModelEditor(model)
    for stored in model.nodes():
        source = None if stored.is_custom else shipped_builtin(stored.name)
        if source is None or source.name == source.builtin:  # no custom node has such a name
            continue
        node, graph = stored.described(host), editor.graphs[stored.subgraph]
        try:
            # With dynamic dimensions, the declared shapes say nothing about the real ones.
            if all(x and (-1 not in x.shape_signature or x.dtype.hasobject) for x in node.inputs):
                instantiate(source).prepare(node)
        except OpError as error:
            result.missing[stored.key] = str(error)
            continue
        graph.add_custom(node.name, node.inputs, node.outputs, node.options)
        graph.nodes[stored.index] = graph.nodes.pop()
        result.lowered.append(stored.key)
    if result.lowered:
        result.model = load_model(editor.write(), label=f"the rewritten {model.label}")
    return result


def _verdict(
    cases: Cases, setup: Setup, twin: Twin, tolerances: Tolerances, to: str
) -> tuple[Status, str]:
    """The model with the custom nodes is our side, and the one with the builtins is the other."""
    if not twin.lowered:
        return "skipped", "no node was rewritten, so the model is unchanged"
    assert setup.settings
    # Stock can be wrong on the builtins that are raised, so our ops run those of the original too.
    builtins = "all" if to == "custom" else "none"
    setup = replace(setup, settings=replace(setup.settings, builtins=builtins))
    shares_ops = to == "custom" or bool(twin.missing)
    reports = []
    try:
        with StockProcess() as stock:
            for entry, inputs in cases:
                ours, other = entry, twin
                if to == "custom":
                    ours, other = entry.within(twin.model), replace(twin, model=entry.model)
                sides = Sides(ours, setup, stock, other, shares_ops=shares_ops)
                judge = Judge(sides, tolerances, by_node=True)
                reports.append(judge.verdict(inputs))
                if judge.stock_failure:
                    return "mismatch", judge.stock_failure
    except MissingOpsError as error:
        return "skipped", f"the model cannot run without {', '.join(map(repr, error.names))}"
    reports = [r for r in reports if r.nodes or r.status == "mismatch"] or reports
    worst = max(reports, key=lambda report: BEST_TO_WORST.index(report.status))
    return worst.status, worst.reason + (f"; {worst.blame}" if worst.blame else "")
