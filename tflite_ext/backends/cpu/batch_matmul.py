"""The recipe for BATCH_MATMUL."""

from __future__ import annotations

import math

import numpy as np

from tflite_ext.backends.cpu.common import Rescale
from tflite_ext.backends.cpu.params import CACHE_LINE, Params, Scratch, table
from tflite_ext.backends.cpu.recipe import Recipe, Target, round_up
from tflite_ext.core.tensor import Array
from tflite_ext.ops.builtins.batch_matmul import BatchMatMulPlan

BLOCK_ROWS, BLOCK_VECTORS = 4, 2
PRODUCTS_PER_BYTE_COPIED = 2


class Matrices(Params):
    zero_point: int
    is_transposed: int
    count: int
    order: Array


class BatchMatMul(Params):
    threads: int
    blocks: int
    rows: int
    depth: int
    columns: int
    first: Matrices
    second: Matrices
    result: Rescale
    row_pitch: int
    pitch: int
    scratch: Scratch


def batch_matmul_recipe(plan: BatchMatMulPlan, target: Target) -> Recipe:
    product, rows, depth, columns = plan.product, plan.rows, plan.depth, plan.columns
    orders = np.broadcast_arrays(*(np.arange(math.prod(b)).reshape(b) for b in plan.batches))
    first, second = (
        Matrices(
            zero_point=product.zero_points[side],
            is_transposed=product.transposed[side],
            count=math.prod(plan.batches[side]),
            order=table(orders[side]),
        )
        for side in range(2)
    )
    batches = orders[0].size
    blocks = batches * -(-rows // BLOCK_ROWS)
    work = batches * rows * depth * columns / PRODUCTS_PER_BYTE_COPIED
    threads = min(blocks, target.threads_for(work))
    row_pitch = round_up(depth, CACHE_LINE // 2)
    panel_columns = BLOCK_VECTORS * target.isa.vector_bytes // 4
    pitch = BLOCK_ROWS * row_pitch + round_up(depth, 2) * round_up(columns, panel_columns)
    params = BatchMatMul(
        threads=threads,
        blocks=blocks,
        rows=rows,
        depth=depth,
        columns=columns,
        first=first,
        second=second,
        result=Rescale.of(0, product.multiplier, product.output_zero_point),
        row_pitch=row_pitch,
        pitch=pitch,
        scratch=Scratch(threads * pitch * 2),
    )
    return target.recipe("vector/batch_matmul.h", "batch_matmul", params, threads)
