"""Interleaved timing, and the interpreters and tables that every section needs."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any
from unittest.mock import patch

from tflite_ext import UsageError
from tflite_ext.backends.cpu import instruction_sets
from tflite_ext.bridge.interpreters.interpreter import interpreter_class
from tflite_ext.bridge.stock.runtime import PACKAGES, Runtime, find_runtime
from tflite_ext.core.tensor import Array
from tflite_ext.system.timing import Key, time_in_turns

ROUNDS = 31
SAMPLE_SECONDS = 0.002


def medians(
    contenders: Mapping[Key, Callable[[], object]], *, threads: int = 1, rounds: int = ROUNDS
) -> dict[Key, float]:
    """Seconds for one call of each, by the timer that `nnrun bench` uses."""
    length = SAMPLE_SECONDS * (1 if threads == 1 else 5)
    timings = time_in_turns(
        contenders, samples=rounds, rounds=rounds, sample_seconds=length, threads=threads
    )
    return {key: timing.median for key, timing in timings.items()}


def runtimes() -> list[Runtime]:
    """Those that are installed, LiteRT first."""
    found = []
    for name in PACKAGES:
        with contextlib.suppress(UsageError):
            found.append(find_runtime(name))
    return found


def stock(
    runtime: Runtime, model: bytes, inputs: Sequence[Array], kernels: str, threads: int = 1
) -> Any:
    """A stock interpreter that has run once, or None if it refuses the model."""
    try:
        interpreter = runtime.module.Interpreter(
            model_content=model,
            num_threads=threads,
            experimental_op_resolver_type=runtime.kernel_set(kernels),
        )
        return started(interpreter, inputs)
    except (RuntimeError, ValueError):
        return None


def ours(
    runtime: Runtime,
    model: bytes,
    inputs: Sequence[Array],
    threads: int = 1,
    isa: str | None = None,
    **settings: Any,
) -> Any:
    """Our interpreter, once it has run."""
    with patch.dict(os.environ, {instruction_sets.VARIABLE: isa} if isa else {}):
        extended = interpreter_class(runtime)
        return started(extended(model_content=model, num_threads=threads, **settings), inputs)


def started(interpreter: Any, inputs: Sequence[Array]) -> Any:
    """The interpreter, once it has run on these inputs."""
    interpreter.allocate_tensors()
    for detail, values in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], values)
    interpreter.invoke()
    return interpreter


def outputs_of(interpreter: Any) -> list[Array]:
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def number(value: float | None, unit: str = "") -> str:
    """Three significant digits."""
    if value is None:
        return "-"
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}{unit}"


def microseconds(seconds: float | None) -> str:
    return number(None if seconds is None else seconds * 1e6)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """In Markdown, each row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
