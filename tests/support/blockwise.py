"""A model with blockwise int4 weights, which ModelBuilder has no public way to make."""

import numpy as np

from tflite_ext import ModelBuilder
from tflite_ext.model.schema import TYPE_NAMES, BlockScalesDef, QuantizationDef


def blockwise_model(*custom, unused=0):
    """Custom nodes, then weights of 1 in blocks of 32 with the scales [[1, 2], [3, 4]]."""
    builder = ModelBuilder()
    for _ in range(unused):
        builder.tensor([1])
    x = builder.input("x", [1, 64])
    for name in custom:
        x = builder.custom(name, [x])
    y = builder.tensor([1, 2])
    weights = builder.constant(np.full(64, 0x11, np.uint8))
    scales = builder.constant(np.float16([[1, 2], [3, 4]]))
    stored = builder._graph.tensors[weights.index]
    stored.shape, stored.type = (2, 64), TYPE_NAMES.index("int4")
    stored.quantization = QuantizationDef(
        details_type=2, details=BlockScalesDef(scales.index, -1, 32)
    )
    builder.output(builder.builtin("FULLY_CONNECTED", [x, weights, None], y), "y")
    return builder
