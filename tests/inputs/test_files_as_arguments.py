"""The library takes what nnrun takes: files, folders and modules, and inputs of another size."""

import pickle
import runpy
import zipfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

import tflite_ext
from nnrun.flags import parse_source
from support.models import assert_identical, chain
from tflite_ext import InputError, ModelBuilder, Quantization, Runner, UsageError, compare

pytestmark = pytest.mark.filterwarnings("ignore::tflite_ext.Notice")
X = np.float32([[-2, -0.5, 1, 3]])
NEG = chain("Neg", shape=X.shape)
OPS = "import tflite_ext\n@tflite_ext.op('Twice')\ndef twice(x):\n    return 2 * x\n"


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    np.save("x.npy", X)


def difference(dtype=np.float32, quantization=None):
    builder = ModelBuilder()
    a, b = (builder.input(name, X.shape, dtype, quantization) for name in "ab")
    builder.output(builder.custom("Neg", [builder.builtin("SUB", [b, a])]), "y")
    return builder.build()


def test_paths_and_arrays_mix_by_name_and_by_position():
    runner = Runner(difference())
    (3 * X).tofile("a.bin")
    np.savez("named.npz", b=X, a=3 * X, label=1)
    np.savez("plain.npz", 3 * X, X)
    for given in (
        ["a.bin", Path("x.npy")],
        {"b": "x.npy", "a": 3 * X},
        [{"b": X}, "a.bin"],
        [(3 * X).tolist(), X.tolist()],
        "named.npz",
        np.load("named.npz"),
        np.load("plain.npz"),
    ):
        assert_identical(runner.run(given)["y"], 2 * X)
    with np.load("plain.npz") as closed:
        pass
    with pytest.raises(InputError, match="it is closed"):
        runner.run(closed)


def test_a_str_for_a_text_input_is_text_and_a_path_is_a_file():
    builder = ModelBuilder()
    builder.output(builder.input("words", [1], "string"))
    Path("x.txt").write_text("inside\n")
    runner = Runner(builder.build())
    assert runner.run(["x.txt"])["words"].tolist() == [b"x.txt"]
    assert runner.run({"words": "x.txt"})["words"].tolist() == [b"x.txt"]
    assert runner.run(Path("x.txt"))["words"].tolist() == [b"inside"]


def test_a_name_or_a_file_may_hold_an_equals_sign():
    Path("a=b.npy").touch()
    assert parse_source("a=b.npy") == Path("a=b.npy")
    assert parse_source("x=a=b.npy") == {"x": Path("a=b.npy")}
    assert parse_source("p=q=x.npy") == {"p=q": Path("x.npy")}
    assert parse_source("x=absent.npy") == {"x": Path("absent.npy")}


def test_a_folder_holds_samples():
    Path("data").mkdir()
    np.save("data/a.npy", X)
    X.tofile("data/b.bin")
    seen = []
    report = compare(NEG, "data", progress=lambda *step: seen.append(step))
    assert (report.status, report.samples, seen) == ("match", 2, [(1, 2), (2, 2)])
    np.save("data/c.npy", X.T)
    with pytest.raises(InputError, match=r"sample c\.npy: input 'x' must have shape"):
        compare(NEG, {"x": Path("data")})


def test_ops_come_from_files_and_modules():
    Path("twice_ops.py").write_text(OPS)
    module = ModuleType("loaded")
    vars(module).update(runpy.run_path("twice_ops.py"), __name__="loaded")
    model = chain("Twice", shape=X.shape)
    for ops in (["twice_ops.py"], Path("twice_ops.py"), "twice_ops", [module], module):
        assert_identical(Runner(model, ops=ops).run(X)["y"], 2 * X)
    tflite_ext.Interpreter(model_content=model, ops=["twice_ops.py"]).allocate_tensors()
    with pytest.raises(UsageError, match="zipfile holds no op"):
        Runner(model, ops=[zipfile])


@pytest.mark.slow
def test_a_pickled_runner_carries_its_file_of_ops_and_its_keywords():
    Path("gone.py").write_text(OPS)
    runner = Runner(chain("Twice", shape=X.shape), ops=["gone.py"], resize=True)
    Path("gone.py").unlink()
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert_identical(pool.submit(runner.run, X.T).result()["y"], 2 * X.T)
    assert_identical(pickle.loads(pickle.dumps(runner)).run(X)["y"], 2 * X)


