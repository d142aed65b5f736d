"""Crashes, hangs, full disks and hostile names."""

import os
import shutil
import signal
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import psutil
import pytest

from support.availability import needs_posix, symlink_or_skip
from support.command import COMMAND, SKEWED_PRELU, assert_gone, nnrun, patience, python
from support.models import Case, chain, while_model
from support.paths import EXAMPLES
from tflite_ext import InputError, ModelBuilder, Runner, UsageError
from tflite_ext.comparing.findings import Repro
from tflite_ext.system.files import write_atomically


@pytest.fixture(autouse=True)
def in_a_folder_with_the_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLES / "edges_float.tflite", "model.tflite")
    shutil.copy(EXAMPLES / "edges_float.npy", "x.npy")


def test_a_crash_in_the_runtime_is_exit_3():
    case = Case("PRelu", np.ones([2] * 9, "f4"), np.ones([2, 1] * 4 + [2], "f4"))
    Path("aborts.tflite").write_bytes(case.model(builtin=True))
    assert "crashed with SIGABRT" in nnrun("aborts.tflite", "--builtins", "none", status=3).stderr


def start_endless_loop(command, *flags):
    Path("endless.tflite").write_bytes(while_model(None))
    process = subprocess.Popen(
        [*COMMAND, command, "endless.tflite", *flags],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),  # a console of its own
    )
    assert "random" in process.stderr.readline()
    process.descendants = psutil.Process(process.pid).children(recursive=True)
    return process


def assert_ends_whole(process, status, message):
    try:
        assert message in process.communicate(timeout=20 + 2 * patience())[1]
    finally:
        process.kill()
    assert process.returncode == status
    assert_gone(process.descendants)
    if os.name == "posix":
        with pytest.raises(ProcessLookupError):
            os.killpg(process.pid, 0)


def press_ctrl_c(pid, _signal):
    """In the Windows console of that process."""
    python(
        "import ctypes; k = ctypes.windll.kernel32; k.FreeConsole();"
        f"assert k.AttachConsole({pid}) and k.SetConsoleCtrlHandler(None, True);"
        "assert k.GenerateConsoleCtrlEvent(0, 0)"
    )


@pytest.mark.parametrize("command", ["run", "bench"])
def test_timeout_ends_an_endless_while(command):
    seconds = str(2 + patience())
    process = start_endless_loop(command, "--timeout", seconds)
    assert_ends_whole(process, 3, f"timed out after {seconds} s")


@pytest.mark.parametrize("send", [os.kill, os.killpg] if os.name == "posix" else [press_ctrl_c])
@pytest.mark.parametrize("command", ["run", "bench"])
def test_ctrl_c_ends_an_endless_while(command, send):
    process = start_endless_loop(command)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.3)
    send(process.pid, signal.SIGINT)
    assert_ends_whole(process, 130, "interrupted")


@needs_posix
def test_a_full_disk_leaves_the_old_file_whole(tmp_path):
    import resource

    Path("y.npz").write_text("old")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    result = nnrun("model.tflite", "-o", "y.npz", status=3, preexec_fn=limit_file_size)
    assert "cannot write y.npz" in result.stderr
    assert Path("y.npz").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.tflite", "x.npy", "y.npz"]


