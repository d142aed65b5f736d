"""The worker pool, under concurrent callers, forks and long use."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from kernel_cases import Dice
from kernel_running import call

from support.availability import needs_linux
from tflite_ext import ops
from tflite_ext.backends.base import LaunchSite
from tflite_ext.backends.cpu import CpuBackend


@pytest.fixture(scope="module")
def case():
    x = Dice(0).tensor((2, 48, 48, 64), special=[1.0])
    return Dice(0).case(ops.MaxPool, [x], options={"filter": 7, "padding": "SAME"})


def kernel_for(case, threads=3):
    kernel = CpuBackend().kernel(case.node.plan, LaunchSite(threads))
    assert kernel.params.pool.threads == threads
    return kernel


def check(kernel, case):
    status, outputs = call(kernel.function, kernel.params, case.node)
    assert status == 0
    case.check(outputs)


def thread_count():
    return psutil.Process().num_threads()


def test_small_work_stays_on_one_thread():
    small = Dice(0).case(ops.Abs, [Dice(0).tensor((1, 32, 32, 8))])
    assert CpuBackend().kernel(small.node.plan, LaunchSite(threads=8)).params.threads == 1


def test_concurrent_callers_get_their_own_results(case):
    def caller(threads):
        kernel = kernel_for(case, threads)
        for _ in range(30):
            check(kernel, case)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(caller, (2, 3, 4, 2)))


@needs_linux
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_in_mid_job_gets_workers_of_its_own(case):
    busy, inherited, stop = kernel_for(case), kernel_for(case), threading.Event()

    def keep_the_pool_busy():
        while not stop.is_set():
            call(busy.function, busy.params, case.node)

    def child():
        status = 1
        try:
            signal.alarm(60)
            check(inherited, case)
            status = 0 if thread_count() == 3 else 2
        finally:
            os._exit(status)

    background = threading.Thread(target=keep_the_pool_busy)
    background.start()
    try:
        for _ in range(20):
            assert os.waitpid(os.fork() or child(), 0)[1] == 0
    finally:
        stop.set()
        background.join()


def test_kernels_share_one_set_of_workers(case):
    check(kernel_for(case), case)
    before = thread_count()
    for _ in range(200):
        kernel = kernel_for(case)
        call(kernel.function, kernel.params, case.node)
    assert thread_count() <= before
