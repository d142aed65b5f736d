"""MIRROR_PAD, TILE and RESIZE_NEAREST_NEIGHBOR, which pick indices along each axis."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, Shape, round_half_away
from tflite_ext.ops.base import QUANTIZABLE, require_shape
from tflite_ext.ops.builtins.base import (
    BuiltinOp,
    Sample,
    constant,
    constant_integers,
    holding,
    scattered,
)


@dataclass(frozen=True, eq=False)
class GatherPlan:
    """For each axis of the input, the indices that the output takes; None takes all, in order."""

    kernels: ClassVar = {"cpu": "gather.gather_recipe"}

    item_bytes: int
    input_shape: Shape
    indices: tuple[Array | None, ...]

    def apply(self, x: Array, setting: Array) -> Array:
        x = x.reshape(self.input_shape)
        for axis, indices in enumerate(self.indices):
            x = x if indices is None else x.take(indices, axis)
        return x


class GatherOp(BuiltinOp):
    """A builtin that rearranges its first input, as a constant second input says."""

    types = (
        *("bool", "float16", "float32", "float64", "complex64"),
        *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    )
    quantized_types = QUANTIZABLE
    plan_type = GatherPlan

    def create(self, node: Node) -> None:
        _, setting, _ = self.operands(node, inputs=2)
        values = constant_integers(setting, "the second input")
        if (values < 0).any():
            raise OpError(f"the second input is {values.tolist()}; it must not be negative")
        self.setting = values.tolist()


class MirrorPad(GatherOp):
    """Padding that mirrors the input, with its edge (SYMMETRIC) or without (REFLECT)."""

    name = "MIRROR_PAD"

    def reshape(self, node: Node) -> GatherPlan:
        (x, paddings), (y,) = node.inputs, node.outputs
        require_shape(paddings, "the paddings", x.ndim, 2)
        if x.quantization != y.quantization or node.options["mode"] not in ("REFLECT", "SYMMETRIC"):
            raise OpError("it needs a known mode, and an output that is quantised as the input is")
        edge = int(node.options["mode"] == "SYMMETRIC")
        axes = list(zip(x.shape, self.setting, strict=True))
        if any(max(pads) > max(0, size - 1 + edge) for size, pads in axes):
            raise OpError(f"paddings {self.setting} are too wide to mirror {list(x.shape)}")
        y.resize(size + sum(pads) for size, pads in axes)
        indices = [_mirrored(size, a, b, edge) if a or b else None for size, (a, b) in axes]
        return GatherPlan(x.dtype.itemsize, x.shape, tuple(indices))


def _mirrored(size: int, before: int, after: int, edge: int) -> Array:
    indices = np.arange(-before, size + after)
    indices[:before] = -edge - indices[:before]
    indices[before + size :] = 2 * size - 2 + edge - indices[before + size :]
    return indices


class Tile(GatherOp):
    """The input, repeated along each axis."""

    name = "TILE"

    def reshape(self, node: Node) -> GatherPlan:
        (x, multiples), (y,) = node.inputs, node.outputs
        require_shape(multiples, "the multiples", x.ndim)
        axes = list(zip(x.shape, self.setting, strict=True))
        y.resize(size * times for size, times in axes)
        # Each axis gets one of size 1 before it, which is taken several times.
        shape = [n for size in x.shape for n in (1, size)]
        repeats = [None if times == 1 else np.zeros(times, np.int64) for _, times in axes]
        indices = [taken for repeat in repeats for taken in (repeat, None)]
        return GatherPlan(x.dtype.itemsize, tuple(shape), tuple(indices))


class ResizeNearestNeighbor(GatherOp):
    """An NHWC image at another height and width, from the nearest pixels."""

    name = "RESIZE_NEAREST_NEIGHBOR"

    def reshape(self, node: Node) -> GatherPlan:
        (x, size), (y,) = node.inputs, node.outputs
        require_shape(x, "input", "batch", "height", "width", "channels")
        require_shape(size, "the size", 2)
        height, width = self.setting
        y.resize((x.shape[0], height, width, x.shape[3]))
        if 0 in x.shape[1:3] or not height * width:
            raise OpError("every height and width must be at least 1")
        if x.dtype == np.uint8:
            self.confirm(node, _uint8_samples)
        rows, columns = _nearest(node, x.shape[1], height), _nearest(node, x.shape[2], width)
        return GatherPlan(x.dtype.itemsize, x.shape, (None, rows, columns, None))


def _nearest(node: Node, size: int, output: int) -> Array:
    """As stock does it: in fixed point for plain uint8 resizing, and else in float32."""
    aligns, is_centred = node.options["align_corners"], node.options["half_pixel_centers"]
    if node.inputs[0].dtype == np.uint8 and not (aligns or is_centred):
        step = (size << 16) // output + 1
        return np.asarray(np.minimum(np.arange(output) * step >> 16, size - 1))
    shrink = int(aligns and output > 1)
    scale = np.float32(size - shrink) / np.float32(output - shrink)
    places = (np.arange(output, dtype=np.float32) + np.float32(is_centred / 2)) * scale
    indices = np.minimum((round_half_away(places) if aligns else places).astype(np.int64), size - 1)
    return np.asarray(indices)


def _uint8_samples() -> Iterator[Sample]:
    """At this width, fixed point and float32 pick different pixels."""
    x = holding(scattered((1, 1, 211, 1), "uint8"))
    yield (x, constant(np.array([1, 1009], np.int32))), None
