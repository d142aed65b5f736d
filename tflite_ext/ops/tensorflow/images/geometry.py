"""TensorFlow's window attributes, in the terms of `ops.window`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.base import integer_option, require_shape
from tflite_ext.ops.tensorflow.checks import require
from tflite_ext.ops.window import VALID, Padding

Layout: TypeAlias = Literal["NHWC", "NCHW"]
Scheme: TypeAlias = Literal["SAME", "VALID"]
SchemeOrExplicit: TypeAlias = Literal["SAME", "VALID", "EXPLICIT"]
ONES = (1, 1, 1, 1)


def nhwc(x: Array, layout: Layout) -> Array:
    return x if layout == "NHWC" else np.moveaxis(x, 1, -1)


def in_layout(x: Array, layout: Layout) -> Array:
    """An NHWC array in this layout."""
    return x if layout == "NHWC" else np.moveaxis(x, -1, 1)


def nhwc_shape(shape: Sequence[int], layout: Layout, role: str) -> Shape:
    require(len(shape) == 4, f"{role} has shape {list(shape)}; its rank must be 4, {layout}")
    require(min(shape) >= 0, f"{role} is {list(shape)}; no size may be negative")
    return tuple(shape[layout.index(letter)] for letter in "NHWC")


def shape_in_layout(shape: Sequence[int], layout: Layout) -> Shape:
    """An NHWC shape in this layout."""
    return tuple(shape["NHWC".index(letter)] for letter in layout)


def spatial(key: str, values: Sequence[int], layout: Layout = "NHWC") -> Shape:
    """The height and width of an attribute that has an entry for each axis."""
    require(len(values) == 4, f"{key} is {list(values)}; it must have 4 entries")
    batch, height, width, channel = (values[layout.index(letter)] for letter in "NHWC")
    require(
        batch == channel == 1, f"{key} is {list(values)}; its batch and channel entries must be 1"
    )
    return integer_option(key, height, minimum=1), integer_option(key, width, minimum=1)


def paddings(
    padding: SchemeOrExplicit, explicit: Sequence[int] = (), layout: Layout = "NHWC"
) -> tuple[Padding, Padding]:
    stated = f"explicit_paddings is {list(explicit)}"
    if padding != "EXPLICIT":
        require(not explicit, f"{stated}, but padding is {padding}")
        return ("SAME", "SAME") if padding == "SAME" else (VALID, VALID)
    require(len(explicit) == 8, f"{stated}; it must have 8 entries")
    pads = [integer_option("explicit_paddings", pad, minimum=0) for pad in explicit]
    pairs = dict(zip(layout, zip(pads[::2], pads[1::2], strict=True), strict=True))
    require(pairs["N"] == pairs["C"] == VALID, f"{stated}; batch and channel entries must be 0")
    return pairs["H"], pairs["W"]


def require_gradient_shape(role: str, given: Tensor, forward: Shape, layout: Layout) -> None:
    """A gradient is shaped like the forward op's output, which is `forward` in NHWC."""
    require_shape(given, role, *shape_in_layout(forward, layout))
