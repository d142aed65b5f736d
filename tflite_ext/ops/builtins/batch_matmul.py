"""BATCH_MATMUL of quantised values."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.base import require_dtype
from tflite_ext.ops.broadcast import result_shape
from tflite_ext.ops.builtins.product import ProductOp

MIN_VALUES = 256
MIN_ROWS, MIN_COLUMNS = 8, 4
"""A second input that varies is packed in each run, which fewer rows or columns do not repay."""


class Batches(NamedTuple):
    """[rows, depth] times [depth, columns]. The pairs have an entry for each operand."""

    batches: tuple[Shape, Shape]
    transposed: tuple[bool, bool]
    rows: int
    depth: int
    columns: int

    @property
    def spans(self) -> int:
        return math.prod(self.batches[0]) * self.rows

    def sums(self, x: Array, weights: Array) -> Array:
        a, b = (
            operand.swapaxes(-1, -2) if is_transposed else operand
            for operand, is_transposed in zip((x, weights), self.transposed, strict=True)
        )
        return np.asarray(a @ b)


class BatchMatMul(ProductOp):
    """The matrix products of the last two axes."""

    name = "BATCH_MATMUL"
    quantized_types = ("int8", "int16")
    weights_rank, column_axis = 0, -1

    def check_weights(self, x: Tensor, weights: Tensor) -> None:
        require_dtype(weights, "the second input", x.type_name.replace("float32", "int8"))
        if weights.quantization and weights.quantization.is_per_axis:
            raise OpError("the second input must have one scale")

    def geometry(self, node: Node) -> Batches:
        first, second = (x.shape for x in node.inputs[:2])
        if min(len(first), len(second)) < 2:
            raise OpError("each input needs two axes")
        transposed = _transposed(node)
        (rows, depth), (other_depth, columns) = map(_sides, (first, second), transposed)
        if depth != other_depth:
            raise OpError(f"rows of {depth} values do not fit columns of {other_depth}")
        batches = first[:-2], second[:-2]
        if transposed[0] and batches[0] != batches[1]:
            raise OpError("releases differ on a first input that is transposed and broadcast")
        shape = result_shape(*batches, ("the first input's batches", "the second's"))
        is_float = node.inputs[0].type_name == "float32"
        if is_float and (transposed[0] or math.prod(batches[1]) > 1):
            raise OpError("a float input must be rows that one matrix multiplies")
        if is_float and self.is_asymmetric(node) and math.prod(batches[0]) > 1:
            raise OpError("stock misplaces the zero points of a float input's batches")
        node.outputs[0].resize((*shape, rows, columns))
        return Batches(batches, transposed, rows, depth, columns)

    def sample_shapes(self, node: Node, geometry: Batches) -> tuple[Shape, Shape]:
        is_vector = geometry.rows == 1 and geometry.columns >= 4 and geometry.depth >= 8
        rows, depth, columns = (1, 11, 255) if is_vector else (17, 11, 31)
        first, second = map(_sides, ((rows, depth), (depth, columns)), geometry.transposed)
        return first, second

    def is_faster(self, node: Node) -> bool:
        *_, rows, columns = 0, 0, *node.outputs[0].shape
        is_large = rows >= MIN_ROWS and columns >= MIN_COLUMNS
        return is_large and any(x and x.size >= MIN_VALUES for x in (*node.inputs, *node.outputs))

    def has_only_plain_loops(self, node: Node) -> bool:
        kind = node.outputs[0].type_name
        return kind == "int16" or (kind == "int8" and node.host.release >= (1, 3))


def _transposed(node: Node) -> tuple[bool, bool]:
    return bool(node.options.get("adj_x")), bool(node.options.get("adj_y"))


def _sides(shape: Shape, is_transposed: bool) -> tuple[int, int]:
    return (shape[-1], shape[-2]) if is_transposed else (shape[-2], shape[-1])
