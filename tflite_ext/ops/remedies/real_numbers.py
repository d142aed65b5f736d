"""From a tensor to real numbers, and back."""

from __future__ import annotations

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.ops.activation import REAL_BOUNDS
from tflite_ext.ops.base import (
    choice_option,
    is_quantized,
)

ACTIVATION = "fused_activation_function"


def activation_bounds(node: Node) -> tuple[float, float]:
    return REAL_BOUNDS[
        choice_option(ACTIVATION, node.options.get(ACTIVATION, "NONE"), *REAL_BOUNDS)
    ]


def store(real: Array, node: Node) -> None:
    y = node.outputs[0]
    quantization = y.quantization if is_quantized(y) else None
    stored = quantization.quantize(real, y.dtype) if quantization else real
    y.data[...] = np.reshape(stored, y.shape)


def real_values(tensor: Tensor) -> Array:
    quantization = tensor.quantization if is_quantized(tensor) else None
    return quantization.dequantize(tensor.data) if quantization else tensor.data
