"""What surrounds the kernels: `invoke()` itself, Python ops, custom nodes and start-up."""

from __future__ import annotations

import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from cases import OpCase, random_values
from timing import medians, number, ours, outputs_of, print_table, runtimes, stock
from whole_models import read_model

import tflite_ext
from tflite_ext.bridge.stock.runtime import Runtime
from tflite_ext.core.tensor import Array

EXAMPLE = Path(__file__).parents[1] / "models/edges_float.tflite"
CHAIN = 100
STARTS = 11
STOCK_SCRIPT = """\
import sys, numpy as np, {module} as tflite
interpreter = tflite.Interpreter(sys.argv[1]); interpreter.allocate_tensors()
interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.load(sys.argv[2]))
interpreter.invoke()
print(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).mean())
"""
# A child's peak memory starts from its parent's, so a small process launches what is measured.
LAUNCHER = """\
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


@tflite_ext.op("Sin")
def sin(x: Array) -> Any:
    return np.sin(x)


def row(what: str, mine: float, unit: str, baseline: str, theirs: float) -> list[str]:
    against = f"{baseline}, {number(theirs, unit)}"
    return [what, number(mine, unit), against, number(mine / theirs, "x")]


def native_node(runtime: Runtime) -> Iterator[list[str]]:
    case = OpCase("Neg", "float32", (1, 4, 4, 4))
    model, inputs = case.model(), [case.input]
    mine = ours(runtime, model, inputs, builtins="all")
    theirs = stock(runtime, model, inputs, "optimized")
    np.testing.assert_array_equal(outputs_of(mine), outputs_of(theirs))
    seconds = medians({"ours": mine.invoke, "stock": theirs.invoke})
    yield row(
        "`invoke()` of Neg on 64 floats",
        1e6 * seconds["ours"],
        " us",
        "stock",
        1e6 * seconds["stock"],
    )


def python_op(runtime: Runtime) -> Iterator[list[str]]:
    x = random_values([16], np.float32)
    calls = {0: functools.partial(np.sin, x)}
    for nodes in (1, CHAIN):
        builder, expected = tflite_ext.ModelBuilder(), x
        tensor = builder.input("x", x.shape)
        for _ in range(nodes):
            tensor, expected = builder.custom("Sin", [tensor]), np.sin(expected)
        builder.output(tensor)
        interpreter = ours(runtime, builder.build(), [x], ops=[sin])
        np.testing.assert_array_equal(outputs_of(interpreter), [expected])
        calls[nodes] = interpreter.invoke
    each = {nodes: 1e6 * seconds / max(nodes, 1) for nodes, seconds in medians(calls).items()}
    yield row(f"A Python op on 16 floats, one of {CHAIN}", each[CHAIN], " us", "`np.sin`", each[0])
    yield row("The same alone, with `invoke()`", each[1], " us", "`np.sin`", each[0])


def custom_nodes(runtime: Runtime) -> Iterator[list[str]]:
    if found := read_model("face_landmark_with_attention"):
        report = tflite_ext.bench(found[0], runtime=runtime.name, num_threads=1, runs=300)
        mine, whole = sum(node["mean_ms"] for node in report["nodes"]), report["ours"]["median_ms"]
        what = f"The {len(report['nodes'])} custom nodes of face_landmark_with_attention"
        yield [
            *row(what, 1e3 * mine, " us", "the whole run", 1e3 * whole)[:-1],
            f"{mine / whole:.1%}",
        ]


def start_up(runtime: Runtime) -> Iterator[list[str]]:
    x = EXAMPLE.with_suffix(".npy")
    with tempfile.TemporaryDirectory() as folder:
        twin = Path(folder, "twin.tflite")
        twin.write_bytes(tflite_ext.rewrite(EXAMPLE, "builtin", runtime=runtime.name).content)
        nnrun = ["-m", "nnrun", EXAMPLE, "--input", x, "--runtime", runtime.name]
        script = ["-c", STOCK_SCRIPT.format(module=runtime.module.__name__), twin, x]
        runs = [[launched(nnrun, folder), launched(script, folder)] for _ in range(STARTS)]
    (my_time, my_memory), (their_time, their_memory) = np.median(runs, axis=0)
    yield row("`nnrun`, start to exit", 1e3 * my_time, " ms", "a stock script", 1e3 * their_time)
    yield row("`nnrun`, its largest process", my_memory, " MiB", "a stock script", their_memory)


def launched(arguments: list[Any], cache: str) -> list[float]:
    """Seconds, and peak memory in MiB. Bytecode is cached, as after an installation."""
    environment = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-c", LAUNCHER, sys.executable, *arguments]
    return [float(figure) for figure in subprocess.check_output(command, env=environment).split()]


def report() -> None:
    for runtime in runtimes():
        parts = (native_node, python_op, custom_nodes, start_up)
        rows = (row for part in parts for row in part(runtime))
        print_table(f"Overheads on {runtime.name}", ("What", "Ours", "Against", "Ratio"), rows)
