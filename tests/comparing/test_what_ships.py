"""The verdict is about the placement that Runner uses, and all that was asked for is checked."""

from dataclasses import replace

import numpy as np
import pytest

from support.command import nnrun
from support.models import Case, chain
from tflite_ext import InputError, ModelBuilder, ModelError, Quantization, Runner, compare, op, ops
from tflite_ext.model.editor import ModelEditor
from tflite_ext.model.load import load_model
from tflite_ext.model.schema import fb

pytestmark = pytest.mark.filterwarnings("ignore::tflite_ext.Notice")
X = np.float32([1, -2, 3, -4])


def rounded_differently():
    """XNNPACK and the builtin kernels, which ours follow, round this MEAN differently."""
    builder = ModelBuilder()
    x = builder.input("x", [1, 16, 16, 64], np.int8, Quantization(0.05, 3))
    y = builder.builtin("MUL", [x, x], builder.tensor(x.shape, np.int8, Quantization(0.08, -100)))
    mean = builder.tensor([1, 64], np.int8, Quantization(0.05, -128))
    builder.builtin("MEAN", [y, builder.constant([1, 2])], mean)
    y = builder.tensor(x.shape, np.int8, Quantization(0.1, -60))
    builder.output(builder.builtin("ADD", [x, mean], y), "y")
    builder.output(builder.builtin("ABS", [builder.input("z", [4])]), "abs")
    return builder.build()


def test_the_outputs_are_runners_and_our_kernels_are_checked_apart(native):
    model = rounded_differently()
    report, runner = compare(model, by_node=False), Runner(model)
    outputs = runner.run(report.inputs)
    assert report and np.array_equal(report.outputs["y"], outputs["y"])
    assert report.shipped_nodes == runner.nodes
    assert "Abs" in {node.op for node in report.nodes} - {node.op for node in runner.nodes}
    assert compare(model, report.inputs, expect=outputs)
    assert "Abs" in {
        node.op for node in compare(model, builtins="all", by_node=False).shipped_nodes
    }


@pytest.mark.parametrize("by_node", [False, True])
def test_a_wrong_kernel_is_found_on_a_node_that_ships_on_xnnpack(monkeypatch, by_node):
    monkeypatch.setattr(ops.Abs, "eval", lambda _, node: node.outputs[0].data.fill(7))
    report = compare(chain("ABS"), X, backend="numpy", by_node=by_node)
    assert (report.status, report.first_divergence.op) == ("mismatch", "Abs")
    assert report.outputs["y"].tolist() == [1, 2, 3, 4] and report.reason.startswith("our kernels")
    assert compare(chain("ABS"), X, backend="numpy", builtins="auto").status != "mismatch"


def signatures(*names):
    main = ModelBuilder()
    for n, name in enumerate(names):
        builder = main.subgraph() if n else main
        builder.output(builder.custom(name, [builder.input("x", [4])]), "y")
        builder.signature(name)
    return main.build()


def test_other_signatures_are_named_or_checked():
    model, wrong = signatures("Abs", "Neg"), [op("Neg")(np.copy)]
    report = compare(model, ops=wrong)
    assert report and report.signatures_not_run == ["Neg"]
    report = compare(model, every_signature=True)
    assert not report.signatures_not_run and [c.op for c in report.node_checks] == ["Abs", "Neg"]
    for keywords in ({}, {"expect": np.abs(X)}, {"signature": "Abs", "atol": {"y": 99}}):
        report = compare(model, X, ops=wrong, every_signature=True, **keywords)
        assert report.status == "mismatch" and report.reason.startswith("signature 'Neg'")
        assert (report.first_divergence.subgraph, report.outputs["y"][1]) == (1, 2)


def test_one_equal_signature_does_not_vouch_for_another():
    ours, theirs = signatures("Abs", "Neg"), signatures("Neg", "Abs")
    halved = [op("Neg")(lambda x: -x / 2)]
    assert compare(ours, X, against=theirs, ops=halved, every_signature=True).status == "skipped"


def test_strict_fails_on_a_signature_that_cannot_run(tmp_path):
    (tmp_path / "m.tflite").write_bytes(signatures("Abs", "NobodyHasThis"))
    assert "'NobodyHasThis'" in nnrun("m.tflite", "--strict", cwd=tmp_path, status=4).stdout


@pytest.mark.parametrize("bounds", [{"atol": 0}, {"rtol": 0}, {"atol": {"y": 1e-9}}], ids=str)
def test_half_a_tolerance_loosens_nothing(bounds):
    off = op("Abs")(lambda x: np.abs(x) * np.float32(1.00008))
    assert compare(chain("Abs"), X, ops=[off], **bounds).status == "mismatch"


