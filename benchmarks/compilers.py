"""Time the kernels of a wheel, which zig compiled, against those of this checkout's own build.

Both libraries are loaded into this process, so the wheel must be built from the same sources.
"""

from __future__ import annotations

import argparse
import ctypes
import statistics
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
from cases import BUILTIN_CASES, MAIN_CASES, random_values
from timing import medians, microseconds, ours, outputs_of, print_table, runtimes
from whole_models import CORPUS

from tflite_ext.backends.cpu import instruction_sets, library
from tflite_ext.bridge.interpreters.guard import Guard
from tflite_ext.core.tensor import Array

COPIES = 3  # where an interpreter's pages fall in the cache moves a memory-bound op by 10%
MODELS = (
    *(f"architectures/{name}_int8" for name in ("mobilenet_v3", "style", "encoder")),
    *(f"models/{name}" for name in ("mtcnn_pnet_int8", "mtcnn_onet_int8", "kws_ref_model")),
    *(f"pytorch/{name}_{kind}" for name in ("convnet", "encoder") for kind in ("a16", "dyn8")),
    *("deployed/tflm_dtln_int8", "deployed/arm_ds_cnn_s_int16"),
)
Workload = tuple[str, bytes, list[Array]]


def single_nodes() -> Iterator[Workload]:
    for case in MAIN_CASES:
        yield f"{case.label} {case.shape_label}", case.model(), [case.input]
    for builtin in BUILTIN_CASES:
        for dtype in builtin.types:
            node = builtin.node(dtype)
            yield f"{builtin.name} {dtype}", node.model(), node.fed


def whole_models() -> Iterator[Workload]:
    for name in MODELS:
        if (path := CORPUS / f"{name}.tflite").exists():
            model = path.read_bytes()
            details = runtimes()[0].module.Interpreter(model_content=model).get_input_details()
            yield path.stem, model, [random_values(x["shape"], x["dtype"]) for x in details]


def seconds_with(libraries: list[ctypes.CDLL], workload: Workload, isa: str) -> list[float]:
    """For each library, or nothing if stock keeps every node. Their outputs must be the same."""
    interpreters = {}
    for copy in range(COPIES):
        for number, kernels in enumerate(libraries):
            with patch.object(library, "load", lambda kernels=kernels: kernels):
                interpreters[number, copy] = ours(
                    runtimes()[0], *workload[1:], isa=isa, builtins="all", kernels="optimized"
                )
    if not Guard.of(interpreters[0, 0]).extension.running():
        return []
    for own, wheels in zip(*(outputs_of(interpreters[n, 0]) for n in (0, 1)), strict=True):
        np.testing.assert_array_equal(own, wheels)
    seconds = medians({key: one.invoke for key, one in interpreters.items()}, rounds=7)
    return [statistics.median(seconds[n, copy] for copy in range(COPIES)) for n in (0, 1)]


def report(title: str, workloads: list[Workload], libraries: list[ctypes.CDLL], isa: str) -> None:
    ratios = []

    def rows() -> Iterator[list[str]]:
        for workload in workloads:
            if seconds := seconds_with(libraries, workload, isa):
                ratios.append(seconds[1] / seconds[0])
                yield [workload[0], *map(microseconds, seconds), f"{ratios[-1]:.2f}"]

    print_table(f"{title} with {isa}, microseconds", ["Case", "Own", "Wheel", "Ratio"], rows())
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"\nGeometric mean {mean:.3f}, from {min(ratios):.2f} to {max(ratios):.2f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--isa", default=instruction_sets.supported()[0].name)
    parser.add_argument("--models", action="store_true", help="leave out the single nodes")
    parser.add_argument("--only", default="", help="only the cases with this in their name")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(arguments.wheel) as wheel:
        theirs = ctypes.CDLL(wheel.extract("tflite_ext/backends/cpu/libkernels.so", folder))
    libraries = [library.load(), theirs]
    assert len({kernels.tfx_widest_vector_bytes() for kernels in libraries}) == 1
    sections = {
        "Whole models": whole_models(),
        "Single nodes": () if arguments.models else single_nodes(),
    }
    for title, workloads in sections.items():
        chosen = [workload for workload in workloads if arguments.only in workload[0]]
        if chosen:
            report(title, chosen, libraries, arguments.isa)


if __name__ == "__main__":
    main()
