"""Each row of the table: stock fails on its example in the releases named, and we never do."""

import re

import numpy as np
import pytest

from campaign.graph import Graph, Value, integers
from campaign.judging import run
from support.fault_examples import (
    MAKERS,
    NOT_ALWAYS_SHOWN,
    deep_recurrence,
    example,
    into,
    is_right,
    ramp,
    stored,
)
from support.models import RUNTIME
from support.paths import ROOT
from tflite_ext import ModelBuilder, Quantization, Runner, compare
from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.bridge.settings import Settings
from tflite_ext.hosts.table import TABLE
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import load_model
from tflite_ext.model.sites import stored_subgraph
from tflite_ext.ops.remedies import REMEDIES
from tflite_ext.rewriting.twin import twin_of
from tflite_ext.rewriting.undelegated import undelegated
from tflite_ext.system.worker import Worker, WorkerDied

HERE = [fault for fault in TABLE if fault.since <= RUNTIME.profile.release < fault.mended]


def each(faults):
    return pytest.mark.parametrize("fault", faults, ids=lambda fault: fault.name)


@pytest.fixture(scope="module")
def worker():
    with Worker() as worker:
        yield worker


def test_every_row_has_an_example_and_a_line_in_the_docs():
    names = [fault.name for fault in TABLE]
    page = (ROOT / "docs/stock-faults.md").read_text(encoding="utf-8")
    assert sorted(names) == sorted(MAKERS) == sorted(re.findall(r"(?m)^\| \*(.+?)\* \|", page))


@each(TABLE)
def test_the_pattern_matches_the_example(fault):
    graph = stored_subgraph(load_model(example(fault.name).model), 0)
    assert any(fault.occurs(site) for name in fault.builtins for site in graph.sites(name))


@each([fault for fault in HERE if fault.name not in NOT_ALWAYS_SHOWN])
def test_stock_fails(fault):
    model, inputs, right, refusal = example(fault.name)

    def fails(kernels):
        try:
            with Worker() as worker:  # a new one, since stock may damage its memory
                runs = worker.call(run, model, inputs, kernels)
        except WorkerDied:
            return True
        if isinstance(runs, str):
            return (
                bool(right) or not refusal or "XNNPACK" in runs
            )  # which names no node and no cause
        return not right or not is_right(fault.name, runs[0])

    if fault.needs_reference_kernels:
        assert fails("reference") and not fails("optimized")
    elif fault.remedy == "keep from XNNPACK":
        assert fails("default")
    else:
        assert fails("optimized") or fails("default")


@each(TABLE)
@pytest.mark.parametrize("kernels", ["default", "optimized"])
def test_we_are_right_on_every_release(worker, fault, kernels):
    model, inputs, right, refusal = example(fault.name)
    if fault.needs_reference_kernels and kernels == "optimized":
        kernels = "reference"
    runs = worker.call(run, model, inputs, kernels, True)
    is_here = fault in HERE and (kernels == "reference" or not fault.needs_reference_kernels)
    if refusal and is_here:
        assert isinstance(runs, str) and re.search(refusal, runs), runs
    elif right is not None and isinstance(runs, str):  # a release may be mended by refusing it
        assert fault not in HERE and isinstance(worker.call(run, model, inputs, kernels), str), runs
    elif right is not None:
        assert all(is_right(fault.name, outputs) for outputs in runs), (runs[0], right)


@each([f for f in TABLE if f.remedy == "our kernel if left" and f.builtins[0] in REMEDIES])
def test_the_twin_of_a_remedy_is_right_on_stock(worker, fault):
    model, inputs, _, _ = example(fault.name)
    settings = Settings.of()._replace(faults="every")
    session = Session(Entry.of(load_model(model)), Setup(settings, kernels="optimized"))
    session.run(inputs)
    twin = twin_of(session.entry.model, session.claimed, builtins=[(0, 0)])
    if fault.name == "broadcast above rank 8":
        assert "beyond rank 8" in twin.missing[0, 0]
        return
    for kernels in ("default", "optimized"):
        runs = worker.call(run, twin.model.content, inputs, kernels)
        assert not isinstance(runs, str) and is_right(fault.name, runs[0]), runs