def test_resize_admits_a_batch_at_every_entry_point():
    batch = np.concatenate([X, 2 * X, 3 * X])
    batch.tofile("batch.bin")
    for given in (batch, "batch.bin"):
        with pytest.raises(InputError, match="With `resize=True`"):
            Runner(NEG).run(given)
        assert_identical(Runner(NEG, resize=True).run(given)["y"], -batch)
    report = compare(NEG, batch, resize=True)
    assert report.status == "match"
    assert_identical(report.outputs["y"], -batch)
    assert tflite_ext.rewrite(NEG, "builtin", batch, resize=True).status == "match"
    assert tflite_ext.bench(NEG, batch, resize=True, runs=1, warmup=0)["speedup"]
    with pytest.raises(InputError, match=r"must have shape \[1, 4\], but has \[1, 3, 4\]$"):
        Runner(NEG, resize=True).run(batch[None])


def test_resize_can_give_the_model_the_size_of_an_image():
    pytest.importorskip("PIL.Image").new("L", (5, 3), 255).save("x.png")
    model = chain("Neg", shape=[1, 2, 2, 1])
    assert Runner(model, resize=True).run("x.png")["y"].shape == (1, 2, 2, 1)
    outputs = Runner(model, resize=True, image_resize="none", image_range=(0, 2)).run("x.png")
    assert_identical(outputs["y"], np.full((1, 3, 5, 1), -2, np.float32))


def test_reset_forgets_variables_and_the_state_of_ops():
    class Count(tflite_ext.Op):
        name, count = "Count", 0

        def eval(self, node):
            self.count += 1
            node.outputs[0].data[...] = node.inputs[0].data + self.count

    builder = ModelBuilder()
    start = builder.subgraph()

    def variable(graph):
        handle = graph.tensor([], "resource")
        return graph.builtin("VAR_HANDLE", [], handle, options={"shared_name": "total"})

    start.builtin("ASSIGN_VARIABLE", [variable(start), start.constant(np.float32([0]))], [])
    builder.builtin("CALL_ONCE", [], [], options={"init_subgraph_index": start.index})
    handle = variable(builder)
    so_far = builder.builtin("READ_VARIABLE", [handle], builder.tensor([1]))
    total = builder.builtin("ADD", [so_far, builder.input("x", [1])])
    builder.builtin("ASSIGN_VARIABLE", [handle, total], [])
    builder.output(builder.custom("Count", [total]), "y")
    runner = Runner(builder.build(), ops=[Count])
    for _ in range(2):
        assert [runner.run(np.float32([10]))["y"][0] for _ in range(2)] == [11, 22]
        runner.reset()


@pytest.mark.parametrize("dequantize", [False, True])
@pytest.mark.parametrize("name", ["y.npz", "y.NPY", "y.bin", "y.raw", "y"])
def test_outputs_are_saved_as_the_suffix_says_and_read_back(name, dequantize):
    model, batch = difference(np.int8, Quantization(0.5, 1)), np.concatenate([X, -X])
    report = compare(model, [batch, 0 * batch], resize=True, run_only=True, dequantize=dequantize)
    report.save_outputs(name)
    wanted = batch if dequantize else (2 * batch + 1).astype(np.int8)
    if name in ("y.bin", "y.raw"):
        assert Path(name).read_bytes() == wanted.tobytes()
    else:
        assert_identical(np.load(name) if name == "y.NPY" else np.load(name)["y"], wanted)
    assert compare(model, [batch, 0 * batch], resize=True, expect=name).status == "match"
    assert compare(model, [-batch, 0 * batch], resize=True, expect=name).status == "mismatch"


def test_what_a_suffix_cannot_hold_is_refused():
    builder = ModelBuilder()
    for name in "ab":
        builder.output(builder.input(name, [1]))
    two = compare(builder.build(), run_only=True)
    for name, cause in {"y.bin": "2 outputs", "y.npy": "2 outputs", "y.CSV": "not as .csv"}.items():
        with pytest.raises(UsageError, match=cause):
            two.save_outputs(name)
        assert not Path(name).exists()


def test_expected_outputs_as_a_loaded_archive_or_under_a_raw_name():
    np.savez("y.npz", y=-X)
    assert compare(NEG, X, expect=np.load("y.npz")).status == "match"
    assert compare(NEG, X, expect=Path("y.npz").rename("y.bin")).status == "match"
    Path("short.bin").write_bytes(bytes(12))
    with pytest.raises(InputError, match=r"has 12 bytes.*which takes 16"):
        compare(NEG, X, expect="short.bin")
