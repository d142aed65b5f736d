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


def measure(model: Path, *flags: str) -> tuple[float, float]:
    """Seconds, and the peak memory of the largest process in MiB."""
    command = [sys.executable, "-m", "nnrun", str(model), *flags]
    silence = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
    start = time.perf_counter()
    pid = os.posix_spawn(sys.executable, command, os.environ, file_actions=silence)
    _, status, usage = os.wait4(pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    print("| Model | Run, s | Run, MiB | Compared, s | Compared, MiB |\n|---|--:|--:|--:|--:|")
    cases = [(many_nodes, n, "nodes") for n in (700, 7000)] + [
        (many_bytes, n, "MB") for n in (50, 500)
    ]
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.tflite")
        for make, size, unit in cases:
            # Built in a child, or this process's own peak would pass to the ones it starts.
            call_in_worker(lambda make=make, size=size: make(size).save(model))  # type: ignore[misc]
            cells = []
            for flags in (["--no-compare"], []):
                seconds, memory = zip(
                    *(measure(model, *flags) for _ in range(REPEATS)), strict=True
                )
                cells += [f"{statistics.median(seconds):.2f}", f"{max(memory):.0f}"]
            print(f"| {size:,} {unit} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
