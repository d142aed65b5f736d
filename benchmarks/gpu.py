"""Time the GPU backends: `kernels` beside PyTorch's, or `invoke` beside the CPU backend."""

from __future__ import annotations

import argparse
import importlib
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import timing

import tflite_ext
from tflite_ext.backends import open_backends
from tflite_ext.backends.base import LaunchSite
from tflite_ext.backends.cpu import instruction_set
from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array, Quantization, Tensor
from tflite_ext.ops import Abs, AveragePool, L2Pool, MaxPool, Neg, PRelu
from tflite_ext.ops.base import ShippedOp
from tflite_ext.ops.pool.plan import PoolPlan
from tflite_ext.system.timing import time_in_turns

IMAGE = (112, 112, 64)
ROUNDS = 15
LAUNCHES = 100  # back to back, so that the host's share hides behind the device's
Timer = Callable[[], float]
Choice = tuple[str, str | None]  # a backend and its device


@dataclass(frozen=True)
class Case:
    label: str
    op: type[ShippedOp]
    options: Mapping[str, Any] = field(default_factory=dict)


def window(size: int, stride: int) -> dict[str, int]:
    """Even pads, which are the only kind that PyTorch has."""
    return {"filter": size, "strides": stride, "pads": (size - 1) // 2}


CASES = (
    Case("Abs", Abs),
    Case("Neg", Neg),
    Case("PRelu", PRelu),
    Case("MaxPool 3x3, stride 2", MaxPool, window(3, 2)),
    Case("AveragePool 3x3, stride 1", AveragePool, window(3, 1)),
    Case("MaxPool 2x2, stride 2", MaxPool, window(2, 2)),
    Case("MaxPool 13x13, stride 1", MaxPool, window(13, 1)),
    Case("AveragePool, global", AveragePool, {"global": True}),
    Case("L2Pool 3x3, stride 2", L2Pool, window(3, 2)),
)


CHAINS = {
    **{case.label: [case] for case in CASES if case.op is not Neg},
    "20 x AveragePool 3x3, stride 1": [Case("", AveragePool, window(3, 1))] * 20,
}


def evaluated_node(case: Case, shape: tuple[int, ...], dtype: str) -> Node:
    """A node with random inputs, and the outputs that the op's NumPy form gives."""
    rng = np.random.default_rng(0)
    scales = [Quantization(s, z) if dtype == "int8" else None for s, z in ((0.05, 3), (0.04, -2))]
    shapes = [shape, shape[-1:]] if case.op is PRelu else [shape]
    inputs = [Tensor(size, dtype, scales[0]) for size in shapes]
    for tensor in inputs:
        tensor.data[...] = rng.random(tensor.shape, np.float32) * 200 - 100
    node = Node(case.op.name, inputs, [Tensor((), dtype, scales[1])], case.options)
    node.plan = case.op().prepare(node)
    case.op().eval(node)
    return node


def device_timer(
    launch: Callable[[], object], wait: Callable[[], object], *, only_records: bool = False
) -> Timer:
    """Where a launch `only_records`, the device starts at the wait, and so does the clock."""

    def seconds_per_launch() -> float:
        launch()
        wait()
        start = time.perf_counter()
        for _ in range(LAUNCHES):
            launch()
        if only_records:
            start = time.perf_counter()
        wait()
        return (time.perf_counter() - start) / LAUNCHES

    return seconds_per_launch


def medians(timers: Mapping[str, Timer]) -> dict[str, float]:
    """For timers that read the clock themselves, since a device starts and ends in its own time."""
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(ROUNDS + 1)]
    return {name: statistics.median(times[name] for times in rounds[1:]) for name in timers}


def kernel_timer(node: Node, choice: Choice) -> Timer:
    """With inputs and output on the device, once the output has been checked."""
    backend: Any = open_backends(*choice)[0]
    inputs, expected = [tensor.data for tensor in node.inputs], node.outputs[0].data
    outputs = [np.zeros_like(expected)]
    checked = False
    site = LaunchSite(
        input_keys=tuple(range(len(inputs))), constants=tuple(inputs), is_private=lambda: checked
    )
    launch = backend.kernel(node.plan, site)
    assert launch is not None
    launch(inputs, outputs)
    is_wgpu = backend.name == "wgpu"
    if is_wgpu and isinstance(node.plan, PoolPlan) and node.plan.kind != "max":
        # WGSL's quotients and roots may be a few float32 steps off.
        limits = np.finfo(expected.dtype)
        steps = max(limits.eps, 6 * np.finfo(np.float32).eps)
        np.testing.assert_allclose(outputs[0], expected, steps, limits.smallest_subnormal)
    else:
        np.testing.assert_array_equal(outputs[0], expected)
    checked = True
    return device_timer(
        lambda: launch(inputs, outputs), backend.launcher.wait, only_records=is_wgpu
    )


