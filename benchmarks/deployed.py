"""The published models of the corpus's `deployed` folder, by runtime and by kind of model."""

from __future__ import annotations

import contextlib
import importlib.util
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from cases import random_values
from timing import medians, microseconds, number, ours, outputs_of, print_table, runtimes, stock
from whole_models import CORPUS, require_agreement

from tflite_ext.bridge.stock.runtime import Runtime
from tflite_ext.core.tensor import Array
from tflite_ext.model.load import load_model
from tflite_ext.model.schema import TYPE_NAMES

KINDS = ("int8 or uint8", "16x8", "int8 LSTM", "dynamic range", "float")
PRODUCTS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "UNIDIRECTIONAL_SEQUENCE_LSTM")
NO_GAIN = 1.1
ROUNDS = 9


def kind_of(model: bytes) -> str:
    """That of its most telling matrix product."""
    found = {"float"}
    for node in load_model(model).nodes():
        if node.name in PRODUCTS:
            x, weights = (
                TYPE_NAMES[node.graph.tensors[at].type] for at in node.operator.inputs[:2]
            )
            integer = "int8 LSTM" if "LSTM" in node.name else "int8 or uint8"
            kind = {"float32": "dynamic range", "int16": "16x8"}.get(x, integer)
            found.add(kind if "int8" in weights else "float")
    return "int8 LSTM" if "int8 LSTM" in found else min(found, key=KINDS.index)


def inputs_for(runtime: Runtime, model: bytes) -> list[Array] | None:
    """None for a model that takes text. Integers that are not quantised may be indices."""
    details = runtime.module.Interpreter(model_content=model).get_input_details()
    if any(np.dtype(x["dtype"]).kind not in "fiu" for x in details):
        return None
    return [
        np.ones(x["shape"], x["dtype"])
        if x["dtype"] == np.int32
        else random_values(x["shape"], x["dtype"])
        for x in details
    ]


def openvino_call(
    path: Path, inputs: list[Array], expected: list[Array], threads: int
) -> Callable[[], object] | None:
    """None unless OpenVINO is installed, runs the model, and comes near stock's first run."""
    if not importlib.util.find_spec("openvino"):
        return None
    import openvino

    try:
        core = openvino.Core()
        model = core.read_model(path)
        model.reshape({port: list(x.shape) for port, x in zip(model.inputs, inputs, strict=True)})
        settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
        request = core.compile_model(model, "CPU", settings).create_infer_request()
        actual = list(request.infer(inputs).values())
    except (RuntimeError, ValueError):
        return None
    for theirs, wanted in zip(actual, expected, strict=True):
        reach = max(np.abs(wanted.astype(float)).max(), 1e-6)
        if (
            theirs.size != wanted.size
            or np.abs(theirs.ravel() - 1.0 * wanted.ravel()).mean() > reach / 10
        ):
            return None
    return lambda: (request.infer(share_outputs=True),)


def measured(runtime: Runtime, path: Path, threads: int) -> dict[str, float] | None:
    """Seconds for each contender, or None if stock refuses the model."""
    model = path.read_bytes()
    try:
        inputs = inputs_for(runtime, model)
    except ValueError:
        return None
    if inputs is None or not (theirs := stock(runtime, model, inputs, "default", threads)):
        return None
    own, expected = ours(runtime, model, inputs, threads), outputs_of(theirs)
    require_agreement(outputs_of(own), expected)
    calls = {
        "stock": theirs.invoke,
        "again": stock(runtime, model, inputs, "default", threads).invoke,
        "ours": own.invoke,
        "openvino": openvino_call(path, inputs, expected, threads),
    }
    with contextlib.suppress(RuntimeError, ValueError):  # that set lacks some builtins
        calls["reference"] = ours(runtime, model, inputs, threads, kernels="reference").invoke
    return medians(
        {key: call for key, call in calls.items() if call}, threads=threads, rounds=ROUNDS
    )


def report(only: str, thread_counts: Sequence[int]) -> None:
    paths = sorted(path for path in CORPUS.glob("deployed/*.tflite") if only in path.stem)
    gains: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)

    def rows(runtime: Runtime) -> Iterator[list[str]]:
        for path, threads in ((path, threads) for path in paths for threads in thread_counts):
            if seconds := measured(runtime, path, threads):
                kind, theirs = kind_of(path.read_bytes()), seconds["stock"]
                if threads == thread_counts[0]:
                    gains[kind, runtime.name][path.stem] = theirs / seconds["ours"]
                yield [
                    *(
                        path.stem,
                        kind,
                        str(threads),
                        microseconds(theirs),
                        microseconds(seconds["ours"]),
                    ),
                    *(
                        number(theirs / seconds[key], "x") if key in seconds else "-"
                        for key in ("ours", "reference", "openvino")
                    ),
                    f"{abs(seconds['again'] / theirs - 1):.1%}",
                ]

    header = ["Model", "Kind", "Threads", "Stock", "Ours", "Speed-up", 'with "reference"']
    for runtime in runtimes():
        title = f"Published models on {runtime.name}, microseconds"
        print_table(title, [*header, "OpenVINO", "Noise"], rows(runtime))
    names = [runtime.name for runtime in runtimes()]
    print_table(
        f"Speed-up over stock's default kernels on {thread_counts[0]} thread(s): median (range)",
        ["Kind", *names],
        ([kind, *(summary(gains[kind, name]) for name in names)] for kind in KINDS),
    )
    for name in names:
        idle = [
            model for kind in KINDS for model, gain in gains[kind, name].items() if gain < NO_GAIN
        ]
        print(f"\nBelow {NO_GAIN}x on {name}: {', '.join(idle) or 'none'}.")


def summary(gains: dict[str, float]) -> str:
    if not (values := sorted(gains.values())):
        return "-"
    spread = f" ({number(values[0])} to {number(values[-1])}, {len(values)} models)"
    return number(statistics.median(values), "×") + spread * (len(values) > 1)  # noqa: RUF001
