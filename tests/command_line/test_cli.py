"""nnrun's commands, as a user runs them."""

import shlex
import shutil

import numpy as np
import pytest

from support.command import SKEWED_PRELU, nnrun, nnrun_json
from support.models import RUNTIME, Case, assert_identical, backend_for, chain
from support.paths import EXAMPLES
from tflite_ext import ModelBuilder, Runner

FLOAT, FLOAT_INPUT = EXAMPLES / "edges_float.tflite", EXAMPLES / "edges_float.npy"
CUSTOM_NODES = [(1, "Abs"), (3, "PRelu"), (4, "MaxPool"), (5, "Neg")]
LEFT_BY_XNNPACK = [(0, "CONV_2D"), (2, "ADD")] * (RUNTIME.name == "tflite-runtime")
INT8 = EXAMPLES / "edges_int8.tflite"


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "skewed.py").write_text(SKEWED_PRELU)


@pytest.mark.parametrize("name", ["edges_float", "edges_int8"])
def test_the_examples_match(backend, name):
    model, x = EXAMPLES / f"{name}.tflite", EXAMPLES / f"{name}.npy"
    report = nnrun_json(model, "--input", x, "--backend", backend, "--output", "y.npz")
    assert report["runtime"] == RUNTIME.name
    left = [(*node, "cpu") for node in LEFT_BY_XNNPACK if "int8" in name and backend != "numpy"]
    backend = backend_for(backend, np.float32 if "float" in name else np.int8)
    ran = [(node["index"], node["op"], node["backend"]) for node in report["nodes"]]
    assert ran == sorted([*left, *((*node, backend) for node in CUSTOM_NODES)])
    assert [(y["name"], y["shape"]) for y in report["outputs"]] == [("edges", [1, 31, 31, 2])]
    assert report["comparison"]["status"] == "match"
    if "float" in name:  # on tflite-runtime, the other leaves stock no node for a second opinion
        assert {check["status"] for check in report["comparison"]["checks"]} == {"match"}
    assert report["comparison"]["outputs"][0]["max_error"] == 0
    assert_identical(np.load("y.npz")["edges"], Runner(model).run(np.load(x))["edges"])


def test_random_data_is_seeded_and_announced():
    first, again, other = (nnrun(FLOAT, "--seed", seed) for seed in (1, 1, 2))
    assert first.stdout == again.stdout != other.stdout
    assert first.stderr == "note: no --input, so the data is random (--seed 1)\n"


@pytest.mark.parametrize("source", ["skewed.py", "skewed"])
def test_a_planted_wrong_kernel_is_exit_1(source):
    assert "mismatch" in nnrun(FLOAT, "--ops", source, status=1).stdout
    assert nnrun_json(FLOAT, "--ops", source, "--atol", "0.1")["comparison"]["status"] == "match"


def test_compare_names_the_node_and_writes_a_repro_that_fails_alike(corpus, tmp_path):
    model = corpus / "models/face_landmark.tflite"
    flags = "--ops", "skewed.py"
    report = nnrun_json("compare", model, *flags, "--repro", "bug", "--html", "r.html", status=1)
    first = report["comparison"]["first_divergence"]
    assert (first["index"], first["op"]) == (report["nodes"][0]["index"], "PRelu")
    again = nnrun_json(*shlex.split(report["repro"])[1:], status=1)["comparison"]
    assert again["first_divergence"]["isolated"] == first["isolated"]
    nnrun("bug/model.tflite", "--input", "bug/inputs.npz", *flags, status=1)
    assert "PRelu (node" in (tmp_path / "r.html").read_text()


def test_many_samples(tmp_path):
    assert nnrun_json("compare", INT8, "--samples", 3, "--seed", 5)["comparison"]["samples"] == 3
    (tmp_path / "data").mkdir()
    np.save("data/b.npy", np.load(FLOAT_INPUT))
    np.save("data/a.npy", np.indices((1, 64, 64, 1), np.float32).sum(axis=0))  # all above the floor
    (tmp_path / "data/.DS_Store").touch()
    result = nnrun("compare", FLOAT, "--input", "data", "--ops", "skewed.py", status=1)
    assert "1 of 2 differ; shown is the worst, b.npy" in result.stdout


