"""What a model costs besides `invoke()`: loading it, and resizing it."""

from __future__ import annotations

import itertools
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

from cases import random_values
from timing import number, ours, print_table, runtimes, stock
from whole_models import path_of, read_model

from tflite_ext.bridge.interpreters.guard import Guard
from tflite_ext.bridge.stock.runtime import Runtime
from tflite_ext.system.timing import time_in_turns

LOADED = ("mtcnn_onet_int8", "mobilenet_v3_int8", "encoder_int8", "style_int8")
ROUNDS = 9
# A process of its own, since we keep what we have worked out. Its first load does the imports.
LOAD = """\
import functools, gc, statistics, sys, time
from tflite_ext.bridge.interpreters.interpreter import interpreter_class
from tflite_ext.bridge.stock.runtime import find_runtime

def load(cls):
    start = time.thread_time()
    interpreter = cls(model_path=sys.argv[2], num_threads=1)
    interpreter.allocate_tensors()
    return time.thread_time() - start

def forget():
    for cache in gc.get_objects():
        if isinstance(cache, type(functools.cache(id))) and cache.cache_info().maxsize:
            if cache.__module__.startswith("tflite_ext") and "registry" not in cache.__module__:
                cache.cache_clear()
    vars(sys.modules.get("tflite_ext.ops.builtins.base", sys)).get("_confirmed", {}).clear()
    gc.collect()

runtime = find_runtime(sys.argv[1])
ours, stock = interpreter_class(runtime), runtime.module.Interpreter
load(stock)
first = load(ours)
times = []
for _ in range(int(sys.argv[3])):
    forget()
    times.append((load(stock), load(ours)))
print(*map(statistics.median, zip(*times)), first)
"""


def node_count(interpreter: Any) -> int:
    return len(Guard.of(interpreter).extension.running())


def row(what: str, nodes: int, theirs: float, mine: float, note: str = "") -> list[str]:
    each = (mine - theirs) / nodes if nodes else None
    figures = [None if value is None else 1e3 * value for value in (theirs, mine, each)]
    return [what, str(nodes), *map(number, figures), note]


def loads(runtime: Runtime) -> Iterator[list[str]]:
    for name in LOADED:
        if found := read_model(name):
            command = [sys.executable, "-c", LOAD, runtime.name, str(path_of(name)), str(ROUNDS)]
            runs = [
                map(float, subprocess.check_output(command, stderr=subprocess.DEVNULL).split())
                for _ in range(3)
            ]
            theirs, mine, first = map(statistics.median, zip(*runs, strict=True))
            note = f"{number(1e3 * first)} with first imports"
            yield row(f"Loading {name}", node_count(ours(runtime, *found)), theirs, mine, note)


def alternating(work: Callable[[Any, int], object], *interpreters: Any) -> list[float]:
    """Median seconds for each interpreter. `work` also gets the number of the round."""

    def rival(interpreter: Any) -> Callable[[], object]:
        rounds = itertools.count()
        return lambda: work(interpreter, next(rounds))

    rivals = dict(enumerate(map(rival, interpreters)))
    times = time_in_turns(rivals, samples=ROUNDS, rounds=ROUNDS, warmup=0)
    return [timing.median for timing in times.values()]


def resize(interpreter: Any, shape: tuple[int, ...]) -> None:
    interpreter.resize_tensor_input(0, shape)
    interpreter.allocate_tensors()


def resizes(runtime: Runtime) -> Iterator[list[str]]:
    if found := read_model("mtcnn_onet_int8"):
        for what, batch in (("a new", lambda i: i + 2), ("an earlier", lambda i: i % 2 + 1)):
            both = stock(runtime, *found, "default"), ours(runtime, *found)
            seconds = alternating(
                lambda one, i, batch=batch: resize(one, (batch(i), 48, 48, 3)), *both
            )
            yield row(
                f"Resizing mtcnn_onet_int8 to {what} batch size", node_count(both[1]), *seconds
            )


def pyramid(runtime: Runtime) -> Iterator[list[str]]:
    """P-Net as MTCNN uses it: a VGA frame at ten scales, for faces from 20 pixels up."""
    shapes = [(1, int(288 * 0.709**level), int(384 * 0.709**level), 3) for level in range(10)]
    levels = [random_values(shape, "int8") for shape in shapes]

    def frame(interpreter: Any, _: int) -> None:
        for x in levels:
            resize(interpreter, x.shape)
            interpreter.set_tensor(0, x)
            interpreter.invoke()

    if found := read_model("mtcnn_pnet_int8"):
        both = stock(runtime, *found, "default"), ours(runtime, *found)
        nodes, (theirs, mine) = node_count(both[1]), alternating(frame, *both)
        what = "mtcnn_pnet_int8 on an image pyramid: ten resizes and runs"
        yield [*row(what, nodes, theirs, mine)[:-2], "-", f"{number(theirs / mine, 'x')} as fast"]


def report() -> None:
    header = ("What", "Our nodes", "Stock", "Ours", "More for each node", "Note")
    for runtime in runtimes():
        rows = (row for part in (loads, resizes, pyramid) for row in part(runtime))
        print_table(f"Loading and resizing on {runtime.name}, milliseconds", header, rows)
