"""A node that remedies a fault of stock's is held against a reference that is right."""

import numpy as np
import pytest

from support.fault_examples import constant, convolution, example, is_right, pool, ramp
from support.models import RUNTIME
from tflite_ext import compare, op
from tflite_ext.hosts.table import TABLE
from tflite_ext.ops import remedies

pytestmark = pytest.mark.filterwarnings("ignore::tflite_ext.Notice")
HERE = [f.name for f in TABLE if f.since <= RUNTIME.profile.release < f.mended]
SHARED = "matmul with many scales"


@pytest.mark.slow
def test_no_remedy_raises_an_alarm():
    for name in HERE:
        model, inputs, right, refusal = example(name)
        for kernels in ("default", "optimized") if right and not refusal else ():
            report = compare(model, inputs, kernels=kernels, resize=True)
            assert report.status != "mismatch", (name, kernels, report)
            assert is_right(name, report.outputs.values()), (name, kernels)


@pytest.mark.parametrize("by_node", [False, True])
def test_only_a_right_remedy_matches(monkeypatch, by_node):
    model, inputs, *_ = example(SHARED)

    def verdict(**keywords):
        return compare(model, inputs, kernels="optimized", by_node=by_node, **keywords)

    report = verdict()
    assert report and f'stock\'s fault "{SHARED}"' in report.reason
    assert is_right(SHARED, report.outputs.values())
    (right,) = report.outputs.values()
    mine = op("BATCH_MATMUL", shape=lambda *_, **__: right.shape)(lambda *_, **__: right)
    assert verdict(ops=[mine]).status == "mismatch"
    product = remedies.BatchMatMul.product
    for factor in (1.3, 0):  # stock gives zeros too
        monkeypatch.setattr(remedies.BatchMatMul, "product", lambda *a, f=factor: f * product(*a))
        assert verdict().status == "mismatch"
    monkeypatch.setenv("TFLITE_EXT_STOCK_FAULTS", "off")
    assert verdict().status == "mismatch"


@pytest.mark.parametrize("name", ["AVERAGE_POOL_2D", "MAX_POOL_2D", "CONV_2D"])
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_a_sample_that_is_not_finite_matches(name, special):
    x = ramp(1, 4, 4, 2)
    is_layer = name == "CONV_2D"
    graph = convolution(name, x, constant(ramp(3, 2, 2, 2)), 3) if is_layer else pool(name, x)
    sample = x.data.copy()
    sample[0, 1, 1, 0] = special
    report = compare(graph.model(), sample)
    (y,) = report.outputs.values()
    assert report, report
    assert np.isnan(y).any() == (np.isnan(special) and name != "MAX_POOL_2D")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["convnet_dyn8", "encoder_dyn8"])
def test_dynamic_range_from_pytorch_matches(corpus, name):
    assert compare(corpus / "pytorch" / f"{name}.tflite", by_node=False)
