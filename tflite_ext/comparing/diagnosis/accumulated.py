"""The error that has accumulated at each node when both sides run the whole model.

It shows where a difference starts and how it grows. No verdict rests on it.
"""

from __future__ import annotations

import contextlib
from dataclasses import replace

from tflite_ext.comparing.difference import difference, worst_of
from tflite_ext.comparing.findings import Findings, NodeCheck
from tflite_ext.comparing.running.inner import InnerValues
from tflite_ext.comparing.running.sessions import NoReference
from tflite_ext.comparing.running.subject import Run
from tflite_ext.comparing.running.twin import StockTwin
from tflite_ext.comparing.tolerance import Tolerance, Tolerances
from tflite_ext.model.extract import constant_results


def add_node_table(run: Run, report: Findings, twin: StockTwin, given: Tolerances) -> None:
    """List every node of the entry's subgraph, and then ours in the subgraphs that it calls.

    A node that writes an output shows the difference that the verdict saw there.
    """
    subject, entry, exposed = run.subject, run.subject.entry, run.subject.exposed
    found = {y.index: each for y, each in zip(entry.outputs, report.differences, strict=False)}
    with contextlib.suppress(NoReference):
        theirs = InnerValues(twin.exposed(run), subject.child, run.sample)
        ours, left = InnerValues(exposed, subject.sessions, run.sample), set(exposed.tensors)
        for y in exposed.whole.outputs:
            if y.index not in found and not subject.nondeterminism.cause(y.index):
                tolerance, b = given.given(None, y.dtype) or Tolerance(), theirs[y.index]
                found[y.index] = difference(y.name, ours[y.index], b, tolerance, y.quantization)
            left.remove(y.index)
            ours.keep_only(left)
            theirs.keep_only(left)
    if report.status == "match":
        found = {index: each.accounted_for() for index, each in found.items()}
    own = {check.key: check for check in report.node_checks}
    weights, table = constant_results(entry.model, entry.subgraph), {}
    for node in entry.model.nodes(entry.subgraph):
        outputs = node.operator.outputs
        if node.key in own or not weights.issuperset(outputs):
            check = own.pop(node.key, NodeCheck.of(node))
            differences = [found[index] for index in outputs if index in found]
            table[node.key] = replace(
                check, accumulated=worst_of(differences) if differences else None
            )
    table |= own
    report.node_checks = list(table.values())
    if first := report.first_divergence:
        report.first_divergence = table[first.key]