@pytest.mark.parametrize("command", ["run", "compare"])
def test_saved_answers(command):
    flags = INT8, "--input", FLOAT_INPUT
    nnrun(*flags, "--output", "stored.npz", "--dequantize", "--no-compare")
    stored = np.load("stored.npz")["edges"]
    assert stored.dtype == np.float32
    assert "match" in nnrun(command, *flags, "--expect", "stored.npz").stdout
    np.savez("shifted.npz", edges=stored + np.float32(0.01))
    nnrun(command, *flags, "--expect", "shifted.npz", status=1)
    nnrun(command, *flags, "--expect", "shifted.npz", "--atol", "edges=3")  # steps of 1/255


@pytest.mark.parametrize(
    "name", ["selfie_segmentation", "hair_segmentation", "face_landmark_with_attention"]
)
def test_mediapipe_models_run_with_no_flag(corpus, name):
    assert nnrun_json(corpus / "models" / f"{name}.tflite")["nodes"]


def test_an_image(corpus):
    result = nnrun(corpus / "models/face_landmark.tflite", "-i", corpus / "images/astronaut.png")
    assert "resized to 192x192" in result.stderr and "over 255" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.tflite"], "cannot read absent.tflite"),
        ([FLOAT, "--input", "absent.npy"], "cannot read absent.npy"),
        ([FLOAT, "--input", "small.npy"], "must have shape [1, 64, 64, 1], but has [4]"),
        ([FLOAT, "--input", f"imgae={FLOAT_INPUT}"], "the model's inputs are 'image'"),
        ([FLOAT, "--signature", "serve"], "has no signature 'serve'"),
        ([FLOAT, "--ops", "absent.py"], "cannot load ops from absent.py"),
        ([FLOAT, "--ops", "json"], "json holds no op"),
        ([FLOAT, "-i", FLOAT_INPUT, "--image-range", "-1", "1"], "only to PNG and JPEG"),
        (["compare", FLOAT, "--output", "same", "--html", "same"], "the same file"),
        ([FLOAT, "--atol", "-1"], "not negative"),
        ([FLOAT, "--max-tensor-bytes", "100"], "the limit is 100"),
        ([FLOAT, "--output", "absent/y.npz"], "its folder does not exist"),
        (["unprepared.tflite", "--input", "small.npy"], "do not broadcast"),
    ],
)
def test_a_refusal_is_one_message_and_exit_2(tmp_path, arguments, message):
    x = np.ones(4, np.float32)
    np.save("small.npy", x)
    (tmp_path / "unprepared.tflite").write_bytes(Case("PRelu", x, x[:3]).model())
    result = nnrun(*arguments, status=2)
    assert message in result.stderr and result.stderr.count("error:") == 1 and not result.stdout


def test_a_failure_in_eval_is_exit_3_and_names_the_users_line(tmp_path):
    (tmp_path / "bad.py").write_text(SKEWED_PRELU.replace("    return", "    print('hi'); 1 / 0;"))
    result = nnrun(FLOAT, "--ops", "bad.py", status=3)
    assert (
        "PRelu (node 3): ZeroDivisionError in Eval" in result.stderr and "bad.py:7" in result.stderr
    )
    assert nnrun_json(FLOAT, "--ops", "bad.py", status=3)["error"]["exit_status"] == 3


def test_installed_packages_offer_ops_through_an_entry_point(tmp_path):
    info = tmp_path / "skewed-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: skewed\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[tflite_ext.ops]\na = skewed:prelu\nb = absent\n")
    result = nnrun(FLOAT, env={"PYTHONPATH": str(tmp_path)}, status=1)
    assert "the ops of absent did not load" in result.stderr


