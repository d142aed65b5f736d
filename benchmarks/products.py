"""The integer matrix kernels in whole models: 16x8 against float, and each set against XNNPACK."""

from __future__ import annotations

from collections.abc import Iterator

from deployed import ROUNDS, inputs_for
from timing import medians, microseconds, number, ours, print_table, runtimes, stock
from whole_models import CORPUS

WIDE = ("pytorch/convnet", "pytorch/encoder")
NARROW = (
    *("pytorch/convnet_a8", "models/kws_ref_model", "models/mobilenet_v1_0.25_128_quant"),
    *("deployed/mlperf_vww_int8", "deployed/mlperf_resnet_int8", "deployed/tfs_automl_labeler"),
    *("architectures/mobilenet_v3_int8", "deployed/mlperf_ad_int8"),
    *("pytorch/convnet_dyn8", "pytorch/encoder_dyn8"),
)


def read(name: str) -> bytes | None:
    path = CORPUS / f"{name}.tflite"
    return path.read_bytes() if path.exists() else None


def beside_float(only: str) -> Iterator[list[str]]:
    host = runtimes()[0]
    for name in WIDE:
        if only in name and (real := read(f"{name}_f32")) and (wide := read(f"{name}_a16")):
            inputs = inputs_for(host, wide)
            calls = {
                "float": stock(host, real, inputs_for(host, real), "default").invoke,
                "stock": stock(host, wide, inputs, "default").invoke,
                "ours": ours(host, wide, inputs).invoke,
            }
            first, *others = medians(calls, rounds=ROUNDS).values()
            yield [name, microseconds(first), *(number(each / first) for each in others)]


def beside_xnnpack(only: str) -> Iterator[list[str]]:
    host, other = runtimes()[0], runtimes()[-1]
    for name in NARROW:
        if only in name and (model := read(name)):
            inputs = inputs_for(host, model)
            calls = {
                "XNNPACK": stock(host, model, inputs, "default").invoke,
                "other": ours(other, model, inputs).invoke,
                "optimized": ours(host, model, inputs, kernels="optimized").invoke,
                "reference": ours(host, model, inputs, kernels="reference").invoke,
            }
            first, *others = medians(calls, rounds=ROUNDS).values()
            yield [name, microseconds(first), *(number(each / first) for each in others)]


def report(only: str) -> None:
    header = ["Model", "Float, µs", "Stock", "Ours"]
    print_table("16x8: time over that of the float form", header, beside_float(only))
    header = ["Model", "Stock, µs", f"On {runtimes()[-1].name}", '"optimized"', '"reference"']
    title = f"Our time over that of {runtimes()[0].name}'s default kernels"
    print_table(title, header, beside_xnnpack(only))
