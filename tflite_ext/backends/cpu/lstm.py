"""The recipe for the int8 LSTM."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from tflite_ext.backends.cpu.common import Rescale
from tflite_ext.backends.cpu.matrix_operands import (
    BLOCK_ROWS,
    MOST_LANES,
    NO_QUANTIZER,
    STAGING_SLACK,
    TYPES,
    Input,
    Layout,
    Run,
    Stored,
    Weights,
)
from tflite_ext.backends.cpu.params import CACHE_LINE, Params, Scratch, table
from tflite_ext.backends.cpu.recipe import Recipe, Target, round_up
from tflite_ext.core.tensor import Array
from tflite_ext.ops.builtins.lstm import LstmPlan
from tflite_ext.ops.fixed_point import Multiplier

GATES, INT8 = 4, np.dtype(np.int8)
PRODUCTS_PER_BYTE_COPIED = 4


class GateProduct(Params):
    input: Input
    weights: Weights
    rescales: Annotated[tuple[Rescale, ...], GATES]


class Lstm(Params):
    threads: int
    sequences: int
    steps: int
    sequence_stride: int
    step_stride: int
    of_input: GateProduct
    of_state: GateProduct
    hidden: Rescale
    cell_bits: int
    cell_clip: int
    rows: Array
    gate_pitch: int
    staged_at: int
    pitch: int
    scratch: Scratch


def lstm_recipe(plan: LstmPlan, target: Target) -> Recipe:
    gates, rows, cells = plan.gates, plan.sequences * plan.steps, plan.cells
    work = rows * GATES * cells * (plan.depth + cells) / PRODUCTS_PER_BYTE_COPIED
    threads = min(plan.sequences, target.threads_for(work))
    gate_pitch, steps = round_up(cells, CACHE_LINE // 2), min(plan.steps, BLOCK_ROWS)
    staged_at = 2 * gate_pitch * (1 + GATES * steps)
    row_bytes = round_up(2 * max(plan.depth, cells), CACHE_LINE)
    pitch = staged_at + steps * row_bytes + STAGING_SLACK
    params = Lstm(
        threads=threads,
        sequences=plan.sequences,
        steps=plan.steps,
        sequence_stride=1 if plan.is_time_major else plan.steps,
        step_stride=plan.sequences if plan.is_time_major else 1,
        of_input=_product(plan, target, 0, rows, plan.depth),
        of_state=_product(plan, target, 1, 1, cells),
        hidden=Rescale.of(0, gates.hidden, gates.hidden_zero_point),
        cell_bits=gates.cell_bits,
        cell_clip=gates.cell_clip,
        rows=table(np.minimum(np.arange(BLOCK_ROWS), steps - 1) * row_bytes, np.int32),
        gate_pitch=gate_pitch,
        staged_at=staged_at,
        pitch=pitch,
        scratch=Scratch(threads * pitch),
    )
    return target.recipe("vector/matrix_lstm.h", "lstm", params, threads)


def _product(plan: LstmPlan, target: Target, side: int, rows: int, depth: int) -> GateProduct:
    """Side 0 is the input, and 1 the output state."""
    gates, cells = plan.gates, plan.cells
    layout = Layout.of(target.isa, INT8, True, 1 if side else plan.steps)
    if side not in gates.kept:
        gates.kept[side] = np.zeros(GATES * cells + MOST_LANES, np.int32)
        gates.kept[side][:-MOST_LANES] = 0 if side else gates.bias.ravel()
    starts = gates.kept[side], -layout.staged(gates.zero_points[side], target.isa)
    stored, by = Stored(INT8, 0, cells * depth, cells, depth, 1), gates.multipliers[side]
    return GateProduct(
        input=Input(
            type=TYPES[INT8],
            zero_point=gates.zero_points[side],
            count=rows * depth,
            height=rows,
            line=depth,
            above=0,
            before=0,
            pitch=depth,
            is_transposed=False,
            quantizer=NO_QUANTIZER,
        ),
        weights=Weights.of(
            target.isa, layout, stored, [Run(0, depth, [0] * GATES)], starts, gates.kept
        ),
        rescales=tuple(
            Rescale.of(0, Multiplier(*parts))
            for parts in zip(by.mantissa, by.exponent, strict=True)
        ),
    )
