"""Inner tensors and folders in `expect`, and `dump`."""

import numpy as np
import pytest
from layer_models import chain, rounded

from support.command import nnrun
from tflite_ext import InputError, ModelBuilder, Notice, UsageError, compare
from tflite_ext.model.editor import ModelEditor
from tflite_ext.model.load import load_model

X = np.linspace(-1, 1, 32, dtype=np.float32).reshape(4, 8)
MODEL = chain("SIN", "TANH", "COS")
TENSORS = {"tensor_1": np.sin(X), "tensor_2": np.tanh(np.sin(X)), "y": np.cos(np.tanh(np.sin(X)))}


def test_a_dump_holds_every_tensor_and_reads_back(tmp_path):
    (tmp_path / "m.tflite").write_bytes(MODEL)
    np.save(tmp_path / "x.npy", X)
    nnrun("m.tflite", "-i", "x.npy", "--dump", "all.npz", cwd=tmp_path)
    dump = np.load(tmp_path / "all.npz")
    assert list(dump) == ["x", *TENSORS]
    for name, values in TENSORS.items():
        np.testing.assert_allclose(dump[name], values, atol=1e-5)
    report = compare(MODEL, dump, expect=dump)
    assert report and [layer.op for layer in report.layers] == ["SIN", "TANH", "COS"]


@pytest.mark.parametrize("dequantize", [False, True])
def test_a_quantised_dump_reads_back(tmp_path, dequantize):
    compare(rounded(0.01), X, dump=tmp_path / "all.npz", dequantize=dequantize)
    kinds = {array.dtype.name for array in np.load(tmp_path / "all.npz").values()}
    assert ("int8" in kinds) != dequantize
    assert compare(rounded(0.01), X, expect=tmp_path / "all.npz", dequantize=dequantize)
    assert not compare(rounded(0.01), X / 2, expect=tmp_path / "all.npz")


def test_a_wrong_inner_tensor_is_a_mismatch_though_the_output_agrees():
    report = compare(MODEL, X, expect=TENSORS | {"tensor_2": -TENSORS["tensor_2"]})
    assert report.status == "mismatch" and str(report.first_divergence) == "TANH (node 1)"
    assert report.worst_layer.op == "TANH"
    assert compare(MODEL, X, expect={"tensor_1": np.sin(X).T}).status == "mismatch"


def test_an_inner_tensor_may_stand_alone_and_a_misspelt_one_is_refused():
    report = compare(MODEL, X, expect={"tensor_2": TENSORS["tensor_2"]})
    assert report and "nothing was expected of 'y'" in report.reason
    with pytest.raises(InputError, match="name no tensor: tensr_1"):
        compare(MODEL, X, expect={"tensr_1": X, "y": TENSORS["y"]})
    with pytest.raises(InputError, match="must hold every output"):
        compare(MODEL, X, expect={"tensr_1": X})


def test_a_layer_whose_inputs_are_not_stored_is_not_blamed():
    report = compare(rounded(0.5), X, expect=X, min_sqnr=40)
    assert report.status == "mismatch" and not report.worst_layer and not report.first_divergence
    assert [(layer.own_sqnr_db, layer.cause) for layer in report.layers] == [(None, None)]


def test_bounds_apply_to_expected_values():
    assert not compare(chain(1.1), X, expect=X)
    assert compare(chain(1.1), X, expect=X, min_sqnr=19)
    assert not compare(chain(1.1), X, expect=X, min_sqnr=21)


@pytest.mark.parametrize("bounds", [{}, {"min_sqnr": 60}])
def test_folders_pair_by_name(tmp_path, bounds):
    inputs, golden = tmp_path / "inputs", tmp_path / "golden"
    inputs.mkdir(), golden.mkdir()
    for n, name in enumerate(["a", "b.1", "b.2"]):
        np.save(inputs / f"{name}.npy", X + n)
        np.savez(golden / f"{name}.npz", y=np.sin(X + n))

    def report():
        return compare(chain("SIN"), inputs, expect=golden, **bounds)

    assert report() and report().samples == 3
    np.savez(golden / "b.1.npz", y=np.sin(X))
    assert (report().status, report().sample) == ("mismatch", "b.1.npy")
    (golden / "a.npz").rename(golden / "c.npz")
    with pytest.raises(InputError, match=r"has no file for a\.npy"):
        report()
    (inputs / "a.npy").unlink()
    with pytest.raises(InputError, match=r"no input: c\.npz"):
        report()
    with pytest.raises(UsageError, match="must be one too"):
        compare(chain("SIN"), X, expect=golden, **bounds)


def test_numbered_arrays_mean_the_same_with_a_signature():
    builder = ModelBuilder()
    a, b = builder.input("a", [4, 8]), builder.input("b", [4, 8])
    builder.output(builder.builtin("SUB", [a, b]), "difference")
    builder.output(builder.builtin("ADD", [a, b]), "sum")
    builder.signature("main")
    editor = ModelEditor(load_model(builder.build()))
    editor.graphs[0].inputs.reverse()
    editor.graphs[0].outputs.reverse()
    inputs, expect = {"a": X, "b": X * 3}, {"output_0": X + X * 3, "output_1": X - X * 3}
    assert compare(editor.write(), inputs, expect=expect)
    with pytest.warns(Notice, match="output_N counts in the model's order"):
        assert compare(editor.write(), inputs, expect=expect, signature="main")
