"""The ops that hold samples or frames back from one run to the next."""

from __future__ import annotations

from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array, Shape, saturate
from tflite_ext.ops.base import require_shape
from tflite_ext.ops.signal.base import COUNT, FLAG, SAME, SIZE, SignalOp
from tflite_ext.ops.tensorflow.checks import require, require_rank, require_room

PAUSED_AT = "CIRCULAR_BUFFER"


class Buffer(SignalOp):
    """An op whose state is one array, which starts as zeros."""

    types: ClassVar[tuple[str, ...]] = ("int16",)
    is_stateful = True
    held: Array

    def start_with(self, node: Node, shape: Shape) -> None:
        require_room(shape, node.inputs[0].dtype.itemsize, "its state")
        self.first_shape = shape
        self.reset(node)

    def reset(self, node: Node) -> None:
        self.held = np.zeros(self.first_shape, node.inputs[0].dtype)


class Delay(Buffer):
    """Each row, `delay_length` samples later."""

    name = "SignalDelay"
    ranges: ClassVar = {"delay_length": COUNT}

    def reshape(self, node: Node) -> None:
        x = node.inputs[0]
        require_rank(x, "input", 1)
        node.outputs[0].resize(x.shape)
        self.start_with(node, (*x.shape[:-1], self.options["delay_length"]))

    def eval(self, node: Node) -> None:
        x = node.inputs[0].data
        joined = np.concatenate([self.held, x], axis=-1)
        node.outputs[0].data[...], self.held = np.split(joined, x.shape[-1:], axis=-1)


class Framer(Buffer):
    """Cuts rows into overlapping frames, and says whether all were whole. The others are zeros."""

    name = "SignalFramer"
    output_types = (SAME, "bool")
    ranges: ClassVar = {"frame_size": SIZE, "frame_step": SIZE, "prefill": FLAG}

    def reshape(self, node: Node) -> None:
        x, size, step = node.inputs[0], self.options["frame_size"], self.options["frame_step"]
        require_rank(x, "input", 1)
        *outer, length = x.shape
        require(length and length % step == 0, f"rows of {length} are no whole steps of {step}")
        overlap = (size - step) * self.options["prefill"]
        require(overlap >= 0, f"with prefill, frame_step {step} may not exceed frame_size {size}")
        node.outputs[0].resize((*outer, length // step, size))
        node.outputs[1].resize(())
        self.start_with(node, (*outer, overlap))

    def eval(self, node: Node) -> None:
        size, step = self.options["frame_size"], self.options["frame_step"]
        frames, is_valid = (y.data for y in node.outputs)
        joined = np.concatenate([self.held, node.inputs[0].data], axis=-1)
        whole = max(0, (joined.shape[-1] - size) // step + 1)
        frames.fill(0)
        if whole:
            frames[..., -whole:, :] = sliding_window_view(joined, size, axis=-1)[..., ::step, :]
        is_valid[...] = whole == frames.shape[-2]
        self.held = joined[..., whole * step :]


class OverlapAdd(Buffer):
    """Adds frames that start `frame_step` apart, and gives the samples that are complete."""

    name = "SignalOverlapAdd"
    types = ("int16", "float32")
    ranges: ClassVar = {"frame_step": SIZE}

    def reshape(self, node: Node) -> None:
        x, step = node.inputs[0], self.options["frame_step"]
        require_rank(x, "input", 2)
        *outer, count, size = x.shape
        require(step <= size, f"frame_step is {step}, but a frame has {size} samples")
        node.outputs[0].resize((*outer, count * step))
        self.start_with(node, (*outer, size))

    def eval(self, node: Node) -> None:
        x, y, step = node.inputs[0].data, node.outputs[0].data, self.options["frame_step"]
        for number in range(x.shape[-2]):
            with np.errstate(all="ignore"):  # float32 holds any sum of two int16 values
                sums = x[..., number, :].astype(np.float32) + self.held
            sums = sums if x.dtype == np.float32 else saturate(sums, x.dtype)
            y[..., number * step : (number + 1) * step] = sums[..., :step]
            self.held = np.concatenate([sums[..., step:], np.zeros_like(sums[..., :step])], -1)


class Stacker(Buffer):
    """Joins a frame with those around it, and says whether it has them all. If not, zeros."""

    name = "SignalStacker"
    output_types = (SAME, "bool")
    ranges: ClassVar = {
        "num_channels": SIZE,
        "stacker_left_context": COUNT,
        "stacker_right_context": COUNT,
        "stacker_step": SIZE,
    }

    def reshape(self, node: Node) -> None:
        channels, left, right, step = self.options.values()
        require_shape(node.inputs[0], "input", channels)
        require(step <= left + right + 1, f"stacker_step is {step}, more than a stack's frames")
        node.outputs[0].resize((channels * (left + right + 1),))
        node.outputs[1].resize(())
        self.start_with(node, (0,))

    def reset(self, node: Node) -> None:
        super().reset(node)
        self.copies = 1 + self.options["stacker_left_context"]  # the first frame has no others

    def eval(self, node: Node) -> None:
        x, (stack, is_valid) = node.inputs[0].data, (y.data for y in node.outputs)
        self.held, self.copies = np.concatenate([self.held, np.tile(x, self.copies)]), 1
        is_valid[...] = is_whole = self.held.size == stack.size
        stack[...] = self.held if is_whole else 0
        if is_whole:
            self.held = self.held[x.size * self.options["stacker_step"] :]


class CircularBuffer(Buffer):
    """The last few inputs along axis 1, passed on in every `cycles_max`th run.

    In the other runs tflite-micro stops at this node. Stock cannot, so the node repeats what it
    last passed on, and the later buffers stand still.
    """

    name = "CIRCULAR_BUFFER"
    types = ("int8",)
    ranges: ClassVar = {"cycles_max": COUNT}
    defaults: ClassVar = {"cycles_max": 0}

    def reshape(self, node: Node) -> None:
        x, y = node.inputs[0], node.outputs[0]
        require_shape(x, "input", 1, 1, "width", "channels")
        require_shape(y, "output", 1, "slots", *x.shape[2:])
        # These are the lengths that tflite-micro takes for unstrided, in models with no options.
        self.period = self.options["cycles_max"] or (1 if y.shape[1] in (5, 13, 25) else 2)
        self.start_with(node, y.shape)

    def reset(self, node: Node) -> None:
        super().reset(node)
        if quantization := node.outputs[0].quantization:
            self.held[...] = np.array(quantization.zero_point).astype(np.int8)
        self.passed_on, self.runs = self.held, 0

    def eval(self, node: Node) -> None:
        if node._resources.get(PAUSED_AT, node.index) >= node.index:
            node._resources.pop(PAUSED_AT, None)  # it is from the run before
            self.held = np.concatenate([self.held, node.inputs[0].data], axis=1)[:, 1:]
            self.runs += 1
            if self.runs % self.period:
                node._resources[PAUSED_AT] = node.index
            else:
                self.passed_on = self.held
        node.outputs[0].data[...] = self.passed_on
