"""How nnrun's time and memory grow with a model: python benchmarks/scaling.py"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tflite_ext import ModelBuilder
from tflite_ext.system.worker import call_in_worker

REPEATS = 3
COMMANDS = ("inspect", "run --no-compare", "run", "compare")


def many_nodes(count: int) -> ModelBuilder:
    """Ours and stock's in turn, which also cuts XNNPACK's graph at every node."""
    builder = ModelBuilder()
    x = builder.input("x", [1, 16])
    for _ in range(count // 2):
        x = builder.builtin("ADD", [builder.custom("Abs", [x]), builder.constant([0.5])])
    builder.output(x)
    return builder


def many_bytes(megabytes: int) -> ModelBuilder:
    builder = ModelBuilder()
    x = builder.input("x", [1, 1118])
    for _ in range(megabytes // 5):
        weights = builder.constant(np.full((1118, 1118), 1 / 1118, np.float32))
        x = builder.builtin("FULLY_CONNECTED", [builder.custom("Abs", [x]), weights, None])
    builder.output(x)
    return builder


def measure(*arguments: str) -> tuple[float, float]:
    """Seconds, and the peak memory of the largest process in MiB."""
    command = [sys.executable, "-m", "nnrun", *arguments]
    silence = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
    start = time.perf_counter()
    pid = os.posix_spawn(sys.executable, command, os.environ, file_actions=silence)
    _, status, usage = os.wait4(pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    print(f"| Model | {' | '.join(f'`{c}`' for c in COMMANDS)} |\n|---|{'--:|' * len(COMMANDS)}")
    cases = [(many_nodes, n, "nodes") for n in (700, 7000)] + [
        (many_bytes, n, "MB") for n in (200,)
    ]
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.tflite")
        for make, size, unit in cases:
            # Built in a child, or this process's own peak would pass to the ones it starts.
            call_in_worker(lambda make=make, size=size: make(size).save(model))  # type: ignore[misc]
            cells = []
            for command in COMMANDS:
                runs = [measure(*command.split(), str(model)) for _ in range(REPEATS)]
                seconds, memory = zip(*runs, strict=True)
                cells.append(f"{statistics.median(seconds):.2f} s, {max(memory):.0f} MiB")
            print(f"| {size:,} {unit} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