def test_an_interrupt_leaves_the_old_file_whole(tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(KeyboardInterrupt), write_atomically("x.npy") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    "arguments",
    [
        "model.tflite --input x.npy --output ./x.npy",
        "model.tflite --input image=x.npy --output link",
        "model.tflite --expect x.npy --output x.npy",
        "compare model.tflite --html model.tflite",
        "compare model.tflite --input . --output x.npy",
        "rewrite model.tflite --to builtin -o model.tflite",
    ],
)
def test_no_command_overwrites_its_input(tmp_path, arguments):
    Path("link").hardlink_to("x.npy")
    Path("skewed.py").write_text(SKEWED_PRELU)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "also reads it" in nnrun(*arguments.split(), status=2).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("inspect model.tflite --dot other.tflite", ".tflite belongs to a TFLite model"),
        ("model.tflite -o skewed.py", ".py belongs to a program"),
        ("bench model.tflite --html link.html", ".tflite belongs to a TFLite model"),
        ("rewrite model.tflite --to builtin -o new.PY", ".py belongs to a program"),
        ("export model.tflite -o new.onnx", ".onnx belongs to a model"),
        ("compare model.tflite --ops skewed.py --repro .", "not as a repro left it"),
    ],
)
def test_no_command_replaces_a_model_or_a_program(tmp_path, arguments, cause):
    shutil.copy("model.tflite", "other.tflite")
    if "link" in arguments:
        symlink_or_skip(Path("link.html"), "other.tflite")
    Path("skewed.py").write_text(SKEWED_PRELU)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert cause in nnrun(*arguments.split(), status=2).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_repro_replaces_only_a_repro_that_is_as_it_was_written():
    for model in (b"first", b"second"):
        paths = Repro(model, {"x": np.zeros(len(model))}).save("bug")
    assert paths[0].read_bytes() == b"second" and np.load(paths[1])["x"].shape == (6,)
    paths[1].write_bytes(b"the user's own")
    with pytest.raises(UsageError, match=r"will not replace .*inputs\.npz"):
        Repro(b"third", {}).save("bug")
    assert [path.read_bytes() for path in paths] == [b"second", b"the user's own"]


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.bin"])
def test_an_input_beyond_the_limit_is_refused_before_it_is_read(name, monkeypatch):
    monkeypatch.setenv("TFLITE_EXT_MAX_TENSOR_BYTES", str(2**16))
    x = np.zeros(2**18, np.float32)
    np.save("x.npy", x), np.savez_compressed("x.npz", x), x.tofile("x.bin")
    with pytest.raises(InputError, match=r"too large to read: it takes 1,048,.*limit is 65,536"):
        Runner(chain("Abs"), resize=True).run(name)


@pytest.mark.parametrize("encoding", ["cp1252", "cp437"])
def test_spaces_and_other_letters_in_paths_on_any_console(encoding):
    folder = Path("mes modèles 模型")
    folder.mkdir()
    model, x, ops = (folder / f"é 模 {name}" for name in ("m.tflite", "x.npy", "ops.py"))
    shutil.copy("model.tflite", model), shutil.copy("x.npy", x), ops.write_text(SKEWED_PRELU)
    flags = "-i", x, "--ops", ops, "-o", folder / "y.npz", "--repro", folder / "bug"
    console = {"env": {"PYTHONIOENCODING": encoding}, "encoding": encoding}
    shown = nnrun("compare", model, *flags, status=1, **console).stdout
    assert "mes modèles".encode(encoding, "backslashreplace").decode(encoding) in shown
    assert (folder / "y.npz").exists() and (folder / "bug/model.tflite").exists()


def test_names_from_a_model_stay_text():
    names = [
        "\x1b[2J[bold red]\n",
        "../../escape",
        "/absolute",
        "file",
        "scope/Identity:0",
        "same",
        "same",
    ]
    builder = ModelBuilder()
    x = builder.input("\x1b]0;title\x07", [2])
    for name in names:
        builder.output(builder.custom("Abs", [x]), name)
    builder.signature("\x1b[31m")
    builder.save("names.tflite")
    results = [
        nnrun("names.tflite", "--output", "y.npz"),
        nnrun("names.tflite", "--expect", "y.npz"),
        nnrun("names.tflite", "--input", "x.npy", status=2),
        *(nnrun(command, "names.tflite") for command in ("compare", "inspect")),
    ]
    for result in results:
        assert (result.stdout + result.stderr).replace("\n", "").isprintable()
    members = zipfile.ZipFile("y.npz").namelist()
    assert len(set(members)) == len(names)
    assert all(
        m.isprintable() and not m.startswith("/") and ".." not in m.split("/") for m in members
    )
    assert list(np.load("y.npz"))[3:6] == names[3:6]
