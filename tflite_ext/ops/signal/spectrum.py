"""From a frame of samples to its spectrum, and back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array
from tflite_ext.ops.base import require_shape
from tflite_ext.ops.signal.base import COUNT, SAME, SHIFT, SignalOp
from tflite_ext.ops.signal.kiss_fft import RealFft
from tflite_ext.ops.tensorflow.checks import require, require_rank

LOWEST, HIGHEST = -(2**15), 2**15 - 1


class Window(SignalOp):
    """Each sample times its weight, shifted right and saturated."""

    name = "SignalWindow"
    types = ("int16",)
    other_inputs: ClassVar = {"weights": "int16"}
    ranges: ClassVar = {"shift": SHIFT}

    def reshape(self, node: Node) -> None:
        x, weights = node.inputs
        require_shape(weights, "weights", "size")
        problem = f"input has shape {list(x.shape)}, which is no rows of {weights.size} samples"
        require(weights.size and x.size % weights.size == 0, problem)
        node.outputs[0].resize(x.shape)

    def eval(self, node: Node) -> None:
        (x, weights), y = node.inputs, node.outputs[0]
        products = x.data.reshape(-1, weights.size).astype(np.int32) * weights.data
        products >>= self.options["shift"]
        y.data[...] = np.minimum(np.maximum(products, LOWEST), HIGHEST).reshape(y.shape)


class FftAutoScale(SignalOp):
    """Shifts a frame left as far as its peak allows, and gives the number of bits."""

    name = "SignalFftAutoScale"
    types = ("int16",)
    output_types = (SAME, "int32")

    def reshape(self, node: Node) -> None:
        require_shape(node.inputs[0], "input", "size")
        node.outputs[0].resize(node.inputs[0].shape)
        node.outputs[1].resize(())

    def eval(self, node: Node) -> None:
        x, (y, shift) = node.inputs[0].data, node.outputs
        peak = _peak(x)
        shift.data[...] = bits = 15 - peak.bit_length() if peak > 0 else 0
        np.left_shift(x, bits, out=y.data)


def _peak(x: Array) -> int:
    """tflite-micro's search wraps at -32,768, and so forgets all that came before it."""
    magnitudes = np.abs(x).view(np.uint16)
    peak = int(magnitudes.max(initial=0))
    if peak > HIGHEST:
        peak = LOWEST
        for value in x[np.flatnonzero(magnitudes > HIGHEST)[-1] + 1 :].tolist():
            peak = value if value > peak else max(peak, -value)
    return peak


class Transform(SignalOp):
    """What the two directions share."""

    types = ("int16", "int32", "float32")
    ranges: ClassVar = {"fft_length": range(4, 2**20 + 1)}
    is_inverse: ClassVar[bool]

    def create(self, node: Node) -> None:
        super().create(node)
        self.length = self.options["fft_length"]
        require(self.length % 2 == 0, f"fft_length is {self.length}; it must be even")
        self.fft = RealFft(self.length, node.inputs[0].dtype, is_inverse=self.is_inverse)


@dataclass(frozen=True)
class RfftPlan:
    kernels: ClassVar = {"cpu": "real_fft.real_fft_recipe"}

    fft: RealFft
    rows: int
    samples: int

    def apply(self, x: Array) -> Array:
        padded = np.zeros((self.rows, 2 * self.fft.size), x.dtype)
        padded[:, : self.samples] = x.reshape(self.rows, self.samples)
        with np.errstate(all="ignore"):
            return self.fft.forward(padded) if self.rows else padded


class Rfft(Transform):
    """The spectrum of each row, padded with zeros. Real and imaginary parts alternate."""

    name = "SignalRfft"
    is_inverse = False
    plan_type = RfftPlan

    def reshape(self, node: Node) -> RfftPlan:
        x = node.inputs[0]
        require_rank(x, "input", 1)
        problem = f"input has rows of {x.shape[-1]}; they must be from 1 to fft_length long"
        require(0 < x.shape[-1] <= self.length, problem)
        node.outputs[0].resize((*x.shape[:-1], self.length + 2))
        return RfftPlan(self.fft, x.size // x.shape[-1], x.shape[-1])


class Irfft(Transform):
    """The signal of each row's spectrum."""

    name = "SignalIrfft"
    is_inverse = True

    def reshape(self, node: Node) -> None:
        x = node.inputs[0]
        problem = f"input has shape {list(x.shape)}; its rows must be {self.length + 2} long"
        require(x.shape[-1:] == (self.length + 2,), problem)
        node.outputs[0].resize((*x.shape[:-1], self.length))

    def eval(self, node: Node) -> None:
        x, y = node.inputs[0], node.outputs[0]
        if y.size:
            with np.errstate(all="ignore"):
                y.data[...] = self.fft.inverse(x.data.reshape(-1, x.shape[-1])).reshape(y.shape)


class Energy(SignalOp):
    """The squared magnitude of each bin from `start_index` to before `end_index`, and else 0."""

    name = "SignalEnergy"
    types = ("int16",)
    output_types = ("uint32",)
    ranges: ClassVar = {"start_index": COUNT, "end_index": COUNT}

    def reshape(self, node: Node) -> None:
        x, end = node.inputs[0], self.options["end_index"]
        require_shape(x, "input", "size")
        require(end <= x.size // 2, f"end_index is {end}, but the input has {x.size // 2} bins")
        node.outputs[0].resize((x.size // 2,))

    def eval(self, node: Node) -> None:
        start, end, y = self.options["start_index"], self.options["end_index"], node.outputs[0].data
        squares = node.inputs[0].data[2 * start : 2 * end].astype(np.uint32)
        squares *= squares
        y.fill(0)
        np.add(squares[::2], squares[1::2], out=y[start:end])
