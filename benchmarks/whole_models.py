"""Published models with `builtins="auto"`, against stock on one and on two threads."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from cases import random_values
from ceiling import with_copies
from timing import (
    medians,
    microseconds,
    number,
    ours,
    outputs_of,
    print_table,
    runtimes,
    stock,
)

from tflite_ext.bridge.stock.runtime import Runtime
from tflite_ext.core.tensor import Array

CORPUS_VARIABLE = "TFLITE_EXT_CORPUS"
CORPUS = Path(os.environ.get(CORPUS_VARIABLE, Path(__file__).parents[2] / "shared/corpus"))
ARCHITECTURES = ("mobilenet_v3_int8", "style_int8", "style_float", "encoder_int8", "encoder_float")
MODELS = (
    *ARCHITECTURES,
    *("mtcnn_pnet_int8", "mtcnn_onet_int8", "mtcnn_rnet_abs", "mtcnn_rnet_neg", "face_landmark"),
    *("kws_ref_model", "mobilenet_v1_0.25_128_quant", "selfie_segmentation", "hair_segmentation"),
)
GAINS = {"auto": "Speed-up", "all": 'with "all"', "fast": 'with "fast"', "ceiling": "with copies"}


def path_of(name: str) -> Path:
    return CORPUS / ("architectures" if name in ARCHITECTURES else "models") / f"{name}.tflite"


def read_model(name: str) -> tuple[bytes, list[Array]] | None:
    """The model and random inputs, or None with a note where the file is missing."""
    path = path_of(name)
    if not path.exists():
        print(f"{path} is missing; set {CORPUS_VARIABLE}", file=sys.stderr)
        return None
    model = path.read_bytes()
    details = runtimes()[0].module.Interpreter(model_content=model).get_input_details()
    return model, [random_values(detail["shape"], detail["dtype"]) for detail in details]


def require_agreement(actual: list[Array], expected: list[Array]) -> None:
    """A few floats may differ, since near-ties in an argmax pool flip on rounding noise."""
    for ours_, theirs in zip(actual, expected, strict=True):
        if theirs.dtype.kind == "f":
            is_close = np.abs(ours_ - theirs) <= 1e-3 * max(1, np.abs(theirs).max())
            assert is_close.mean() >= 0.99, f"only {is_close.mean():.1%} of an output agrees"
        else:
            np.testing.assert_array_equal(ours_, theirs)


def row(runtime: Runtime, name: str, model: bytes, inputs: list[Array], threads: int) -> list[str]:
    # Where a runtime cannot run the model by itself, LiteRT is the one to match.
    host = runtime if stock(runtime, model, inputs, "default") else runtimes()[0]
    interpreters = {
        "auto": ours(runtime, model, inputs, threads),
        "all": ours(runtime, model, inputs, threads, builtins="all"),
        "default": stock(host, model, inputs, "default", threads),
        "again": stock(host, model, inputs, "default", threads),
        "optimized": stock(host, model, inputs, "optimized", threads),
    }
    if interpreters["default"] is None:
        return ["stock refuses it", *"-" * 6]
    require_agreement(outputs_of(interpreters["auto"]), outputs_of(interpreters["default"]))
    if name in ARCHITECTURES:
        interpreters["ceiling"] = with_copies(runtime, model, inputs, threads)
    if runtime.name == "tflite-runtime" and inputs[0].dtype.kind != "f":
        interpreters["fast"] = ours(runtime, model, inputs, threads, kernels="fast")
    calls = {key: one.invoke for key, one in interpreters.items() if one}
    seconds = medians(calls, threads=threads, rounds=9 if name in ARCHITECTURES else 15)
    best = min(seconds["default"], seconds.get("optimized", np.inf))
    return [
        microseconds(best) + ("" if host == runtime else f" ({host.name})"),
        microseconds(seconds["auto"]),
        *(number(best / seconds[key], "x") if key in seconds else "-" for key in GAINS),
        f"{abs(seconds['again'] / seconds['default'] - 1):.1%}",
    ]


def rows(runtime: Runtime, only: str, thread_counts: Sequence[int]) -> Iterator[list[str]]:
    for name in MODELS:
        if only in name and (found := read_model(name)):
            for threads in thread_counts:
                yield [name, str(threads), *row(runtime, name, *found, threads)]


def report(only: str, thread_counts: Sequence[int]) -> None:
    header = ["Model", "Threads", "Stock", "Ours", *GAINS.values(), "Noise"]
    for runtime in runtimes():
        title = f"Whole models on {runtime.name}, microseconds"
        print_table(title, header, rows(runtime, only, thread_counts))
