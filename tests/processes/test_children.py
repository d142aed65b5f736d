"""Work in a child process: answers, refusals, bugs and deaths all come back as what they are."""

import multiprocessing
import os
import signal
import time

import numpy as np
import pytest

import tflite_ext
from support.models import chain
from tflite_ext import ModelError
from tflite_ext.system.processes import Child, ChildDied, call_in_child

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def call(function, *arguments):
    return function(*arguments)


@pytest.fixture
def sigchld_ignored():
    previous = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    yield
    signal.signal(signal.SIGCHLD, previous)


def test_one_child_answers_until_it_is_stopped():
    with Child(lambda x: (os.getpid(), x + 1)) as child:
        (first, _), (second, large) = child.ask(0), child.ask(np.arange(10**6))
        child.stop()
        third = child.ask(0)[0]
    assert os.getpid() != first == second != third
    np.testing.assert_array_equal(large, np.arange(1, 10**6 + 1))
    with pytest.raises(ProcessLookupError):
        os.kill(third, 0)


def test_a_refusal_a_bug_and_a_death_are_told_apart():
    with Child(call) as child:
        with pytest.raises(ModelError, match="is empty"):
            child.ask(tflite_ext.Runner, b"")
        with pytest.raises(ZeroDivisionError) as bug:
            child.ask(divmod, 1, 0)
        assert "Traceback" in bug.value.__notes__[0]
        with pytest.raises(ChildDied, match=r"^crashed with SIGABRT \(Abort"):
            child.ask(os.abort)
        with pytest.raises(ChildDied, match=r"^exited with status 0$"):
            child.ask(os._exit, 0)
        assert child.ask(abs, -1) == 1


def test_what_cannot_be_sent_back_is_a_bug_too():
    class Local(Exception):
        pass

    def fail(error):
        raise error

    for function in (lambda: fail(Local("why")), lambda: fail(SystemExit(0)), lambda: Local):
        with pytest.raises(Exception, match=r"Local|SystemExit") as caught:
            call_in_child(function)
        assert not isinstance(caught.value, tflite_ext.Error)


def test_a_death_is_seen_though_a_grandchild_holds_the_connection():
    reader, writer = os.pipe()

    def fork_and_die():
        if os.fork() == 0:
            os.close(writer)
            os.read(reader, 1)
        os._exit(7)

    with Child(fork_and_die) as child, pytest.raises(ChildDied, match="status 7"):
        child.ask(timeout=30)
    os.close(writer)
    os.close(reader)


def test_a_timeout_ends_the_child():
    with Child(call) as child:
        pid = child.ask(os.getpid)
        with pytest.raises(TimeoutError):
            child.ask(time.sleep, 60, timeout=0.01)
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def jobs_that_fork():
    model = chain("Abs")
    return (
        tflite_ext.compare(model).status,
        tflite_ext.rewrite(model, "builtin").status,
        tflite_ext.bench(model, runs=1, warmup=0)["stock_failure"],
        tflite_ext.check_op(tflite_ext.ops.Neg, [np.float32([1, -2])])["twin"],
    )


def test_jobs_work_with_sigchld_ignored(sigchld_ignored):
    assert jobs_that_fork() == ("match", "match", None, "passed")
    with pytest.raises(tflite_ext.RunError, match="the runtime crashed"):
        call_in_child(os.abort)


def test_jobs_work_in_a_daemonic_worker():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(jobs_that_fork) == ("match", "match", None, "passed")