@pytest.mark.parametrize("name", ["rows in the reference", "signed sum in the reference"])
def test_a_fault_of_the_reference_kernels_is_not_held_against_the_others(name):
    model, inputs, _, _ = example(name)
    report = compare(model, inputs, against="reference")
    assert report.status != "mismatch" and is_right(name, report.references.values())
    if any(fault.name == name for fault in HERE):
        report = compare(model, inputs, kernels="reference")
        assert report.status == "match" and is_right(name, report.outputs.values())


@pytest.mark.parametrize("name", ["SIN", "COS"])
@pytest.mark.parametrize("largest", [1, 100, 1e5, 1e7, 3e38])
def test_a_wave_is_right_at_any_angle(name, largest):
    graph = Graph()
    graph.add(name, [x := Value.of(ramp(5000).data / 2 * largest)])
    (y,), _ = run(graph.model(), [x.data], is_ours=True)
    assert abs(y - graph.outputs[0].data).max() < 2e-7 and abs(y).max() <= 1


@pytest.mark.parametrize("name", ["FULLY_CONNECTED", "BATCH_MATMUL", "CONV_2D"])
@pytest.mark.parametrize("depth", [2064, 2080])
def test_deep_weights_are_right_on_both_sides_of_the_overflow(name, depth):
    values = np.tile(np.where(np.arange(depth) % 16 < 2, 127, 0), (8, 1))
    x, options = np.ones((4, depth), np.float32), {"asymmetric_quantize_inputs": True}
    scales, rest = 1.0, [None] * (name == "FULLY_CONNECTED")
    if name == "CONV_2D":
        x, values, scales = x[None, None], values[:, None, None], np.linspace(1, 2, 8)
        options = {"padding": "VALID", "stride_h": 1, "stride_w": 1}
        rest = [Value.of(np.zeros(8), is_constant=True)]
    values = values.T if name == "BATCH_MATMUL" else values
    graph, weights = Graph(), Value(values.astype(np.int8), Quantization(scales), is_constant=True)
    graph.add(name, [Value.of(x), weights, *rest], **options)
    report = compare(graph.model(), [x], kernels="optimized")
    assert report.status == "match"
    np.testing.assert_allclose(*report.outputs.values(), graph.outputs[0].data, rtol=1e-5)


@each([fault for fault in HERE if fault.is_fatal and not fault.needs_reference_kernels])
def test_a_fatal_fault_is_refused_in_a_subgraph_that_no_delegate_sees(worker, fault):
    model, inputs, _, refusal = example(fault.name)
    hidden = undelegated(load_model(model), [(0, 0)]).content
    assert re.search(f"subgraph 1.*{refusal}", worker.call(run, hidden, inputs, "default", True))


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
def test_weights_that_a_resize_makes_deep_are_right(backend):
    builder, options = ModelBuilder(), {"asymmetric_quantize_inputs": True}
    inputs = [builder.input("x", [2, -1]), builder.input("w", [3, -1], "int8", Quantization(0.25))]
    y = builder.builtin("FULLY_CONNECTED", [*inputs, None], builder.tensor([2, 3]), options=options)
    builder.output(y, "y")
    runner = Runner(builder.build(), kernels="optimized", backend=backend)
    for depth in (16, 4096):
        x = np.linspace(0, 1, 2 * depth, dtype="f4").reshape(2, depth)
        weights = np.full((3, depth), 100, np.int8)
        (y,) = runner.run([x, weights]).values()
        np.testing.assert_allclose(y, x @ weights.T / 4, rtol=0.01)