def test_a_model_never_causes_code_to_be_loaded(tmp_path):
    (tmp_path / "Trap.py").write_text("open('sprung', 'w')")
    (tmp_path / "model.tflite").write_bytes(chain("Trap", options={"ops": "Trap.py"}))
    assert "@tflite_ext.op('Trap')" in nnrun("model.tflite", status=2).stderr
    assert not (tmp_path / "sprung").exists()


def test_inspect_works_on_a_model_that_cannot_run(tmp_path):
    builder = ModelBuilder()
    x = builder.builtin("ABS", [builder.input("x", [-1], np.int64)])
    builder.output(builder.builtin("NEG", [builder.custom("Mine", [x], options={"k": [1, 2]})]))
    builder.signature("serve")
    builder.save("model.tflite")
    facts = nnrun_json("inspect", "model.tflite")
    assert [(op["op"], op["runs_on"]) for op in facts["ops"]] == [
        ("ABS", "tflite_ext"),
        ("Mine", "nobody"),
        ("NEG", "stock"),
    ]
    assert facts["ops"][0]["reason"] == "stock's kernel refuses this type"
    assert facts["signatures"][0]["inputs"][0]["shape_signature"] == [-1]
    assert "k=[1, 2]" in nnrun("inspect", "model.tflite").stdout


def test_bench(tmp_path):
    figures = nnrun_json("bench", INT8, "--runs", 7, "--warmup", 1)
    ratio = figures["stock"]["median_ms"] / figures["ours"]["median_ms"]
    assert figures["speedup"] == pytest.approx(ratio, rel=1e-12)  # it is worked out in seconds
    assert set(figures["ours"]) == {"median_ms", "p90_ms", "startup_ms", "peak_memory_bytes"}
    timed = [node["op"] for node in figures["nodes"] if node["mean_ms"]]
    assert timed == [op for _, op in sorted(CUSTOM_NODES + LEFT_BY_XNNPACK)]
    (tmp_path / "erf.tflite").write_bytes(chain("Erf"))
    assert "unresolved custom op" in nnrun_json("bench", "erf.tflite")["stock_failure"]


def test_rewrite(tmp_path):
    nnrun("rewrite", FLOAT, "--to", "builtin", "-o", "plain.tflite")
    assert not nnrun_json("inspect", "plain.tflite")["custom_nodes"]
    (tmp_path / "erf.tflite").write_bytes(chain("Abs", "Erf"))
    arguments = "rewrite", "erf.tflite", "--to", "builtin", "-o", "partial.tflite"
    assert "Erf (node 1)" in nnrun(*arguments, status=2).stdout
    assert not (tmp_path / "partial.tflite").exists()
    assert nnrun_json(*arguments, "--partial")["output"] == "partial.tflite"


def test_ops():
    listed = {op["name"]: op for op in nnrun_json("ops", "--ops", "skewed.py")["ops"]}
    assert listed["L2Pool"]["backends"] == ["numpy", "cpu", "opencl", "wgpu"]
    assert "exclude_padding" in listed["L2Pool"]["options"]
    assert not listed["PRelu"]["shipped"]


@pytest.mark.parametrize("command", ["run", "compare", "inspect", "bench", "rewrite", "ops"])
def test_output_reads_well_when_piped(command):
    shutil.copy(INT8, "m.tflite")
    arguments = {"ops": [], "rewrite": ["m.tflite", "--to", "builtin", "-o", "o"]}.get(
        command, ["m.tflite"]
    )
    help_text, result = nnrun(command, "--help").stdout, nnrun(command, *arguments)
    assert f"nnrun {'model' if command == 'run' else command}" in help_text.split("Example")[1]
    assert "--json" in help_text
    assert max(map(len, (help_text + result.stdout).splitlines())) <= 80
    assert "\x1b" not in result.stdout and "XNNPACK delegate" not in result.stderr
