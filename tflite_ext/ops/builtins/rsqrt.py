"""RSQRT."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array
from tflite_ext.ops.builtins.base import BuiltinOp, Sample, holding
from tflite_ext.ops.builtins.tables import stock_table
from tflite_ext.ops.table import Table, TablePlan


@dataclass(frozen=True)
class RsqrtPlan:
    """The reciprocal square root of `count` float32 values."""

    kernels: ClassVar = {"cpu": "rsqrt.rsqrt_recipe"}

    count: int

    def apply(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(np.float32(1) / np.sqrt(x))


class Rsqrt(BuiltinOp[Table | None]):
    """1 / sqrt(x). A quantised input below zero is an error."""

    name = "RSQRT"
    types = ("float32",)
    quantized_types = ("int8", "int16")
    plan_type = RsqrtPlan

    def fix(self, node: Node) -> Table | None:
        x, _ = self.operands(node, inputs=1)
        if x.dtype != np.float32:
            return stock_table(node)
        self.confirm(node, _samples)
        return None

    def plan(self, node: Node, fixed: Table | None) -> RsqrtPlan | TablePlan:
        x = node.inputs[0]
        node.outputs[0].resize(x.shape)
        return TablePlan(fixed, x.size) if fixed else RsqrtPlan(x.size)


def _samples() -> Iterator[Sample]:
    yield [holding(np.arange(67, dtype=np.float32) * np.float32(0.37))], None
