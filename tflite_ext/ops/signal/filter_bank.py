"""From a spectrum's energies to features: channels, their roots, less noise, with gain, as logs."""

from __future__ import annotations

import math
from typing import ClassVar, NamedTuple

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.ops.base import require_shape
from tflite_ext.ops.signal.base import COUNT, FLAG, SAME, SHIFT, SIZE, SignalOp, bit_lengths
from tflite_ext.ops.tensorflow.checks import require, require_indices, require_room
from tflite_ext.ops.tensorflow.text.ragged import places_in_rows

LOW_32 = 2**32 - 1
TABLES = ("weights", "unweights", "frequency_starts", "weight_starts", "widths")
# log2(1 + x) - x in 16 bits, at 129 points from 0 to 1.
LOG_CORRECTIONS = np.rint(2**16 * np.log2(1 + np.arange(129) / 128)).astype(np.int64)
LOG_CORRECTIONS -= 512 * np.arange(129)
LOG_SLOPES = np.diff(LOG_CORRECTIONS)
LN_2 = round(2**16 * math.log(2))


class Terms(NamedTuple):
    """Each product of a filter bank, by channel, and where each channel's products end."""

    bins: Array
    weights: Array
    ends: Array


class ChannelOp(SignalOp):
    """An op whose outputs have a value for each channel of its input."""

    types = ("uint32",)

    def reshape(self, node: Node) -> Array | None:
        require_shape(node.inputs[0], "input", self.options.get("num_channels", "channels"))
        for y in node.outputs:
            y.resize(node.inputs[0].shape)
        return None


class FilterBank(SignalOp):
    """Sums the energies under overlapping triangles, one for each channel."""

    name = "SignalFilterBank"
    types = ("uint32",)
    other_inputs: ClassVar = dict.fromkeys(TABLES, "int16")
    output_types = ("uint64",)
    ranges: ClassVar = {"num_channels": SIZE}

    def reshape(self, node: Node) -> Terms | None:
        for role, tensor in zip(("input", *TABLES), node.inputs, strict=True):
            require_shape(tensor, role, "size")
        node.outputs[0].resize((self.options["num_channels"],))
        return self._terms(*node.inputs) if all(t.is_constant for t in node.inputs[1:]) else None

    def eval(self, node: Node) -> None:
        bins, weights, ends = node.plan or self._terms(*node.inputs)
        sums = np.zeros(len(bins) + 1, np.uint64)
        np.add.accumulate(node.inputs[0].data[bins] * weights, out=sums[1:])
        sums = sums[ends]
        np.subtract(sums[1:], sums[:-1], out=node.outputs[0].data)

    def _terms(self, x: Tensor, *tables: Tensor) -> Terms:
        """A channel falls over one band with its unweights, and rises over the next."""
        bands = self.options["num_channels"] + 1
        falling_and_rising = tables[1].data, tables[0].data
        starts, offsets, widths = (t.data[:bands].astype(np.intp) for t in tables[2:])
        problem = f"its starts and widths must have {bands} values, one more than the channels"
        require(len(starts) == len(offsets) == len(widths) == bands, problem)
        order = np.arange(1, 2 * bands - 1) // 2
        lengths = widths.clip(0)[order]
        require_room((lengths.sum(),), 8)
        halves, places = places_in_rows(lengths)
        bins, at = starts[order[halves]] + places, offsets[order[halves]] + places
        require_indices(bins, x.size, "a band of bins")
        require_indices(at, min(map(len, falling_and_rising)), "a band of weights")
        weights = np.choose(halves % 2, [table[at] for table in falling_and_rising])
        return Terms(bins, weights.astype(np.uint64), np.cumsum([0, *lengths])[::2])


class SquareRoot(ChannelOp):
    """The rounded root of each channel, shifted right by the bits that scaled its frame."""

    name = "SignalFilterBankSquareRoot"
    types = ("uint64",)
    other_inputs: ClassVar = {"scale_bits": "int32"}
    output_types = ("uint32",)

    def eval(self, node: Node) -> None:
        x, scale_bits = node.inputs
        require(scale_bits.size == 1, "scale_bits must be one number")
        bits = scale_bits.data.item() % 32
        node.outputs[0].data[...] = [_root(value) >> bits for value in x.data.tolist()]


def _root(value: int) -> int:
    """A root that would round up out of half its value's bits stays below."""
    root = (math.isqrt(4 * value) + 1) >> 1
    return root - (root == (2**32 if value >> 32 else 2**16))


