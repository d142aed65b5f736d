"""Builtins that map each 8-bit or 16-bit value by itself, as tables that stock's kernel fills."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, Tensor, integer_range
from tflite_ext.ops.base import QUANTIZABLE, quantization_of
from tflite_ext.ops.builtins.base import REMAINDER, BuiltinOp
from tflite_ext.ops.table import Table, TablePlan, every_value


def stock_table(node: Node) -> Table:
    """What the node's own stock kernel makes of every value that it accepts.

    Some builds round whole vectors in one way and the remainder in another, which no table can do.
    """
    x = node.inputs[0]
    if (stock := node._stock_kernel) is None:
        raise OpError("its table comes from stock's kernel, so it needs an interpreter")
    if x.is_constant:
        raise OpError("its input is constant, so stock's kernel cannot be given other values")

    def run(values: Array) -> Array | None:
        piece = REMAINDER if values.size > REMAINDER else None
        return stock.on([x.holding(values)], node.outputs[0], piece=piece)

    zero, lowest = quantization_of(x, "input").zero_point, None
    if (results := run(every_value(x.dtype))) is None:
        lowest, results = _from_the_lowest(run, x, zero)
    return Table(x.dtype, results, lowest)


def _from_the_lowest(
    run: Callable[[Array], Array | None], x: Tensor, zero: int
) -> tuple[int, Array]:
    """Roots and logarithms refuse what is below zero, or zero as well.

    Gives the lowest value that is accepted, and the results for every value raised to that.
    """
    smallest, largest = integer_range(x.dtype)
    for lowest in range(max(zero, smallest + 1), min(zero + 1, largest) + 1):
        values = np.maximum(every_value(x.dtype), x.dtype.type(lowest))
        if (results := run(values)) is not None:
            if run(np.array([lowest - 1], x.dtype)) is None:
                return lowest, results
            break
    raise OpError(f"stock's kernel refuses {x!r}")


class TableOp(BuiltinOp):
    """A builtin whose every result we look up."""

    quantized_types = QUANTIZABLE
    plan_type = TablePlan

    def create(self, node: Node) -> None:
        self.operands(node, inputs=1)
        self.table = stock_table(node)

    def reshape(self, node: Node) -> TablePlan:
        x = node.inputs[0]
        node.outputs[0].resize(x.shape)
        return TablePlan(self.table, x.size)


class HardSwish(TableOp):
    """x * relu6(x + 3) / 6."""

    name = "HARD_SWISH"


class Relu(TableOp):
    """max(x, 0), rescaled."""

    name = "RELU"


class Relu6(TableOp):
    """x clamped to [0, 6], rescaled."""

    name = "RELU6"


class ReluN1To1(TableOp):
    """x clamped to [-1, 1], rescaled."""

    name = "RELU_N1_TO_1"


class Relu0To1(TableOp):
    """x clamped to [0, 1], rescaled."""

    name = "RELU_0_TO_1"


class LeakyRelu(TableOp):
    """x where x >= 0, else x * alpha."""

    name = "LEAKY_RELU"


class Logistic(TableOp):
    """1 / (1 + exp(-x))."""

    name = "LOGISTIC"


class Tanh(TableOp):
    """The hyperbolic tangent."""

    name = "TANH"


class Gelu(TableOp):
    """x times the normal distribution function of x."""

    name = "GELU"


class Elu(TableOp):
    """x where x >= 0, else exp(x) - 1."""

    name = "ELU"


class Exp(TableOp):
    """The exponential."""

    name = "EXP"


class Log(TableOp):
    """The natural logarithm."""

    name = "LOG"


class Sqrt(TableOp):
    """The square root."""

    name = "SQRT"
