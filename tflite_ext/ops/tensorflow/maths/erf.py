from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tflite_ext.contract import Node
from tflite_ext.ops.base import ShippedOp
from tflite_ext.tensor import DType


@dataclass(frozen=True)
class ErfPlan:
    kernels: ClassVar = {"cpu": "erf.erf_recipe"}

    dtype: DType
    count: int


class Erf(ShippedOp):
    """The Gauss error function."""

    name = "Erf"
    types = ("float16", "float32", "float64")
    plan_type = ErfPlan

    def prepare(self, node: Node) -> ErfPlan:
        x, y = self.operands(node, inputs=1)
        y.resize(x.shape)
        return ErfPlan(x.dtype, x.size)

    def eval(self, node: Node) -> None:
        (x,), (y,) = node.inputs, node.outputs
        values = np.fromiter(map(math.erf, x.data.flat), np.float64, x.size)
        y.data[...] = values.reshape(x.shape)
