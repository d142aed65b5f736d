"""PAD of quantised values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, DType, Shape
from tflite_ext.ops.base import QUANTIZABLE, quantization_of, require_shape
from tflite_ext.ops.builtins.base import BuiltinOp, constant_integers


@dataclass(frozen=True, eq=False)
class PadPlan:
    """`pads` has a row for each axis, with how many values go before and after it."""

    kernels: ClassVar = {"cpu": "pad.pad_recipe"}

    dtype: DType
    shape: Shape
    pads: Array
    zero_point: int

    def apply(self, x: Array, pads: Array) -> Array:
        return np.pad(x, self.pads, constant_values=self.zero_point)


class Pad(BuiltinOp):
    """Real zeros around the input."""

    name = "PAD"
    quantized_types = QUANTIZABLE
    plan_type = PadPlan
    min_values = 1024

    def create(self, node: Node) -> None:
        x, pads, y = self.operands(node, inputs=2)
        self._zero_point = quantization_of(y, "output").zero_point
        self._pads = constant_integers(pads, "the paddings")
        if (self._pads < 0).any() or (x.dtype == np.int16 and self._zero_point):
            raise OpError("its paddings must not be negative, and an int16 zero point must be 0")

    def reshape(self, node: Node) -> PadPlan:
        x, pads = node.inputs
        require_shape(pads, "the paddings", x.ndim, 2)
        if not x.size or not x.ndim:
            raise OpError("its input has no axes, or no values")
        node.outputs[0].resize((self._pads.sum(1) + x.shape).tolist())
        return PadPlan(x.dtype, x.shape, self._pads, self._zero_point)
