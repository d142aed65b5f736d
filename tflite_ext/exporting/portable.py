"""A twin to keep: one that serves every signature, and declares the shapes that it holds for."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.bridge.placement.survey import stock_has
from tflite_ext.core.errors import MissingOpsError, UsageError, note
from tflite_ext.core.tensor import Array
from tflite_ext.model.editor import ModelEditor
from tflite_ext.model.entry import Entry, listing
from tflite_ext.model.flow import reached_subgraphs
from tflite_ext.model.model import NodeKey
from tflite_ext.rewriting.decomposition import lacked_by
from tflite_ext.rewriting.twin import Twin, twin_of


@dataclass(frozen=True)
class Case:
    """One way into the model, with inputs for it, which are the user's or else random."""

    entry: Entry
    inputs: Sequence[Array]
    is_given: bool


def portable_twin(cases: Sequence[Case], setup: Setup) -> Twin:
    """The twin for all the cases. Each runs first, since only that shows its real shapes."""
    model, session = cases[0].entry.model, Session(cases[0].entry, setup)
    with contextlib.suppress(MissingOpsError):  # they are listed below
        for case in cases:
            session.at(case.entry).run(case.inputs)
    records = session.claimed
    twin = twin_of(model, records, lacked_by(session.runtime.profile, model))
    claimed = {record.key for record in records}
    for node in model.nodes():
        if node.is_custom and node.key not in claimed and not stock_has(node, session.runtime):
            twin.missing[node.key] = "nothing implements it"
    twin.note_if_approximate(model)
    if twin.fixed_shapes:
        _freeze_shapes(twin, cases)
    return twin


def _freeze_shapes(twin: Twin, cases: Sequence[Case]) -> None:
    """A twin that holds for one shape only must not claim dynamic dimensions."""
    editor = ModelEditor(twin.model)
    first_fixed: dict[int, NodeKey] = {key[0]: key for key in sorted(twin.fixed_shapes)[::-1]}
    for case in cases:
        entry = case.entry
        if not (reached := reached_subgraphs(entry.model, entry.subgraph) & first_fixed.keys()):
            continue
        node = entry.model.node(first_fixed[min(reached)])
        if not case.is_given and any(-1 in port.shape_signature[1:] for port in entry.inputs):
            raise UsageError(
                f"the builtins for {node} hold for one input shape only, and the model leaves "
                f"it open ({listing(entry.inputs)}); give an input of the shape that you need"
            )
        graph = editor.graphs[entry.subgraph]
        for port, x in zip(entry.inputs, case.inputs, strict=True):
            stored = graph.tensors[port.index]
            graph.tensors[port.index] = replace(stored, shape=x.shape, shape_signature=())
        shapes = ", ".join(str(list(x.shape)) for x in case.inputs)
        note(f"the builtins for {node} hold only for inputs of {shapes}; do not resize the result")
    twin.model = editor.model()
