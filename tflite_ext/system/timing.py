"""Timing rivals on a machine whose speed drifts. `bench` and benchmarks/ both use it."""

from __future__ import annotations

import functools
import math
import random
import time
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from tflite_ext.core.tensor import Array

Key = TypeVar("Key", bound=Hashable)
Clock = Callable[[], float]

FINEST_TICK_NEEDED = 2e-5
SPIN_DOWN_SECONDS = 0.04  # XNNPACK's idle workers spin, and would slow the next rival
FEWEST_ROUNDS = 5
"""With fewer, chance can put every round on the same side of the truth."""


class Timing(NamedTuple):
    """Seconds for one call. `rounds` has each round's median, less the machine's drift."""

    samples: list[float]
    rounds: Array

    @property
    def median(self) -> float:
        return float(np.median(self.rounds))


class Ratio(NamedTuple):
    """How many times as fast one rival is as another, with the range that the rounds allow."""

    value: float
    low: float
    high: float
    is_noise: bool


def time_in_turns(
    rivals: Mapping[Key, Callable[[], object]],
    *,
    samples: int,
    rounds: int,
    warmup: int = 3,
    sample_seconds: float = 0.002,
    clock: Clock | None = None,
    threads: int = 1,
) -> dict[Key, Timing]:
    """Take the samples in rounds, in each of which every rival has a turn, in shuffled order.

    A sample is the mean of as many calls as fill `sample_seconds`. With no `warmup` it is one call,
    and no call goes untimed. The default clock is the `steadiest_clock` for the threads.
    """
    seconds = functools.partial(_seconds, clock or steadiest_clock(threads == 1))
    calls = {}
    for key, call in rivals.items():
        quickest = min((seconds(call, 1) for _ in range(warmup)), default=math.inf)
        calls[key] = max(1, round(sample_seconds / max(quickest, 1e-7)))
    turns: dict[Key, list[list[float]]] = {key: [] for key in rivals}
    order, dice = list(rivals), random.Random(0)
    for share in np.array_split(range(samples), min(rounds, samples)):
        dice.shuffle(order)
        for key in order:
            if threads > 1:
                time.sleep(SPIN_DOWN_SECONDS)
            if warmup:
                seconds(rivals[key], 1 + calls[key] // 2)  # brings its data back into the cache
            turns[key].append([seconds(rivals[key], calls[key]) for _ in share])
    medians = np.array([[np.median(turn) for turn in own] for own in turns.values()])
    levels = np.exp(np.log(medians).mean(axis=0))
    return {
        key: Timing([sample for turn in own for sample in turn], row / levels * np.median(levels))
        for (key, own), row in zip(turns.items(), medians, strict=True)
    }


def speedup(timing: Timing, base: Timing, base_again: Timing) -> Ratio:
    """`base_again` is a second copy of `base`. The gap between the two widens the range."""
    value, count = base.median / timing.median, len(base.rounds)
    # By the sign test, these quantiles hold the true median about 97 times in 100.
    tail = max(0, 0.5 - 1.1 / math.sqrt(count))
    low, high = np.quantile(base.rounds / timing.rounds, [tail, 1 - tail]).tolist()
    gap = math.exp(abs(math.log(base.median / base_again.median)))
    low, high = min(low, value) / gap, max(high, value) * gap
    return Ratio(value, low, high, count < FEWEST_ROUNDS or (low < 1.02 and high > 0.98))


def steadiest_clock(is_one_thread: bool) -> Clock:
    """A thread's CPU clock, which other programs do not advance, where that sees all the work."""
    return time.thread_time if is_one_thread and _has_fine_cpu_clock() else time.perf_counter


@functools.cache
def _has_fine_cpu_clock() -> bool:
    """That of Windows moves in ticks of 16 ms."""

    def tick() -> float:
        start = time.thread_time()
        while (now := time.thread_time()) == start:
            pass
        return now - start

    return any(tick() < FINEST_TICK_NEEDED for _ in range(3))


def _seconds(clock: Clock, call: Callable[[], object], count: int) -> float:
    start = clock()
    for _ in range(count):
        call()
    return max(clock() - start, 1e-9) / count
