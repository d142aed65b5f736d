"""One node at a time, against every stock kernel, ONNX Runtime and memcpy."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from cases import OpCase
from rivals import copy_model, onnx_call
from timing import medians, microseconds, number, ours, outputs_of, print_table, runtimes, stock

from tflite_ext.backends.cpu import instruction_set, instruction_sets
from tflite_ext.bridge.stock.runtime import Runtime
from tflite_ext.core.tensor import Array

STOCK_KERNELS = {"default": "XNNPACK", "optimized": "builtin"}
COPIES = 5  # where an interpreter's pages fall in the cache moves a memory-bound op by 10%


@dataclass(frozen=True)
class Result:
    case: OpCase
    seconds: dict[str, float]

    def speed_up(self, runtime: Runtime) -> float | None:
        """Over the faster of that runtime's kernels, with ours inside the same runtime."""
        theirs = [self.seconds.get(f"{runtime.name} {name}") for name in STOCK_KERNELS.values()]
        if not any(theirs):
            return None
        return min(filter(None, theirs)) / self.seconds[f"ours in {runtime.name}"]

    def noise(self) -> float | None:
        """How far two copies of one stock interpreter are apart."""
        if "again" not in self.seconds:
            return None
        return abs(self.seconds["again"] / self.seconds[f"{runtimes()[0].name} XNNPACK"] - 1)


def forced_sets() -> list[str]:
    return [isa.name for isa in instruction_sets.supported() if isa.name != instruction_set()]


def expected_output(runtime: Runtime, case: OpCase) -> Array:
    return outputs_of(ours(runtime, case.model(), [case.input], builtins="all", backend="numpy"))[0]


def checked(interpreter: Any, expected: Array) -> Callable[[], object]:
    (actual,) = outputs_of(interpreter)
    tolerance = {"float32": 1e-5, "float16": 5e-3}.get(expected.dtype.name, 0)
    for image in actual:
        assert np.abs(image.astype(np.float32) - expected[0]).max() <= tolerance
    invoke: Callable[[], object] = interpreter.invoke
    return invoke


def contenders(case: OpCase, runtime: Runtime, expected: Array) -> dict[str, Callable[[], object]]:
    """Ours and stock's in this runtime; the first runtime brings all the others."""
    model, inputs = case.model(), [case.input]
    interpreters = {f"ours in {runtime.name}": ours(runtime, model, inputs, builtins="all")}
    for kernels, name in STOCK_KERNELS.items():
        interpreters[f"{runtime.name} {name}"] = stock(runtime, model, inputs, kernels)
    calls = {}
    if runtime == runtimes()[0]:
        interpreters["again"] = stock(runtime, model, inputs, "default")
        for isa in forced_sets():
            interpreters[f"ours, {isa}"] = ours(runtime, model, inputs, isa=isa, builtins="all")
        calls["memcpy"] = checked(stock(runtime, copy_model(case), inputs, "optimized"), inputs[0])
        if call := onnx_call(case, expected):
            calls["ONNX Runtime"] = call
    return calls | {name: checked(one, expected) for name, one in interpreters.items() if one}


def measure(case: OpCase) -> Result:
    calls: dict[tuple[str, int], Callable[[], object]] = {}
    for runtime in runtimes():
        expected = expected_output(runtime, case)
        for copy in range(COPIES):
            calls |= {
                (name, copy): call for name, call in contenders(case, runtime, expected).items()
            }
    seconds = medians(calls, rounds=9)
    return Result(
        case,
        {
            name: statistics.median(seconds[name, copy] for copy in range(COPIES))
            for name, _ in seconds
        },
    )


def report(title: str, cases: Sequence[OpCase], only: str) -> list[Result]:
    hosts = runtimes()
    columns = [
        f"ours in {hosts[0].name}",
        *(f"ours, {isa}" for isa in forced_sets()),
        *(f"{host.name} {name}" for host in hosts for name in STOCK_KERNELS.values()),
        *("ONNX Runtime", "memcpy"),
    ]
    results: list[Result] = []

    def rows() -> Iterator[list[str]]:
        for case in cases:
            if only not in case.label:
                continue
            results.append(result := measure(case))
            yield [
                *(case.label, case.shape_label),
                *(microseconds(result.seconds.get(column)) for column in columns),
                *(number(result.speed_up(host), "x") for host in hosts),
            ]

    header = ["Case", "Shape", *columns, *(f"over {host.name}" for host in hosts)]
    print_table(f"{title}, microseconds", header, rows())
    print()
    for host in hosts:
        if ratios := [ratio for result in results if (ratio := result.speed_up(host))]:
            mean, least = number(statistics.geometric_mean(ratios)), number(min(ratios))
            print(f"Over {host.name}: geometric mean {mean}x, least {least}x, {len(ratios)} cases.")
    if noises := [noise for result in results if (noise := result.noise()) is not None]:
        print(f"Noise: median {statistics.median(noises):.1%}, worst {max(noises):.1%}.")
    return results
