"""The int8 UNIDIRECTIONAL_SEQUENCE_LSTM, whose gates and cell state have 16 bits."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, Quantization, Tensor, saturate
from tflite_ext.ops.base import quantization_of, require_dtype, require_shape
from tflite_ext.ops.builtins.base import BuiltinOp, Sample, constant, holding, scattered
from tflite_ext.ops.builtins.fixed_functions import logistic, rounded_shift, tanh
from tflite_ext.ops.fixed_point import ALMOST_ONE, Multiplier

INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIASES = slice(1, 5), slice(5, 9), slice(12, 16)
"""Each has the input, forget, cell and output gate."""
OUTPUT_STATE, CELL_STATE, HIDDEN = 18, 19, 4
USED = (*range(9), *range(12, 16), OUTPUT_STATE, CELL_STATE)
GATE_BITS, MOST_CELL_BITS = 3, 6
"""Before the point."""


@dataclass(frozen=True, eq=False)
class Gates:
    """What no shape changes. The pairs have an entry for the input and for the output state."""

    zero_points: tuple[int, int]
    multipliers: tuple[Multiplier, Multiplier]
    """Each has a row for each gate."""
    bias: Array
    cell_bits: int
    cell_clip: int
    hidden: Multiplier
    hidden_zero_point: int
    kept: dict[Hashable, Any] = field(default_factory=dict)
    """For a backend, which keeps its packed weights here through every resize."""


@dataclass(frozen=True, eq=False)
class LstmPlan:
    kernels: ClassVar = {"cpu": "lstm.lstm_recipe"}

    gates: Gates
    sequences: int
    steps: int
    is_time_major: bool
    depth: int
    cells: int

    def apply(self, *inputs: Any) -> Array:
        """It also advances the two states among the inputs."""
        own = self.gates
        x = inputs[0] if self.is_time_major else inputs[0].swapaxes(0, 1)
        output, cell = (inputs[at].reshape(-1, self.cells) for at in (OUTPUT_STATE, CELL_STATE))
        weights = [
            np.stack(inputs[at]).swapaxes(1, 2) * 1.0 for at in (INPUT_WEIGHTS, RECURRENT_WEIGHTS)
        ]

        def products(side: int, values: Array, bias: Array | int) -> Array:
            sums = (values - np.float64(own.zero_points[side]) * np.ones(1)) @ weights[side]
            wrapped = (sums.astype(np.int64) + bias).astype(np.int32)
            return own.multipliers[side].apply(wrapped.astype(np.int64))

        y = np.empty((self.steps, self.sequences, self.cells), np.int8)
        limit = own.cell_clip or 2**15
        for step in range(self.steps):
            gates = saturate(products(0, x[step], own.bias[:, None]), cell.dtype)
            gates = saturate(gates + products(1, output, 0), cell.dtype).astype(np.int64)
            admit, keep, show = logistic(gates[[0, 1, 3]], GATE_BITS)
            added = rounded_shift(admit * tanh(gates[2], GATE_BITS), 15 + own.cell_bits)
            total = np.clip(rounded_shift(keep * cell, 15) + added, -limit, limit)
            cell[...] = saturate(total, cell.dtype)
            hidden = own.hidden.apply(show * tanh(cell.astype(np.int64), own.cell_bits))
            y[step] = output[...] = saturate(hidden + own.hidden_zero_point, y.dtype)
        return y if self.is_time_major else y.swapaxes(0, 1)


class Lstm(BuiltinOp):
    """The plain LSTM that Keras has: no peepholes, projection, layer norm or coupled gates."""

    name = "UNIDIRECTIONAL_SEQUENCE_LSTM"
    quantized_types = ("int8",)
    plan_type = LstmPlan

    def yields_to_neon(self, node: Node) -> bool:
        return True

    def create(self, node: Node) -> None:
        inputs, given = node.inputs, tuple(at for at, x in enumerate(node.inputs) if x)
        if given != USED or len(node.outputs) != 1 or len(node.intermediates) != HIDDEN + 1:
            raise OpError("it is not the plain form with integer gates")
        if node.options.get("diagonal_recurrent_tensors"):
            raise OpError("its recurrent weights are diagonal")
        if node.host.is_on_arm:
            raise OpError("stock has NEON code for it")
        self._check_tensors(node)
        x, state, cell = (
            quantization_of(inputs[at], "input") for at in (0, OUTPUT_STATE, CELL_STATE)
        )
        hidden = quantization_of(node.intermediates[HIDDEN], "the hidden state")
        cell_bits = 15 + round(math.log2(cell.scale))
        if not 0 <= cell_bits <= MOST_CELL_BITS:
            raise OpError(f"the cell state has the scale {cell.scale}")
        if (hidden_ratio := float(np.float32(2**-30 / hidden.scale))) >= ALMOST_ONE:
            raise OpError("the hidden state's scale is too small")
        bias = np.stack([tensor.data for tensor in inputs[BIASES]]).astype(np.int64)
        with np.errstate(over="ignore"):
            clip = np.float32(node.options.get("cell_clip", 0)) / np.float32(cell.scale)
        self._gates = Gates(
            (x.zero_point, state.zero_point),
            (
                _multiplier(inputs[INPUT_WEIGHTS], x, int(np.abs(bias).max())),
                _multiplier(inputs[RECURRENT_WEIGHTS], state, 0),
            ),
            bias,
            cell_bits,
            int(min(float(clip), 2**15 - 1)) if clip > 0 else 0,
            Multiplier.from_ratio(hidden_ratio),
            hidden.zero_point,
        )
        self.confirm(
            node, lambda: _samples(node, hidden), hidden.zero_point > 0, hidden.zero_point < 0
        )

    def reshape(self, node: Node) -> LstmPlan:
        x, (cells, depth) = node.inputs[0], node.inputs[1].shape
        require_shape(x, "input", "batch", "time", depth)
        is_time_major = bool(node.options.get("time_major"))
        sequences, steps = x.shape[1::-1] if is_time_major else x.shape[:2]
        sizes = {node.inputs[at].size for at in (OUTPUT_STATE, CELL_STATE)}
        if not x.size or sizes != {sequences * cells}:
            raise OpError(f"its state does not fit an input of {list(x.shape)}")
        node.outputs[0].resize((*x.shape[:2], cells))
        return LstmPlan(self._gates, sequences, steps, is_time_major, depth, cells)

    def is_faster(self, node: Node) -> bool:
        return True

    @staticmethod
    def _check_tensors(node: Node) -> None:
        inputs = node.inputs
        for tensor in (*inputs[:9], inputs[OUTPUT_STATE], *node.outputs):
            require_dtype(tensor, "an operand", "int8")
        require_dtype(inputs[CELL_STATE], "the cell state", "int16")
        require_shape(inputs[1], "the weights", "cells", "depth")
        cells, depth = inputs[1].shape
        shapes = (
            (INPUT_WEIGHTS, (cells, depth)),
            (RECURRENT_WEIGHTS, (cells, cells)),
            (BIASES, (cells,)),
        )
        for places, shape in shapes:
            if not all(x.is_constant and x.size and x.shape == shape for x in inputs[places]):
                raise OpError(f"its weights must be constants for {cells} cells")
        for bias in inputs[BIASES]:
            require_dtype(bias, "the bias", "int32")


def _multiplier(weights: Sequence[Tensor], values: Quantization, largest_bias: int) -> Multiplier:
    """From the sums of each gate to its fixed point. Stock works this out in float32."""
    scales = np.array([quantization_of(x, "the weights").scale for x in weights], np.float32)
    with np.errstate(over="ignore"):
        ratios = scales * np.float32(values.scale) * np.float32(2 ** (15 - GATE_BITS))
    if float(ratios.max()) * (weights[0].shape[1] * 2**15 + largest_bias) >= 2**29:
        raise OpError("stock's rescaling can overflow at these scales")
    return Multiplier.from_ratio(ratios.reshape(-1, 1, 1))


def _samples(node: Node, hidden: Quantization) -> Iterator[Sample]:
    """One step of many sequences, whose ratios of a quarter show how the gates are rounded."""
    sequences, cells = 24, 19
    inputs: list[Tensor | None] = [None] * len(node.inputs)
    shape = (1, sequences, 5) if node.options.get("time_major") else (sequences, 1, 5)
    inputs[0] = holding(scattered(shape, "int8"), Quantization(2**-7, 3))
    for at in range(1, 9):
        values = scattered((cells, 5 if at < 5 else cells), "int8", 99 * at) // 2
        inputs[at] = constant(values, Quantization(2**-7))
    inputs[BIASES] = [constant(scattered((cells,), "int8", at).astype(np.int32)) for at in range(4)]
    inputs[OUTPUT_STATE] = holding(
        scattered((sequences, cells), "int8", 7), Quantization(2**-7, -2)
    )
    inputs[CELL_STATE] = holding(scattered((sequences, cells), "int16") // 8, Quantization(2**-12))
    inputs[OUTPUT_STATE].is_variable = inputs[CELL_STATE].is_variable = True  # type: ignore[union-attr]
    yield inputs, hidden
