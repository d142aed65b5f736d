"""One Runner among threads and processes, and many in a row."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

from support.availability import needs_posix
from support.command import python
from support.models import assert_identical, chain
from tflite_ext import Runner, op

MODEL = chain("SQUARE", "Neg", "Offset", shape=[-1])


def runner(**keywords):
    amount = 3  # a closure, which plain pickle cannot carry
    return Runner(MODEL, ops=[op("Offset")(lambda x: x + amount)], **keywords)


def samples(count):
    return [np.arange(1 + n % 7, dtype=np.float32) + n for n in range(count)]


def check(inputs, results):
    for x, result in zip(inputs, results, strict=True):
        assert_identical(result["y"], 3 - x * x)


def test_threads():
    with ThreadPoolExecutor(8) as pool:
        check(samples(400), pool.map(runner(num_threads=2).run, samples(400)))


def test_a_process_pool():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        check(samples(6), pool.map(runner().run, samples(6)))


@needs_posix
def test_after_a_fork_even_while_another_thread_runs_it():
    program = """
import os, sys, threading, warnings
import numpy as np, tflite_ext
builder = tflite_ext.ModelBuilder()
x = builder.builtin("SQUARE", [builder.input("x", [8, 112, 112, 16])])
builder.output(builder.custom("MaxPool", [x], options={"filter": 3, "padding": "SAME"}), "y")
runner = tflite_ext.Runner(builder.build(), num_threads=2)
x = np.full([8, 112, 112, 16], 3, np.float32)
def busy():
    while children_left:
        runner.run(x)
children_left = 5
threading.Thread(target=busy).start()
while children_left:
    if os.fork() == 0:
        print(runner.run(x)["y"].min())
        sys.exit()
    assert os.wait()[1] == 0
    children_left -= 1
"""
    assert python(program).split() == ["9.0"] * 5


@pytest.mark.slow
def test_ten_thousand_lifetimes_do_not_grow_memory():
    program = """
import gc, resource
import numpy as np, tflite_ext
builder = tflite_ext.ModelBuilder()
builder.output(builder.custom("Same", [builder.custom("Neg", [builder.input("x", [-1])])]))
model, ops = builder.build(), [tflite_ext.op("Same")(lambda x: x)]
for cycle in range(10_000):
    tflite_ext.Runner(model, ops=ops).run(np.ones(20_000 + cycle % 2, np.float32))
    if cycle in (1_000, 9_999):
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    early, late = map(int, python(program).split())
    assert late - early < 1024  # KiB: about 100 bytes a cycle would show
