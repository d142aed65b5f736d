"""Right ops raise no alarm in random graphs, and a fault in one value of one node never matches.

TFLITE_EXT_GRAPHS sets how many graphs there are. The full campaign has 1000.
"""

import os

import numpy as np
import pytest
from random_graphs import PLANTABLE, USER_OPS, RandomGraph, with_fault

from tflite_ext import compare

GRAPHS = int(os.environ.get("TFLITE_EXT_GRAPHS", "30"))
POOL_LEFT_ONLY_WITHOUT_XNNPACK = 446


@pytest.mark.parametrize("seed", sorted({*range(GRAPHS), POOL_LEFT_ONLY_WITHOUT_XNNPACK}))
def test_no_false_alarm_and_no_false_match(seed):
    graph = RandomGraph(seed)
    by_node, kernels = graph.pick(True, False), graph.pick("default", "default", "optimized")
    keywords = {"kernels": kernels, "by_node": by_node}
    right = compare(graph.model, graph.inputs, ops=USER_OPS, **keywords)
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
