"""Exporting an elementwise op that is in one table with its DEQUANTIZE and QUANTIZE."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tflite_ext.exporting.nodes import PlannedNode
from tflite_ext.model.editor import ModelEditor
from tflite_ext.model.model import Model


def without_absorbed(
    model: Model, nodes: Sequence[PlannedNode]
) -> tuple[Model, Sequence[PlannedNode]]:
    """The model with the conversions taken out, and the same nodes at their new places."""
    if not any(planned.absorbed for planned in nodes):
        return model, nodes
    editor = ModelEditor(model)
    gone: dict[int, list[int]] = defaultdict(list)
    for planned in (planned for planned in nodes if planned.absorbed):
        stored, node = planned.stored, planned.node
        gone[stored.subgraph] = sorted([*gone[stored.subgraph], *planned.absorbed])
        editor.graphs[stored.subgraph].nodes[stored.index] = replace(
            stored.operator,
            inputs=tuple(x.index if x else -1 for x in node.inputs),
            outputs=tuple(y.index for y in node.outputs),
        )
    for subgraph, indices in gone.items():
        for index in reversed(indices):
            del editor.graphs[subgraph].nodes[index]
    fused = editor.model()

    def moved(planned: PlannedNode) -> PlannedNode:
        subgraph, index = planned.stored.key
        index -= bisect.bisect(gone[subgraph], index)
        return replace(planned, stored=fused.node((subgraph, index)))

    return fused, list(map(moved, nodes))
