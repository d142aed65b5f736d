"""Exported libraries beside the same kernels under Python: time for a run, and size.

Usage: python benchmarks/exported.py CORPUS [FOLDER]. A FOLDER keeps the libraries for the next run.
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import timing

import tflite_ext
from tflite_ext.bridge.stock.runtime import Runtime
from tflite_ext.exporting.project import LIBRARY, MODEL
from tflite_ext.io.random_data import random_inputs
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import load_model

MODELS = (
    "models/face_landmark_with_attention",
    "models/hair_segmentation",
    "models/selfie_segmentation",
    "models/mtcnn_onet_int8",
    "architectures/mobilenet_v3_int8",
)


def row(runtime: Runtime, path: Path, folder: Path) -> str:
    inputs = random_inputs(Entry.of(load_model(path)), seed=0)
    if not folder.exists():
        tflite_ext.export(path, folder, inputs, runtime=runtime.name)
    plugin = runtime.module.load_delegate(str(folder / LIBRARY))
    exported = runtime.module.Interpreter(
        str(folder / MODEL), experimental_delegates=[plugin], num_threads=1
    )
    timing.started(exported, inputs)
    python = timing.ours(runtime, path.read_bytes(), inputs)
    seconds = timing.medians({"library": exported.invoke, "python": python.invoke}, rounds=21)
    cells = (
        *(path.stem, runtime.name),
        *(f"{1e3 * seconds[side]:.2f}" for side in ("python", "library")),
        f"{seconds['library'] / seconds['python']:.2f}",
        f"{(folder / LIBRARY).stat().st_size / 1e3:.0f}",
    )
    return f"| {' | '.join(cells)} |"


def main(corpus: Path, folder: Path) -> None:
    print("| Model | Runtime | Python, ms | Library, ms | Library / Python | Stripped, kB |")
    print("|---|---|--:|--:|--:|--:|")
    for runtime in timing.runtimes():
        for path in (corpus / f"{name}.tflite" for name in MODELS):
            print(row(runtime, path, folder / runtime.name / path.stem), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(*sys.argv[2:] or [temporary]))
