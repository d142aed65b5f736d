"""BATCH_MATMUL of int8 values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, Quantization, Shape, saturate
from tflite_ext.ops.base import quantization_of, require_dtype
from tflite_ext.ops.broadcast import result_shape
from tflite_ext.ops.builtins.base import BuiltinOp, Sample, holding, scattered
from tflite_ext.ops.fixed_point import ALMOST_ONE, Multiplier, scale_ratio

MAX_DEPTH = 2**30 // 255**2
MIN_ROWS, MIN_COLUMNS = 8, 4
"""Our kernel works on blocks of results, so stock is faster with fewer rows or columns."""


class Product(NamedTuple):
    """What no shape changes. `transposed` and `zero_points` have an entry for each operand."""

    transposed: tuple[bool, bool]
    zero_points: tuple[int, int]
    multiplier: Multiplier
    output_zero_point: int


@dataclass(frozen=True)
class BatchMatMulPlan:
    """[rows, depth] times [depth, columns]. The operands' `batches` broadcast."""

    kernels: ClassVar = {"cpu": "batch_matmul.batch_matmul_recipe"}

    product: Product
    batches: tuple[Shape, Shape]
    rows: int
    depth: int
    columns: int

    def apply(self, first: Array, second: Array) -> Array:
        product = self.product
        # Float64 holds these sums exactly, and NumPy multiplies it far faster than integers.
        a, b = (
            (x.swapaxes(-1, -2) if is_transposed else x).astype(np.float64) - zero
            for x, is_transposed, zero in zip(
                (first, second), product.transposed, product.zero_points, strict=True
            )
        )
        steps = product.multiplier.apply((a @ b).astype(np.int64))
        return saturate(steps + product.output_zero_point, first.dtype)


class BatchMatMul(BuiltinOp):
    """The matrix products of the last two axes."""

    name = "BATCH_MATMUL"
    quantized_types = ("int8",)
    plan_type = BatchMatMulPlan
    samples_need_options = False
    min_values = 256

    def create(self, node: Node) -> None:
        first, second, y = self.operands(node, inputs=2)
        require_dtype(second, "the second input", first.type_name)
        a, b = quantization_of(first, "input"), quantization_of(second, "the second input")
        result = quantization_of(y, "output")
        # Only the product of the scales has the host's precision.
        ratio = float(scale_ratio(node.host, 1.0, a.scale, b.scale)) / result.scale
        if ratio >= ALMOST_ONE:
            raise OpError("the output's scale is too far below the inputs'")
        self.confirm(node, _samples)
        transposed = bool(node.options.get("adj_x")), bool(node.options.get("adj_y"))
        zero_points = a.zero_point, b.zero_point
        multiplier = Multiplier.from_ratio(ratio)
        self.product = Product(transposed, zero_points, multiplier, result.zero_point)

    def reshape(self, node: Node) -> BatchMatMulPlan:
        transposed = self.product.transposed
        first, second = (x.shape for x in node.inputs)
        if min(len(first), len(second)) < 2 or 0 in (*first, *second):
            raise OpError("each input needs two axes, and some values")
        (rows, depth), (other_depth, columns) = map(_sides, (first, second), transposed)
        if depth != other_depth:
            raise OpError(f"rows of {depth} values do not fit columns of {other_depth}")
        if depth > MAX_DEPTH:
            raise OpError("the sum can overflow 32 bits")
        batches = first[:-2], second[:-2]
        if transposed[0] and batches[0] != batches[1]:
            raise OpError("releases differ on a first input that is transposed and broadcast")
        shape = result_shape(*batches, ("the first input's batches", "the second's"))
        node.outputs[0].resize((*shape, rows, columns))
        return BatchMatMulPlan(self.product, batches, rows, depth, columns)

    def is_faster(self, node: Node) -> bool:
        *_, rows, columns = 0, 0, *node.outputs[0].shape
        return rows >= MIN_ROWS and columns >= MIN_COLUMNS and super().is_faster(node)


def _sides(shape: Shape, is_transposed: bool) -> tuple[int, int]:
    return (shape[-1], shape[-2]) if is_transposed else (shape[-2], shape[-1])


def _samples() -> Iterator[Sample]:
    """Ties for each of the two roundings, which move with the precision of the scales."""
    a, b = Quantization(0.11, 2), Quantization(0.3, -1)
    first, second = scattered((9, 3), "int8") % 9 - 2, scattered((3, 35), "int8", 99) % 9 - 5
    for factor in (2, 4):
        y = Quantization(factor * a.scale * b.scale, 7)
        yield (holding(first, a), holding(second, b)), y
