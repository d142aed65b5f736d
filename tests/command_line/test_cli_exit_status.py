"""The exit status is nnrun's own, whatever an op calls and whatever became of the streams."""

import json
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.availability import needs_posix
from support.command import COMMAND, SKEWED_PRELU, nnrun, nnrun_json, python
from support.models import chain
from support.paths import EXAMPLES

MODEL = EXAMPLES / "edges_float.tflite"
# Several commands in one process, so that the imports are paid for once.
EACH_OPS_FILE = """
import sys, nnrun
for ops in sys.argv[1:]:
    try:
        nnrun.main(["abs.tflite", "--ops", ops, "--json"])
    except SystemExit as exit:
        print("@@", int(exit.code), "@@", flush=True)
"""


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("abs.tflite").write_bytes(chain("Abs"))
    Path("skewed.py").write_text(SKEWED_PRELU)


def write_op(name, *, on_load="pass", in_eval="pass"):
    Path(name).write_text(
        "import atexit, ctypes, os, signal, sys, tflite_ext\n"
        f"LIBC = ctypes.CDLL('ucrtbase' if os.name == 'nt' else None)\n{on_load}\n"
        f"@tflite_ext.op('Abs', shape=lambda x: x)\ndef f(x):\n    {in_eval}\n    return abs(x)\n"
    )
    return name


@pytest.mark.slow
def test_whatever_an_op_calls():
    cases = [
        (3, "ended by SystemExit(0)", {"in_eval": "sys.exit(0)"}),
        (3, "exited with status 0 at Abs (node 0)", {"in_eval": "os._exit(0)"}),
        (3, "exited with status 1 at Abs (node 0)", {"in_eval": "LIBC.exit(1)"}),
        (3, "KeyboardInterrupt", {"in_eval": "raise KeyboardInterrupt"}),
        (2, "cannot load ops", {"on_load": "sys.exit(0)"}),
        (3, "exited with status 4", {"on_load": "os._exit(4)"}),
        (3, "exited with status 1", {"on_load": "atexit.register(os._exit, 1)"}),
        (0, None, {"in_eval": "print('{'); os.write(1, b'{'); LIBC.puts(b'{')"}),
        (0, None, {"in_eval": "sys.stdout.close(); os.close(1); os.close(2)"}),
    ]
    if os.name == "posix":
        cases += [
            (3, "crashed with SIGKILL", {"in_eval": "signal.raise_signal(signal.SIGKILL)"}),
            (3, "exited with status 0", {"in_eval": "os.execlp('true', 'true')"}),
        ]
    files = [write_op(f"op{n}.py", **code) for n, (_, _, code) in enumerate(cases)]
    printed = python(EACH_OPS_FILE, *files).split("@@")
    for (status, message, code), report, found in zip(
        cases, printed[:-1:2], printed[1::2], strict=True
    ):
        document = json.loads(report)
        assert int(found) == status, (code, document)
        if message:
            assert message in document["error"]["message"], code
            assert document["error"]["exit_status"] == status
        else:
            assert document["comparison"]["status"] == "match"


def close(*descriptors):
    return lambda: [os.close(descriptor) for descriptor in descriptors]


def break_pipes():
    reader, writer = os.pipe()
    os.close(reader)
    os.dup2(writer, 1)
    os.dup2(writer, 2)


def fill(descriptor):
    return lambda: os.dup2(os.open("/dev/full", os.O_WRONLY), descriptor)


@pytest.mark.parametrize(
    ("spoil", "arguments", "status"),
    [
        (close(0, 1, 2), ["compare", MODEL, "-o", "y.npz"], 0),
        (close(2), [MODEL, "--ops", "skewed.py", "--json"], 1),
        (break_pipes, ["compare", MODEL, "-o", "y.npz"], 0),
        (break_pipes, [MODEL, "--mistyped"], 2),
        (fill(2), ["absent.tflite"], 2),
        (fill(1), [MODEL], 3),
    ],
)
@pytest.mark.slow
@needs_posix
def test_whichever_stream_is_closed(spoil, arguments, status):
    nnrun(*arguments, status=status, preexec_fn=spoil)
    if "-o" in arguments:
        assert np.load("y.npz")["edges"].shape == (1, 31, 31, 2)


@pytest.mark.parametrize("module", ["click", "numpy", "tflite_ext.bridge"])
@needs_posix
def test_ctrl_c_in_the_middle_of_an_import(module):
    hook = f"""
import os, signal, sys
def interrupt(event, arguments):
    if event == "import" and arguments[0].startswith({module!r}):
        os.killpg(0, signal.SIGINT)  # as a terminal does, whichever process is importing
sys.addaudithook(interrupt)
"""
    Path("sitecustomize.py").write_text(hook)  # which a spawned child runs too
    env = {"PYTHONPATH": str(Path.cwd())}
    result = nnrun("abs.tflite", "--json", status=130, env=env, start_new_session=True)
    assert result.stderr == "error: interrupted\n"
    assert json.loads(result.stdout)["error"]["exit_status"] == 130


@needs_posix
def test_a_crash_is_named_with_sigchld_ignored():
    result = subprocess.run(
        [*COMMAND, "abs.tflite", "--ops", write_op("op.py", in_eval="os.abort()")],
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN),
    )
    assert result.returncode == 3
    assert "crashed with SIGABRT (Abort" in result.stderr and "at Abs (node 0)" in result.stderr


def test_strict_passes_only_what_was_checked():
    Path("stock.tflite").write_bytes(chain("SQUARE"))
    Path("mine.tflite").write_bytes(chain("Abs", "Mine"))
    Path("mine.py").write_text("import tflite_ext\nf = tflite_ext.op('Mine')(lambda x: x + 1)")
    nnrun("abs.tflite", "--strict")
    nnrun(MODEL, "--strict", "--ops", "skewed.py", status=1)
    assert "match     a second opinion" in nnrun("stock.tflite", "--strict").stdout
    Path("empty.tflite").write_bytes(chain("Abs", shape=[0]))
    assert "skipped" in nnrun("empty.tflite", "--strict", status=4).stdout
    found = nnrun_json("compare", "mine.tflite", "--ops", "mine.py", "--strict", status=4)
    assert [node["op"] for node in found["comparison"]["unchecked"]] == ["Mine"]


def test_a_batch_needs_resize_and_the_refusal_says_so():
    np.save("batch.npy", np.repeat(np.load(EXAMPLES / "edges_float.npy"), 3, axis=0))
    assert "With --resize " in nnrun(MODEL, "-i", "batch.npy", status=2).stderr
    found = nnrun_json(MODEL, "-i", "batch.npy", "--resize", "--strict", "-o", "y.bin")
    assert found["outputs"][0]["shape"] == [3, 31, 31, 2]
    assert Path("y.bin").stat().st_size == 3 * 31 * 31 * 2 * 4
