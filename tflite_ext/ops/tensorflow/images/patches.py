"""ExtractImagePatches and Dilation2D, which take each window's cells as they are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.base import require_shape
from tflite_ext.ops.tensorflow.base import tf_op
from tflite_ext.ops.tensorflow.images.geometry import Scheme, nhwc_shape, paddings, spatial
from tflite_ext.ops.tensorflow.types import NUMBERS, REALS, limits_of
from tflite_ext.ops.window import Axis, axes_of, greater_of, taps_of


def _axes(
    image: Shape, window: Shape, *, strides: Sequence[int], rates: Sequence[int], padding: Scheme
) -> tuple[Axis, ...]:
    shape = nhwc_shape(image, "NHWC", "input")
    steps, dilations = spatial("strides", strides), spatial("rates", rates)
    return axes_of(shape[1:3], window, steps, paddings(padding), dilations, allow_empty=True)


def _patches_shape(images: Tensor, **attributes: Any) -> Shape:
    rows, columns = _axes(images.shape, spatial("ksizes", attributes.pop("ksizes")), **attributes)
    depth = rows.filter * columns.filter * images.shape[3]
    return images.shape[0], rows.output, columns.output, depth


@tf_op("ExtractImagePatches", NUMBERS, _patches_shape, attributes=_axes)
def extract_image_patches(images: Array, *, ksizes: Sequence[int], **attributes: Any) -> Array:
    """Each window's cells, row by row, as the channels of one pixel. Padding is zero."""
    rows, columns = _axes(images.shape, spatial("ksizes", ksizes), **attributes)
    pixels, channels = (images.shape[0], rows.output, columns.output), images.shape[3]
    patches = np.zeros((*pixels, rows.filter, columns.filter, channels), images.dtype)
    for tap, windows, cells in taps_of(rows, columns) if patches.size else ():
        patches[*windows, *tap] = images[cells]
    return patches.reshape(*pixels, rows.filter * columns.filter * channels)


def _dilation_shape(input: Tensor, filter: Tensor, **attributes: Any) -> Shape:
    require_shape(input, "input", "N", "H", "W", "C")
    require_shape(filter, "filter", "H", "W", input.shape[3])
    rows, columns = _axes(input.shape, filter.shape, **attributes)
    return input.shape[0], rows.output, columns.output, input.shape[3]


@tf_op("Dilation2D", REALS, _dilation_shape, attributes=_axes)
def dilation_2d(input: Array, filter: Array, **attributes: Any) -> Array:
    """Grey-scale dilation: the largest sum of a window's cell and the filter's."""
    rows, columns = _axes(input.shape, filter.shape, **attributes)
    shape = (input.shape[0], rows.output, columns.output, input.shape[3])
    best = np.full(shape, limits_of(input.dtype).min, input.dtype)
    for tap, windows, cells in taps_of(rows, columns) if best.size else ():
        best[windows] = greater_of(best[windows], input[cells] + filter[tap])
    return best
