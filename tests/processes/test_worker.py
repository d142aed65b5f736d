"""Work in a child process: answers, refusals, bugs and deaths all come back as what they are."""

import io
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest

import tflite_ext
from support.availability import needs_posix
from support.command import assert_gone
from support.models import chain
from tflite_ext import ModelError
from tflite_ext.authoring.op_files import loaded_ops
from tflite_ext.system.worker import Worker, WorkerDied, call_in_worker, start_method

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def successor(x):
    return os.getpid(), x + 1


@pytest.fixture
def sigchld_ignored():
    previous = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    yield
    signal.signal(signal.SIGCHLD, previous)


def test_one_child_answers_until_it_is_stopped():
    with Worker() as child:
        (first, _), (second, large) = (
            child.call(successor, 0),
            child.call(successor, np.arange(10**6)),
        )
        child.stop()
        third = child.call(successor, 0)[0]
    assert os.getpid() != first == second != third
    np.testing.assert_array_equal(large, np.arange(1, 10**6 + 1))
    assert not psutil.pid_exists(third)


def test_a_refusal_a_bug_and_a_death_are_told_apart():
    with Worker() as child:
        with pytest.raises(ModelError, match="is empty"):
            child.call(tflite_ext.Runner, b"")
        with pytest.raises(ZeroDivisionError) as bug:
            child.call(divmod, 1, 0)
        assert "Traceback" in bug.value.__notes__[0]
        with pytest.raises(WorkerDied, match=r"^crashed with SIGABRT \(Abort"):
            child.call(os.abort)
        with pytest.raises(WorkerDied, match=r"^exited with status 0$"):
            child.call(os._exit, 0)
        assert child.call(abs, -1) == 1


def test_a_shared_value_travels_once_and_keeps_its_state():
    with Worker() as child:
        first = child.share([1, 2, 3])
        assert [child.call(list.pop, first) for _ in range(2)] == [3, 2]
        second = child.share([4])
        assert child.call(list.pop, second) == 4
        child.forget()
        assert [child.call(list.pop, first) for _ in range(2)] == [3, 3]


def test_what_cannot_be_sent_back_is_a_bug_too():
    def fail(make):
        raise make()

    for job in ((fail, lambda: OSError(threading.Lock())), (fail, SystemExit)):
        with pytest.raises(RuntimeError, match=r"OSError|SystemExit") as caught:
            call_in_worker(*job)
        assert not isinstance(caught.value, tflite_ext.Error)


def test_a_job_that_cannot_reach_a_new_python_is_refused():
    with pytest.raises(tflite_ext.UsageError, match=r"cannot go to another process.*lock"):
        call_in_worker(id, threading.Lock(), fresh=True)


@needs_posix
def test_a_death_is_seen_though_a_grandchild_holds_the_connection():
    def fork_and_die(reader):
        if os.fork() == 0:
            reader.read(1)
        os._exit(7)

    reader, writer = os.pipe()
    with io.FileIO(reader) as file, Worker() as child, pytest.raises(WorkerDied, match="status 7"):
        try:
            child.call(fork_and_die, file, timeout=30)
        finally:
            os.write(writer, b".")
    os.close(writer)


def test_an_ops_file_is_run_again_by_a_new_python(tmp_path):
    """So its op may hold what cannot be pickled. It is the text that was loaded that counts."""
    (tmp_path / "mine.py").write_text(
        "import threading, tflite_ext\nLOCK = threading.Lock()\n"
        "@tflite_ext.op('Mine')\ndef mine(x):\n    with LOCK:\n        return x + 1\n"
    )
    (mine,) = loaded_ops(tmp_path / "mine.py")
    (tmp_path / "mine.py").write_text("raise SystemExit")
    assert call_in_worker(mine, 1, fresh=True) == 2


def test_a_child_does_not_outlive_a_parent_that_is_killed():
    program = """
import os, time
from tflite_ext.system.worker import Worker
worker = Worker()
print(worker.call(os.getpid), flush=True)
worker.call(time.sleep, 600)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    assert_gone([child])


def test_a_timeout_ends_the_child():
    with Worker() as child:
        pid = child.call(os.getpid)
        with pytest.raises(TimeoutError):
            child.call(time.sleep, 60, timeout=0.01)
        assert not psutil.pid_exists(pid)


def jobs_with_workers():
    model = chain("Abs")
    return (
        tflite_ext.compare(model).status,
        tflite_ext.rewrite(model, "builtin").status,
        tflite_ext.bench(model, runs=1, warmup=0)["stock_failure"],
        tflite_ext.check_op(tflite_ext.ops.Neg, [np.float32([1, -2])])["twin"],
    )


@needs_posix
def test_jobs_work_with_sigchld_ignored(sigchld_ignored):
    assert jobs_with_workers() == ("match", "match", None, "passed")
    with pytest.raises(tflite_ext.RunError, match="the runtime crashed"):
        call_in_worker(os.abort)


def test_jobs_work_in_a_daemonic_worker():
    with multiprocessing.get_context(start_method()).Pool(1) as pool:
        assert pool.apply(jobs_with_workers) == ("match", "match", None, "passed")
