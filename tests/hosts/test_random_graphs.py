"""A slice of the search for stock's faults, and proof that it finds them."""

import pytest

from campaign.judging import Trial, shrink
from campaign.recipes import random_graph
from support.fault_examples import MAKERS, ramp
from tflite_ext.system.worker import Worker


@pytest.mark.parametrize(
    "seeds", [range(300), pytest.param(range(300, 4000), marks=pytest.mark.slow)], ids=str
)
def test_no_graph_is_wrong(seeds):
    refused = 0
    with Worker() as worker:
        for seed in seeds:
            kind, evidence = Trial(graph := random_graph(seed), worker).verdict()
            assert kind in ("right", "refused"), f"seed {seed}: {kind}\n{graph}\n{evidence}"
            refused += kind == "refused"
    assert refused < len(seeds) / 20


def test_a_fault_is_found_and_shrunk_when_the_table_is_off(monkeypatch):
    monkeypatch.setenv("TFLITE_EXT_STOCK_FAULTS", "off")
    graph = MAKERS["matmul with many scales"]()
    graph.add("MUL", [graph.add("DEQUANTIZE", graph.outputs), ramp(3)])
    with Worker() as worker:
        kind, _ = Trial(graph, worker).verdict()
        assert kind.startswith("wrong")
        assert [step.name for step in shrink(graph, worker, kind).steps] == ["BATCH_MATMUL"]
