"""The error that has accumulated at each node when both sides run the whole model.

It shows where a difference starts and how it grows. No verdict rests on it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tflite_ext.comparing.difference import Difference, difference, worst_of
from tflite_ext.comparing.findings import NodeCheck
from tflite_ext.comparing.running.nondeterminism import Nondeterminism
from tflite_ext.comparing.running.sides import OurRun, Sides
from tflite_ext.comparing.tolerance import Tolerance, Tolerances
from tflite_ext.model.extract import constant_results


def node_table(
    sides: Sides,
    run: OurRun,
    own_checks: Sequence[NodeCheck],
    at_outputs: Sequence[Difference],
    tolerances: Tolerances,
    nondeterminism: Nondeterminism,
) -> list[NodeCheck]:
    """Every node of the entry's subgraph, and then ours in the subgraphs that it calls.

    A node that writes an output shows the difference that the verdict saw there.
    """
    entry = sides.entry
    found = {port.index: each for port, each in zip(entry.outputs, at_outputs, strict=False)}
    ours, theirs = sides.intermediates(run)
    for index in theirs.keys() - found.keys():
        if not nondeterminism.cause(index):
            tensor = entry.model.tensor(entry.subgraph, index)
            tolerance = tolerances.given(None, tensor.dtype) or Tolerance()
            found[index] = difference(
                tensor.name, ours[index], theirs[index], tolerance, tensor.quantization
            )
    own = {(check.subgraph, check.index): check for check in own_checks}
    weights = constant_results(entry.model, entry.subgraph)
    table = []
    for node in entry.model.nodes(entry.subgraph):
        outputs = node.operator.outputs
        if node.key in own or not weights.issuperset(outputs):
            check = own.pop(node.key, NodeCheck(node.index, node.name, node.subgraph, "stock"))
            differences = [found[index] for index in outputs if index in found]
            table.append(replace(check, accumulated=worst_of(differences) if differences else None))
    return [*table, *own.values()]
