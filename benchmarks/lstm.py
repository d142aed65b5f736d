"""A converted LSTM, beside TensorFlow's Flex delegate. It needs tensorflow 2.19, the last with one.

The package tensorflow-cpu has no Flex delegate.

python benchmarks/lstm.py CORPUS/select_tf/lstm_flex.tflite
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from cases import random_values
from timing import medians, number, outputs_of, print_table

import tflite_ext

STEPS = (100, 1000, 10_000)
FEATURES = 8
IMPORTS = {"Flex": "from tensorflow import lite as runtime", "ours": "import tflite_ext as runtime"}
FIRST_RESULT = """
import sys, numpy
{}
interpreter = runtime.Interpreter(sys.argv[1])
interpreter.resize_tensor_input(0, [1, 1000, 8])
interpreter.allocate_tensors()
interpreter.set_tensor(0, numpy.ones((1, 1000, 8), numpy.float32))
interpreter.invoke()
print(flush=True)
"""


def started(make: Callable[..., Any], path: str, steps: int, **settings: Any) -> Any:
    interpreter = make(path, num_threads=1, **settings)
    interpreter.resize_tensor_input(0, [1, steps, FEATURES])
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, random_values([1, steps, FEATURES], np.float32))
    interpreter.invoke()
    return interpreter


def first_result(who: str, path: str) -> tuple[float, float]:
    """Seconds from the start of a process to its first output, and its peak memory in MiB."""
    command = [sys.executable, "-c", FIRST_RESULT.format(IMPORTS[who]), path]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        assert child.stdout and child.stdout.readline(), f"{who} gave no result"
        seconds = time.perf_counter() - start
        return seconds, os.wait4(child.pid, 0)[2].ru_maxrss / 1024


def resident_mib() -> float:
    with open("/proc/self/statm") as file:  # noqa: PTH123
        return int(file.read().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def main(path: str) -> None:
    # First, because a child's peak memory starts from its parent's.
    rounds = [{who: first_result(who, path) for who in IMPORTS} for _ in range(3)]
    rows = [
        [who, *(number(statistics.median(r[who][k] for r in rounds)) for k in (0, 1))]
        for who in IMPORTS
    ]
    print_table("First result of 1,000 steps", ["", "Seconds", "MiB"], rows)

    ours = {n: started(tflite_ext.Interpreter, path, n) for n in STEPS}
    plain = {n: started(tflite_ext.Interpreter, path, n, backend="numpy") for n in STEPS[:-1]}
    sizes = []
    for _ in range(2):  # the first thousand lets the allocators settle
        for _ in range(1000):
            ours[100].invoke()
        sizes.append(resident_mib())
    print(f"\n1,000 runs of 100 steps grow memory by {sizes[1] - sizes[0]:.2f} MiB.")

    times = medians({steps: ours[steps].invoke for steps in STEPS})
    growth = ", ".join(f"{steps:,} in {number(times[steps] * 1e3)} ms" for steps in STEPS)
    print(f"Steps, timed in the same rounds: {growth}.")

    import tensorflow as tf

    rows = []
    for steps in STEPS[:-1]:  # the Flex delegate takes seconds for the last
        flex = started(tf.lite.Interpreter, path, steps)
        contenders = {"Flex": flex, "ours": ours[steps], "numpy": plain[steps]}
        for interpreter in contenders.values():
            np.testing.assert_allclose(outputs_of(interpreter), outputs_of(flex), atol=1e-5)
        calls = {who: interpreter.invoke for who, interpreter in contenders.items()}
        rows.append([f"{steps:,}", *(number(took * 1e3) for took in medians(calls).values())])
    print_table("One run, in ms", ["Steps", "Flex", "Ours", "Ours, with no compiler"], rows)


if __name__ == "__main__":
    main(sys.argv[1])