@pytest.mark.parametrize("name", ["RNN", "SVDF", "LSTM"])
@pytest.mark.parametrize("depth", [2064, 2080])
def test_a_deep_recurrence_is_refused_exactly_where_stock_is_wrong(name, depth):
    model, inputs, (right,), refusal = deep_recurrence(name, depth)
    theirs, ours = (run(model, inputs, is_ours=is_ours) for is_ours in (False, True))
    if np.allclose(theirs[0][0], right, atol=1e-5):
        np.testing.assert_array_equal(ours[0][0], theirs[0][0])
    else:
        assert depth == 2080 and refusal in ours


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("kernels", ["default", "optimized"])
def test_quantising_what_is_not_finite_saturates_and_raises_no_alarm(native, dtype, kernels):
    graph, x = Graph(), np.resize(np.float32([0, -np.inf, np.inf, 2]), 43)
    graph.add("QUANTIZE", [ramp(43)], into(dtype, 0.5, -3 * (dtype == "int8")))
    report, bounds = compare(graph.model(), [x], kernels=kernels), np.iinfo(dtype)
    (y,) = report.outputs.values()
    assert (y[1::4] == bounds.min).all() and (y[2::4] == bounds.max).all()
    assert report.status != "mismatch"
    assert compare(graph.model(), [np.where(x == 0, np.nan, 1).astype("f4")], kernels=kernels)


def test_a_bounded_angle_stays_in_xnnpack():
    graph = Graph()
    angle = graph.add("MUL", [graph.add("TANH", [ramp(300)]), Value.of(3.14, is_constant=True)])
    graph.add("SIN", [angle])
    assert remedied(graph.model()) == set()


def test_a_huge_int8_product_saturates():
    graph, x = Graph(), stored([-128, 40, 127], "int8", 6.44687, 40)
    graph.add("MUL", [x, x], into("int8", 2**-17))
    for kernels in ("default", "optimized"):
        assert run(graph.model(), [x.data], kernels, True)[0][0].tolist() == [127, 0, 127]


def test_a_hidden_node_keeps_its_float16_input_when_xnnpack_fails(worker):
    """On tflite-runtime it fails for the negative axes."""
    graph, halves = Graph(), Value.of([1, 2], "float16", is_constant=True)
    graph.add("TRANSPOSE", [x := ramp(1, 3, 3), integers([-3, -1, 1])])
    graph.add("DEQUANTIZE", [halves])
    (moved, floats), _ = worker.call(run, graph.model(), [x.data], "default", True)
    assert (moved == x.data.swapaxes(1, 2)).all() and floats.tolist() == [1, 2]


@pytest.mark.parametrize("form", ["squared difference", "difference of means"])
def test_a_normalisation_stays_whole(form):
    graph, x, axis = Graph(), ramp(2, 8), integers([1])
    mean = graph.add("MEAN", [x, axis], keep_dims=True)
    if form == "squared difference":
        variance = graph.add("MEAN", [graph.add("SQUARED_DIFFERENCE", [x, mean]), axis])
    else:
        squares = graph.add("MEAN", [graph.add("SQUARE", [x]), axis], keep_dims=True)
        variance = graph.add("SUB", [squares, graph.add("MUL", [mean, mean])])
    graph.add("RSQRT", [graph.add("ADD", [variance, Value.of(1e-5, is_constant=True)])])
    assert remedied(graph.model()) == set()


def test_no_model_of_the_corpus_loses_xnnpack_or_is_refused(corpus):
    paths = sorted(corpus.glob("architectures/*.tflite"))
    assert paths
    found = {name for path in paths for name in remedied(path)}
    assert found <= {"second zero point"}  # the int8 encoder does have it, on LiteRT 2.0 and 2.1


def remedied(model):
    """The faults of any release that would cut XNNPACK's part in two, or end a run."""
    graph = stored_subgraph(load_model(model), 0)
    costly = (fault for fault in TABLE if fault.remedy in ("keep from XNNPACK", "refuse"))
    return {f.name for f in costly for n in f.builtins for site in graph.sites(n) if f.occurs(site)}