class SpectralSubtraction(ChannelOp):
    """Takes a running estimate of the noise from each channel, and gives that estimate too."""

    name = "SignalFilterBankSpectralSubtraction"
    is_stateful = True
    output_types = (SAME, SAME)
    ranges: ClassVar = {
        "num_channels": SIZE,
        "smoothing": COUNT,
        "one_minus_smoothing": COUNT,
        "alternate_smoothing": COUNT,
        "alternate_one_minus_smoothing": COUNT,
        "smoothing_bits": SHIFT,
        "min_signal_remaining": COUNT,
        "clamping": FLAG,
        "spectral_subtraction_bits": range(64),
    }

    def reshape(self, node: Node) -> None:
        super().reshape(node)
        self.gain, self.decay = (
            np.resize(
                [self.options[key], self.options[f"alternate_{key}"]], node.inputs[0].size
            ).astype(np.uint64)
            for key in ("smoothing", "one_minus_smoothing")
        )
        self.reset(node)

    def reset(self, node: Node) -> None:
        self.noise = np.zeros(node.inputs[0].size, np.uint32)

    def eval(self, node: Node) -> None:
        options, x, (y, estimate) = self.options, node.inputs[0].data, node.outputs
        bits, extra_bits = options["spectral_subtraction_bits"], options["smoothing_bits"]
        signal = x << extra_bits
        noise = ((signal * self.gain + self.noise * self.decay) >> bits).astype(np.uint32)
        below_signal = np.minimum(noise, signal)
        estimate.data[...] = self.noise = below_signal if options["clamping"] else noise
        floor = (x.astype(np.uint64) * options["min_signal_remaining"] >> bits).astype(np.uint32)
        np.maximum((signal - below_signal) >> extra_bits, floor, out=y.data)


class Pcan(ChannelOp):
    """Per-channel automatic gain: the noise picks a gain from a table, and the result is shrunk."""

    name = "SignalPCAN"
    other_inputs: ClassVar = {"noise_estimate": "uint32", "gain_lut": "int16"}
    ranges: ClassVar = {"snr_shift": range(64)}

    def reshape(self, node: Node) -> Array | None:
        super().reshape(node)
        x, noise, table = node.inputs
        require_shape(noise, "noise_estimate", x.size)
        require_shape(table, "gain_lut", "size")
        require(table.size >= 125, f"gain_lut has {table.size} values; it must have 125")
        return _parabolas(table.data) if table.is_constant else None

    def eval(self, node: Node) -> None:
        x, noise, table = (tensor.data for tensor in node.inputs)
        octaves = bit_lengths(noise)
        base, slope, curve = (_parabolas(table) if node.plan is None else node.plan)[:, octaves]
        fraction = (noise.astype(np.int64) << 11 >> octaves).astype(np.int32) & 0x3FF
        gain = (base + ((((curve * fraction >> 5) + slope) * fraction + 2**14) >> 15)).astype("i2")
        gain[noise == 2] = table[2]
        ratio = gain.astype(np.uint32) * x.astype(np.uint64) >> self.options["snr_shift"]
        ratio = ratio.astype(np.uint32)
        node.outputs[0].data[...] = np.where(ratio < 2**13, ratio * ratio >> 20, (ratio >> 6) - 64)


def _parabolas(table: Array) -> Array:
    """The three coefficients of the gain, for noise of each bit length."""
    coefficients = np.zeros((3, 33), np.int32)
    coefficients[0, :2] = table[:2]
    coefficients[:, 2:] = table[4 * np.arange(2, 33) - 6 + np.arange(3)[:, None]]
    coefficients[1] <<= 5
    return coefficients


class Log(ChannelOp):
    """The natural logarithm of each channel, times `output_scale`. Below 2 it is 0."""

    name = "SignalFilterBankLog"
    output_types = ("int16",)
    ranges: ClassVar = {"output_scale": COUNT, "input_correction_bits": SHIFT}

    def eval(self, node: Node) -> None:
        x = np.maximum(node.inputs[0].data << self.options["input_correction_bits"], 1)
        exponent = bit_lengths(x).astype(np.int64) - 1
        fraction = (x.astype(np.int64) << 16 >> exponent) & 0xFFFF
        segment = fraction >> 9
        fraction += LOG_CORRECTIONS[segment] + (LOG_SLOPES[segment] * (fraction & 511) >> 16)
        natural = (((exponent << 16) + fraction) * LN_2 + 2**15) >> 16
        scaled = ((natural * self.options["output_scale"] + 2**15) & LOW_32) >> 16
        node.outputs[0].data[...] = np.minimum(scaled, 2**15 - 1)
