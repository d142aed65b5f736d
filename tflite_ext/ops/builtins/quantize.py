"""QUANTIZE and DEQUANTIZE."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, DType, Quantization, round_half_away, saturate
from tflite_ext.ops.base import QUANTIZABLE, checked_inputs, quantization_of, require_dtype
from tflite_ext.ops.builtins.base import (
    BuiltinOp,
    Sample,
    holding,
    scattered,
)
from tflite_ext.ops.builtins.tables import stock_table
from tflite_ext.ops.fixed_point import Multiplier
from tflite_ext.ops.table import Table, TablePlan, every_value


@dataclass(frozen=True)
class AffinePlan:
    """From float32 to the quantised `dtype`, or back."""

    kernels: ClassVar = {"cpu": "quantize.affine_recipe"}

    kind: Literal["quantize", "dequantize"]
    dtype: DType
    quantization: Quantization
    count: int

    def apply(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            if self.kind == "dequantize":
                return self.quantization.dequantize(x)
            steps = round_half_away(x.astype(np.float64) / self.quantization.scale)
        # As on x86, what int32 cannot hold becomes its smallest value, and the sum wraps.
        steps = np.where(np.abs(steps) < 2**31, steps, -(2**31)).astype(np.int64)
        return saturate((steps + self.quantization.zero_point).astype(np.int32), self.dtype)


class Quantize(BuiltinOp):
    """From float32 or another quantisation, with one scale."""

    name = "QUANTIZE"
    types = ("float32",)
    quantized_types = QUANTIZABLE
    plan_type = AffinePlan

    def create(self, node: Node) -> None:
        (x,), (y,) = checked_inputs(node, 1), node.outputs
        require_dtype(x, "input", "float32", *QUANTIZABLE)
        require_dtype(y, "output", *QUANTIZABLE)
        self.target, self.table = quantization_of(y, "output"), None
        if x.dtype == np.float32:
            self.confirm(node, _float_samples)
        else:
            self.table = _requantizing_table(node, self.target)

    def reshape(self, node: Node) -> AffinePlan | TablePlan:
        (x,), (y,) = node.inputs, node.outputs
        y.resize(x.shape)
        if self.table:
            return TablePlan(self.table, x.size)
        return AffinePlan("quantize", y.dtype, self.target, x.size)


class Dequantize(BuiltinOp):
    """To float32, from one scale."""

    name = "DEQUANTIZE"
    quantized_types = QUANTIZABLE
    plan_type = AffinePlan
    min_values = 1024

    def create(self, node: Node) -> None:
        (x,), (y,) = checked_inputs(node, 1), node.outputs
        require_dtype(x, "input", *QUANTIZABLE)
        require_dtype(y, "output", "float32")
        if x.is_constant:
            raise OpError("stock dequantises a constant only once")
        self.source = quantization_of(x, "input")
        self.confirm(node, lambda: _integer_samples(x.type_name))

    def reshape(self, node: Node) -> AffinePlan:
        x = node.inputs[0]
        node.outputs[0].resize(x.shape)
        return AffinePlan("dequantize", x.dtype, self.source, x.size)


def _requantizing_table(node: Node, target: Quantization) -> Table:
    """Some builds round whole vectors of bytes in one way, and those left over in another."""
    x, table = node.inputs[0], stock_table(node)
    if x.dtype.itemsize == table.results.itemsize == 1:
        centred = every_value(x.dtype).astype(np.int64) - x.quantization.zero_point
        steps = Multiplier.from_ratio(x.quantization.scale / target.scale).apply(centred)
        if (table.results != saturate(steps + target.zero_point, table.results.dtype)).any():
            raise OpError("stock's result depends on where in the tensor a value lies")
    return table


def _float_samples() -> Iterator[Sample]:
    values = np.concatenate([[np.nan, np.inf, -np.inf, 3e9], np.arange(-30, 31) * 0.05])
    for scale in (0.5, 0.1):
        yield [holding(values.astype(np.float32))], Quantization(scale, 0)


def _integer_samples(dtype: str) -> Iterator[Sample]:
    yield [holding(scattered((67,), dtype), Quantization(0.0123, 7 * (dtype != "int16")))], None