def torch_timer(case: Case, node: Node) -> Timer | None:
    """Channels last, once the output has been checked. None where PyTorch cannot run the node."""
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        return None
    functional = torch.nn.functional
    if not torch.cuda.is_available() or node.inputs[0].dtype.kind != "f" or case.op is L2Pool:
        return None
    x, *alpha = (torch.from_numpy(tensor.data).cuda() for tensor in node.inputs)
    x = x.permute(0, 3, 1, 2)
    geometry = [case.options.get(key) for key in ("filter", "strides", "pads")]
    runs: dict[type[ShippedOp], Callable[[], Any]] = {
        Abs: lambda: torch.abs(x),
        Neg: lambda: torch.neg(x),
        PRelu: lambda: functional.prelu(x, *alpha),
        MaxPool: lambda: functional.max_pool2d(x, *geometry),
        AveragePool: lambda: (
            functional.adaptive_avg_pool2d(x, 1)
            if "global" in case.options
            else functional.avg_pool2d(x, *geometry, count_include_pad=False)
        ),
    }
    run = runs[case.op]
    # PyTorch sums in another order. With inputs of up to 100, that bounds the difference by a
    # float32 rounding for each of the nine additions, and one rounding to the output's type.
    roundings = 9 * np.finfo(np.float32).eps + np.finfo(node.inputs[0].dtype).eps
    tolerance = 100 * roundings if case.op is AveragePool else 0
    actual = run().permute(0, 2, 3, 1).cpu().numpy()
    np.testing.assert_allclose(actual, node.outputs[0].data, rtol=0, atol=tolerance)
    return device_timer(run, torch.cuda.synchronize)


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header(title: str, *cells: str) -> None:
    print(f"\n{title}\n")
    print_row(*cells)
    print("|---" * len(cells) + "|")


def time_kernels(batch: int, dtype: str, choices: Mapping[str, Choice]) -> None:
    """Each time but the first is followed by its ratio to the first."""
    shape = (batch, *IMAGE)
    first, *others = *choices, "PyTorch"
    print_header(f"Kernel time in µs, {dtype} {list(shape)}", "Op", first, *others, "GB/s", "Noise")
    for case in CASES:
        node = evaluated_node(case, shape, dtype)
        timers = {name: kernel_timer(node, choice) for name, choice in choices.items()}
        if theirs := torch_timer(case, node):
            timers["PyTorch"] = theirs
        times = medians(timers | {"again": timers[first]})
        moved = sum(tensor.data.nbytes for tensor in (*node.inputs, *node.outputs))
        beside = {name: f"{t * 1e6:.1f} ({t / times[first]:.2f}x)" for name, t in times.items()}
        print_row(
            case.label,
            f"{times[first] * 1e6:.1f}",
            *(beside.get(name, "") for name in others),
            f"{moved / times[first] / 1e9:.0f}",
            f"{abs(times['again'] / times[first] - 1):.1%}",
        )


def chain_model(chain: Sequence[Case], shape: tuple[int, ...]) -> bytes:
    builder = tflite_ext.ModelBuilder()
    tensor = builder.input("x", shape)
    alpha = builder.constant(np.linspace(-1, 1, shape[-1], dtype=np.float32))
    for case in chain:
        inputs = [tensor, alpha] if case.op is PRelu else [tensor]
        tensor = builder.custom(case.op.name, inputs, options=case.options or None)
    builder.output(tensor)
    return builder.build()


def started(model: bytes, x: Array, **keywords: Any) -> Any:
    return timing.started(tflite_ext.Interpreter(model_content=model, **keywords), [x])


def time_whole_runs(batch: int, threads: int, choices: Mapping[str, Choice]) -> None:
    shape = (batch, *IMAGE)
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    contenders: dict[str, dict[str, Any]] = {
        **{name: {"backend": backend, "device": d} for name, (backend, d) in choices.items()},
        "CPU, 1 thread": {"num_threads": 1},
        f"CPU, {threads} threads": {"num_threads": threads},
    }
    print_header(f"invoke() with transfers in ms, float32 {list(shape)}", "Model", *contenders)
    for label, chain in CHAINS.items():
        model = chain_model(chain, shape)
        runs = {name: started(model, x, **keywords) for name, keywords in contenders.items()}
        first, *others = map(timing.outputs_of, runs.values())
        for output in others:
            np.testing.assert_allclose(output, first, rtol=0, atol=1e-5)
        calls = {name: interpreter.invoke for name, interpreter in runs.items()}
        times = time_in_turns(calls, samples=ROUNDS, rounds=ROUNDS, clock=time.perf_counter)
        print_row(label, *(f"{own.median * 1e3:.2f}" for own in times.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["kernels", "invoke"])
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--dtype", choices=["float32", "float16", "int8"], default="float32")
    parser.add_argument("--threads", type=int, default=8, help="for the CPU backend")
    parser.add_argument("--on", nargs="+", default=["opencl", "wgpu"], metavar="BACKEND[:DEVICE]")
    arguments = parser.parse_args()
    choices: dict[str, Choice] = {}
    for name in arguments.on:
        backend, _, device = name.partition(":")
        choices[name] = backend, device or None
        print(name, "is", open_backends(*choices[name])[0].device)
    if arguments.part == "kernels":
        time_kernels(arguments.batch, arguments.dtype, choices)
    elif arguments.dtype != "float32":
        parser.error("invoke times float32 only")
    else:
        print("CPU kernels:", instruction_set() or "not compiled, so NumPy runs in their place")
        time_whole_runs(arguments.batch, arguments.threads, choices)


if __name__ == "__main__":
    main()
