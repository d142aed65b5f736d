"""What users stored with a release opens whole, and means what it meant."""

import shutil

import numpy as np
import pytest
from recording import POOL_TYPES, RECORDED, SAVED_OUTPUTS

import tflite_ext
from support.command import SKEWED_PRELU, nnrun, nnrun_json
from support.models import RUNTIME, Stock
from tflite_ext.system.compiling.targets import this_machine

FIRST, SECOND = RECORDED / "278b921", RECORDED / "2c22a57"


@pytest.fixture
def exported(tmp_path):
    shutil.unpack_archive(SECOND / "exported.tar.gz", tmp_path / "exported", filter="data")
    return tmp_path / "exported"


@pytest.mark.parametrize("dtype", POOL_TYPES)
def test_every_pool_option_gives_the_same_outputs(dtype, host_backend):
    runner = tflite_ext.Runner(FIRST / f"pools_{dtype}.tflite", backend=host_backend)
    outputs = runner.run(dict(np.load(FIRST / f"pools_{dtype}_inputs.npz")))
    released = dict(np.load(FIRST / f"pools_{dtype}_outputs.npz"))
    assert list(outputs) == list(released)
    for name, values in released.items():
        # A float sum may be taken in another order, which rounds each term differently.
        is_sum = values.dtype.kind == "f" and not name.startswith("Max")
        rounding = 9 * float(np.finfo(values.dtype).eps) if is_sum else 0
        assert (outputs[name].dtype, outputs[name].shape) == (values.dtype, values.shape), name
        np.testing.assert_allclose(outputs[name], values, rtol=0, atol=rounding, err_msg=name)


@pytest.mark.filterwarnings("ignore::tflite_ext.Notice")
@pytest.mark.parametrize("name", SAVED_OUTPUTS)
def test_saved_outputs_match_their_own_input_and_no_other(name):
    model, x = FIRST / f"named_{SAVED_OUTPUTS[name][0]}.tflite", np.load(FIRST / "x.npy")
    assert tflite_ext.compare(model, x, expect=FIRST / name).status == "match"
    assert tflite_ext.compare(model, x + 1, expect=FIRST / name).status == "mismatch"


def test_outputs_are_still_saved_under_the_same_names(tmp_path):
    released = FIRST / "dequantised.npz"
    command = (FIRST / "named_int8.tflite", "-i", FIRST / "x.npy", "--expect", released)
    nnrun(*command, "--dequantize", "-o", tmp_path / "y.npz")
    today, then = (dict(np.load(path)) for path in (tmp_path / "y.npz", released))
    assert list(today) == list(then)
    for name, values in then.items():
        np.testing.assert_array_equal(today[name], values, strict=True)


def test_a_repro_shows_its_fault_until_the_op_is_mended(tmp_path):
    (tmp_path / "skewed.py").write_text(SKEWED_PRELU)
    command = ("compare", FIRST / "repro/model.tflite", "--input", FIRST / "repro/inputs.npz")
    found = nnrun_json(*command, "--ops", tmp_path / "skewed.py", status=1)["comparison"]
    assert found["first_divergence"]["op"] == "PRelu"
    assert nnrun_json(*command)["comparison"]["status"] == "match"


@pytest.mark.skipif(RUNTIME.name != "litert", reason="the dump has the rounding of LiteRT")
def test_a_dump_still_names_every_tensor(tmp_path):
    model, dump = SECOND / "edges_int8.tflite", SECOND / "dump.npz"
    report = tflite_ext.compare(model, dump, expect=dump)
    assert report.status == "match"
    x = np.load(SECOND / "image.npy")
    assert tflite_ext.compare(model, ~x, expect=dump).status == "mismatch"
    tflite_ext.compare(model, x, dump=tmp_path / "dump.npz")
    today, then = (dict(np.load(path)) for path in (tmp_path / "dump.npz", dump))
    assert list(today) == list(then)
    for name, values in then.items():
        np.testing.assert_array_equal(today[name], values, strict=True)


@pytest.mark.skipif(str(this_machine()) != "x86_64-linux", reason="it was built for that machine")
def test_an_exported_library_still_gives_our_outputs(exported):
    plugin = RUNTIME.module.load_delegate(str(exported / "libtflite_ext_plugin.so"))
    stock = Stock(str(exported / "model.tflite"), experimental_delegates=[plugin])
    stock.allocate_tensors()
    x = np.load(SECOND / "image.npy")
    stock.set_tensor(stock.get_input_details()[0]["index"], x)
    stock.invoke()
    (ours,) = tflite_ext.Runner(SECOND / "edges_int8.tflite").run(x).values()
    np.testing.assert_array_equal(stock.get_tensor(stock.get_output_details()[0]["index"]), ours)


def test_exporting_again_replaces_a_releases_files_and_no_other(exported, monkeypatch, tmp_path):
    def contents(folder):
        return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}

    monkeypatch.setenv("CC", "/absent/cc")
    for folder in (exported, tmp_path / "fresh"):
        folder.mkdir(exist_ok=True)
        (folder / "notes.txt").write_text("mine")
        tflite_ext.export(SECOND / "edges_int8.tflite", folder)
    assert contents(exported) == contents(tmp_path / "fresh")
