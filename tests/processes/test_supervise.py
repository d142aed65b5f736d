"""A supervised job: its files are finished, its processes are ended, and its crash is placed."""

import atexit
import gzip
import os
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

import tflite_ext
from support.command import patience
from support.models import chain
from tflite_ext import ModelBuilder, RunError, find_crash, supervise

KEPT_OPEN = []


def test_results_and_errors_come_back():
    assert supervise(os.getpid) != os.getpid()
    with pytest.raises(tflite_ext.ModelError, match="the limit is 8 "):
        supervise(lambda: tflite_ext.Runner(chain("Abs")), max_tensor_bytes=8)
    tflite_ext.Runner(chain("Abs"))


@pytest.mark.parametrize("hangs", [False, True])
def test_a_jobs_files_are_finished_and_the_callers_are_left_alone(tmp_path, hangs):
    def job():
        atexit.register((tmp_path / "hook").write_text, "called")
        KEPT_OPEN.extend([(tmp_path / "log").open("w"), gzip.open(tmp_path / "log.gz", "wt")])  # noqa: SIM115
        for file in KEPT_OPEN:
            file.write("text")
        time.sleep(600 * hangs)

    with (tmp_path / "callers").open("w") as own:
        own.write("once")
        if hangs:
            with pytest.raises(RunError, match="timed out"):
                supervise(job, timeout=patience())
        else:
            supervise(job)
    assert gzip.decompress((tmp_path / "log.gz").read_bytes()) == b"text"
    texts = [(tmp_path / name).read_text() for name in ("log", "hook", "callers")]
    assert texts == ["text", "called", "once"]


SLEEPER = [sys.executable, "-S", "-c", "import time; time.sleep(600)"]
DAEMON = f"""
import signal, subprocess
signal.signal(signal.SIGTERM, signal.SIG_IGN)
print(subprocess.Popen({SLEEPER}, stdout=subprocess.DEVNULL, start_new_session=True).pid)
"""


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS cannot follow an orphan")
@pytest.mark.parametrize("ending", [lambda: time.sleep(600), lambda: os._exit(0)])
def test_a_jobs_processes_end_with_it_and_the_callers_do_not(tmp_path, ending):
    def job():
        """A child, and a daemon that has left the session and ignores SIGTERM."""
        daemon = subprocess.check_output([sys.executable, "-S", "-c", DAEMON], text=True)
        (tmp_path / "pids").write_text(f"{daemon} {subprocess.Popen(SLEEPER).pid}")
        ending()

    with subprocess.Popen(SLEEPER) as bystander:
        with pytest.raises(RunError, match=r"timed out|exited"):
            supervise(job, timeout=patience())
        assert bystander.poll() is None
        bystander.kill()
    assert not any(map(psutil.pid_exists, map(int, (tmp_path / "pids").read_text().split())))


@pytest.fixture
def no_remedies(monkeypatch):
    monkeypatch.setenv("TFLITE_EXT_STOCK_FAULTS", "off")


def add_aborting_node(builder, x):
    """Stock aborts when it broadcasts above rank 8."""
    return builder.builtin(
        "POW", [x, builder.constant(np.float32([1, 2]))], builder.tensor(x.shape)
    )


def input_of_high_rank(builder):
    return builder.input("x", [2] * 9)


@pytest.mark.parametrize(("before", "after"), [(0, 0), (0, 3), (2, 2), (5, 0)])
def test_the_node_on_which_stock_aborts_is_found(no_remedies, before, after):
    builder = ModelBuilder()
    x = input_of_high_rank(builder)
    for index in range(before + 1 + after):
        x = add_aborting_node(builder, x) if index == before else builder.custom("Neg", [x])
    builder.output(x)
    assert find_crash(builder.build()) == f"POW (node {before})"


def test_a_node_inside_a_branch_is_found():
    class Fatal(tflite_ext.Op):
        name = "Fatal"

        def prepare(self, node):
            os.abort()

    builder = ModelBuilder()
    sound, fatal = builder.subgraph(), builder.subgraph()
    sound.output(sound.custom("Neg", [input_of_high_rank(sound)]))
    fatal.output(fatal.custom("Fatal", [fatal.custom("Neg", [input_of_high_rank(fatal)])]))
    x = input_of_high_rank(builder)
    branches = {"then_subgraph_index": sound.index, "else_subgraph_index": fatal.index}
    inputs = [builder.input("which", [1], bool), x]
    y = builder.tensor(x.shape, x.dtype, x.quantization)
    builder.output(builder.builtin("IF", inputs, y, options=branches))
    assert find_crash(builder.build(), ops=[Fatal]) == "Fatal (node 1 of subgraph 2)"


def test_a_crash_that_depends_on_the_data():
    @tflite_ext.op("Fragile", shape=lambda x: x)
    def fragile(x):
        return x if x.min() >= 0 else os.abort()

    model, ones = chain("Fragile", "Neg", "Fragile", "Abs", shape=[4]), np.ones(4, np.float32)
    assert find_crash(model, 0 * ones, ops=[fragile]) is None
    assert find_crash(model, -ones, ops=[fragile]) == "Fragile (node 0)"
    assert find_crash(model, samples=[0 * ones, ones], ops=[fragile]) == "Fragile (node 2)"