@pytest.mark.parametrize(("value", "dtype"), [(0.1, "f4"), (None, "f4"), (None, "f2")])
def test_a_long_sum_hides_no_percent_and_stocks_drift_raises_no_alarm(value, dtype):
    shape = (1, 500, 500, 1) if dtype == "f4" else (1, 64, 64, 1)
    x = np.full(shape, value or np.random.default_rng(0).uniform(0.5, 1, shape), dtype)
    model = Case("AveragePool", x, options={"global": True}).model(shape=(1, 1, 1, 1))
    for factor, status in ((1, "match"), (1.01, "mismatch")):
        mean = op("AveragePool", shape=lambda x, **_: (1, 1, 1, 1))(
            lambda x, f=factor, **_: (x.mean((1, 2), float, None, True) * f).astype(x.dtype)
        )
        assert compare(model, x, ops=[mean], kernels="reference").status == status


def test_a_long_mean_that_is_subtracted_hides_no_percent():
    def lower(node, graph):
        (x,) = node.inputs
        mean = graph.builtin("MEAN", [x, graph.constant([0])], graph.tensor([]))
        return graph.builtin("SUB", [x, mean], graph.tensor(x.shape))

    x = np.random.default_rng(0).uniform(0.9, 1, 50_000).astype(np.float32)
    for factor, status in ((1, "match"), (1.01, "mismatch")):
        centre = op("Centre", lower=lower)(lambda x, f=factor: np.float32(f * (x - x.mean())))
        assert compare(chain("Centre", shape=x.shape), x, ops=[centre]).status == status


def test_large_logits_hide_no_percent():
    builder = ModelBuilder()
    builder.output(builder.builtin("SOFTMAX", [builder.input("x", [1, 4])], options={"beta": 1}))
    for factor, status in ((1, "match"), (1.01, "mismatch")):
        mine = op("SOFTMAX")(
            lambda x, f=factor, **_: np.float32(f * (e := np.exp(x - x.max())) / e.sum())
        )
        assert compare(builder.build(), 1000 + X[None] / 4, ops=[mine]).status == status


def saturating():
    builder = ModelBuilder()
    x = builder.input("x", [4], np.int8, Quantization(0.1))
    y = builder.tensor([4], np.int8, Quantization(0.01))
    builder.output(builder.builtin("ADD", [x, x], y), "y")
    return builder.build()


@pytest.mark.parametrize("bounds", [{}, {"atol": 0.02}, {"atol": {"y": 9}}, {"min_sqnr": 20}])
def test_expected_floats_are_not_clipped(bounds):
    report = compare(
        saturating(), np.int8([1, 2, 3, 100]), expect=[np.float32([0.2, 0.4, 0.6, 20])], **bounds
    )
    assert report.status == "mismatch"
    assert report.differences[0].max_error == pytest.approx(20 - 1.27)


def test_expected_floats_are_not_rounded_into_a_tolerance():
    x, near = np.int8([1, 2, 3, 4]), np.float32([0.204, 0.4, 0.6, 0.8])
    assert compare(saturating(), x, expect=near).differences[0].unequal
    assert compare(saturating(), x, expect=near) and compare(
        saturating(), x, expect=near, atol=0.005
    )
    assert compare(saturating(), x, expect=near, atol=0.001).status == "mismatch"


@pytest.mark.parametrize(
    "expect",
    [
        {"y": X, "Y": X},
        {"y": X, "output_0": X + 1},
        {"output_0": X, "output_1": X},
        {"output_0": X, "logits": X},
        [X, X],
    ],
    ids=lambda expect: str(list(map(str, expect))),
)
def test_an_expected_array_that_nothing_reads_is_refused(expect):
    with pytest.raises(InputError, match="name no tensor"):
        compare(chain("RELU"), X, expect=expect)


def test_a_second_expected_file_is_not_dropped(tmp_path):
    (tmp_path / "m.tflite").write_bytes(chain("ABS"))
    np.save(tmp_path / "y.npy", X)
    done = nnrun("m.tflite", "--expect", "y.npy", "--expect", "y.npy", cwd=tmp_path, status=2)
    assert "more than once" in done.stderr


def test_a_misspelt_name_in_a_later_file_is_refused(tmp_path):
    for folder, name in (("in", "x"), ("out", "y")):
        (tmp_path / folder).mkdir()
        np.savez(tmp_path / folder / "a.npz", **{name: X * X})
        np.savez(tmp_path / folder / "b.npz", **{name: X * X})
    np.savez(tmp_path / "out/b.npz", y=X * X, hiden=X)
    with pytest.raises(InputError, match=r"b\.npz has arrays that name no tensor: hiden"):
        compare(chain("RELU"), tmp_path / "in", expect=tmp_path / "out")


def test_weights_in_another_file_are_named_as_the_cause():
    builder = ModelBuilder()
    weights = builder.tensor([4])
    builder.output(builder.builtin("MUL", [builder.input("x", [4]), weights]))
    builder._graph.tensors[weights.index].external_buffer = 1
    editor = ModelEditor(load_model(builder.build()))
    editor._root = replace(editor._root, external_buffers=[fb.Table()])
    for job in (compare, Runner):
        with pytest.raises(ModelError, match="in an external file"):
            job(editor.write())
