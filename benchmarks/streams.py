"""How many times faster than real time tflite-micro's audio front end streams."""

from __future__ import annotations

from collections import deque
from functools import partial

import numpy as np
from timing import medians, number, print_table, runtimes
from whole_models import CORPUS

import tflite_ext

MODEL = CORPUS / "models/audio_preprocessor_int8.tflite"
RATE, HOP, WINDOW, FRAMES = 16_000, 320, 480, 100


def report() -> None:
    noise = np.random.default_rng(0).normal(0, 3000, WINDOW + HOP * (FRAMES - 1)).astype(np.int16)

    def stream(runner: tflite_ext.Runner) -> None:
        deque(runner.stream(noise, hop=HOP), maxlen=0)

    names = [runtime.name for runtime in runtimes()] if MODEL.exists() else []
    times = medians(
        {name: partial(stream, tflite_ext.Runner(MODEL, runtime=name)) for name in names}
    )
    print_table(
        f"Streaming {MODEL.stem}, with a hop of {HOP}",
        ["Runtime", "µs a frame", "Times real time"],
        (
            [name, number(t / FRAMES * 1e6), number(FRAMES * HOP / RATE / t)]
            for name, t in times.items()
        ),
    )
