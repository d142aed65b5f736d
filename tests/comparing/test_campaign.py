"""Right ops raise no alarm in random graphs, and a fault in one value of one node never matches.

TFLITE_EXT_GRAPHS sets how many graphs there are. The full campaign has 1000.
"""

import os

import numpy as np
import pytest
from random_graphs import PLANTABLE, USER_OPS, RandomGraph, with_fault

from tflite_ext import compare

GRAPHS = int(os.environ.get("TFLITE_EXT_GRAPHS", "30"))


def is_stocks_wrong_sine(report):
    """XNNPACK's SIN of a huge value is far off, which is a true alarm if NumPy confirms it."""
    first = report.first_divergence
    if not first or (first.op, first.backend) != ("SIN", "stock") or not report.repro:
        return False
    (x,), worst = report.repro.inputs.values(), first.isolated.worst
    others = [check.status for check in report.checks if check.name != "a second opinion"]
    return abs(worst.ours - np.sin(float(x[worst.index]))) > 0.01 and set(others) == {"match"}


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_no_false_alarm_and_no_false_match(seed):
    graph = RandomGraph(seed)
    by_node, kernels = graph.pick(True, False), graph.pick("default", "default", "optimized")
    keywords = {"kernels": kernels, "by_node": by_node}
    right = compare(graph.model, graph.inputs, ops=USER_OPS, **keywords)
    if not is_stocks_wrong_sine(right):
        assert right.status == "match", right
    assert all(found.matches for found in right.differences) and not right.unchecked

    node = graph.pick(*(node for node in right.nodes if node.op in PLANTABLE))
    place = node.subgraph, node.index
    for call in (graph.pick(0, 1, 2), 0):  # a loop may end before a later call
        faulty, planted = with_fault(node.op, place, call, graph.random)
        wrong = compare(graph.model, graph.inputs, ops=[*USER_OPS, faulty], **keywords)
        if planted:
            break
    assert planted
    if wrong and not by_node:  # a plain run passes a fault only if it left no trace in the outputs
        pairs = zip(wrong.outputs.values(), wrong.references.values(), strict=True)
        assert all(np.array_equal(ours, stocks, equal_nan=True) for ours, stocks in pairs)
        wrong = compare(graph.model, graph.inputs, ops=[*USER_OPS, faulty], kernels=kernels)
    assert wrong.status == "mismatch", wrong
    assert (wrong.first_divergence.subgraph, wrong.first_divergence.index) == place
    assert wrong.blame.startswith("we are the odd one out"), wrong
