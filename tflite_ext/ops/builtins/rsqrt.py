"""RSQRT."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array
from tflite_ext.ops.builtins.base import WHOLE_VECTORS, BuiltinOp, Sample, holding
from tflite_ext.ops.builtins.tables import stock_table
from tflite_ext.ops.table import TablePlan


@dataclass(frozen=True)
class RsqrtPlan:
    """The reciprocal square root of `count` float32 values."""

    kernels: ClassVar = {"cpu": "rsqrt.rsqrt_recipe"}

    count: int

    def apply(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(np.float32(1) / np.sqrt(x))


class Rsqrt(BuiltinOp):
    """1 / sqrt(x). A quantised input below zero is an error."""

    name = "RSQRT"
    types = ("float32",)
    quantized_types = ("int8", "int16")
    plan_type = RsqrtPlan
    maps_values = True

    def create(self, node: Node) -> None:
        x, _ = self.operands(node, inputs=1)
        self.table = None if x.dtype == np.float32 else stock_table(node)
        if not self.table:
            self.confirm(node, _samples)

    def reshape(self, node: Node) -> RsqrtPlan | TablePlan:
        x = node.inputs[0]
        node.outputs[0].resize(x.shape)
        return TablePlan(self.table, x.size) if self.table else RsqrtPlan(x.size)


def _samples() -> Iterator[Sample]:
    yield [holding(np.arange(WHOLE_VECTORS, dtype=np.float32) * np.float32(0.37))], None
