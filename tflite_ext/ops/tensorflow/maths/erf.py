"""The error function and its complement, which C's library has and NumPy lacks."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array, DType
from tflite_ext.ops.base import ShippedOp


@dataclass(frozen=True)
class ErfPlan:
    """What a backend needs to know about an Erf node."""

    kernels: ClassVar = {"cpu": "erf.erf_recipe"}

    dtype: DType
    count: int
    function: str = "erf"

    def apply(self, x: Array) -> Array:
        return np.fromiter(map(getattr(math, self.function), x.flat), np.float64, x.size)


class Erf(ShippedOp):
    """The Gauss error function."""

    name = "Erf"
    types = ("float16", "float32", "float64")
    plan_type = ErfPlan
    function = "erf"

    def reshape(self, node: Node) -> ErfPlan:
        x, y = self.operands(node, inputs=1)
        y.resize(x.shape)
        return ErfPlan(x.dtype, x.size, self.function)


class Erfc(Erf):
    """1 - erf(x), accurate where that is near 0. The exact GELU is written with it."""

    name = "Erfc"
    function = "erfc"
