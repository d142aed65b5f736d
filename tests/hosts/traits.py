"""Measures the traits of the installed runtime on stock alone. Run it to adopt a new release."""

import numpy as np

from support.blockwise import blockwise_model
from support.models import RUNTIME, Case, run_stock
from tflite_ext import Error, ModelBuilder


def ratio_type():
    # 0.11 / 0.1 is just above 1.1 in float32, and just below it in float64.
    y = Case("Abs", np.int8([5]), x_q=(0.11, 0), y_q=(0.1, 0)).run_stock()
    return {6: "float32", 5: "float64"}[y.item()]


def has_block_scales():
    try:
        (y,) = run_stock(blockwise_model().build(), [np.ones((1, 64), np.float32)], "default")
    except Error:
        return False
    return np.allclose(y, [[96, 224]], rtol=0.01)


def has_composites():
    builder = ModelBuilder()
    body = builder.subgraph()
    body.output(body.builtin("NEG", [body.input("x", [1])]))
    builder.output(builder.composite("negated", [builder.input("x", [1])], body))
    try:
        RUNTIME.module.Interpreter(model_content=builder.build())
    except ValueError:
        return False
    return True


TRAITS = (ratio_type, has_block_scales, has_composites)

if __name__ == "__main__":
    print(RUNTIME.name, RUNTIME.version)
    for trait in TRAITS:
        print(f"{trait.__name__}={trait()!r},")
