"""ScaleAndTranslate, which `tf.image.resize` becomes with antialiasing or a wide kernel."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.base import require_shape
from tflite_ext.ops.tensorflow.base import tf_op
from tflite_ext.ops.tensorflow.checks import require
from tflite_ext.ops.tensorflow.images.resize import HALF, cubic, resized_shape
from tflite_ext.ops.tensorflow.images.sampling import Blend, blended, cells_at, normalised, spans
from tflite_ext.ops.tensorflow.types import REALS, Float32, Int32


def _lanczos(x: Array, radius: int) -> Array:
    return np.where(x <= 1e-3, 1, np.sinc(x) * np.sinc(x / radius))


def _mitchell(x: Array) -> Array:
    near = (7 / 6 * x - 2) * x * x + 8 / 9
    far = ((-7 / 18 * x + 2) * x - 10 / 3) * x + 16 / 9
    return np.where(x < 1, near, far)


# Each kernel's radius, and its weight at a distance below that.
KERNELS: dict[str, tuple[float, Callable[[Array], Array]]] = {
    "lanczos1": (1, partial(_lanczos, radius=1)),
    "lanczos3": (3, partial(_lanczos, radius=3)),
    "lanczos5": (5, partial(_lanczos, radius=5)),
    "gaussian": (1.5, lambda x: np.exp(-2 * x * x)),
    "box": (1, lambda x: (1 + np.sign(0.5 - x)) / 2),
    "triangle": (1, lambda x: 1 - x),
    "keyscubic": (2, partial(cubic, a=-0.5)),
    "mitchellcubic": (2, _mitchell),
}


def _shape(images: Tensor, size: Tensor, scale: Tensor, translation: Tensor) -> Shape:
    require_shape(scale, "scale", 2)
    require_shape(translation, "translation", 2)
    return resized_shape(images, size)


@tf_op("ScaleAndTranslate", REALS, _shape)
def scale_and_translate(
    images: Array,
    size: Int32,
    scale: Float32,
    translation: Float32,
    *,
    kernel_type: Literal[
        "lanczos1",
        "lanczos3",
        "lanczos5",
        "gaussian",
        "box",
        "triangle",
        "keyscubic",
        "mitchellcubic",
    ] = "lanczos3",
    antialias: bool = True,
) -> Float32:
    """Scales and shifts an image through a sampling kernel. What lies outside it is zero."""
    require((scale > 0).all(), f"scale is {scale.tolist()}; both must be above 0")
    radius, kernel = KERNELS[kernel_type]

    def blend(axis: int) -> Blend:
        old, step = images.shape[axis + 1], np.float32(1) / scale[axis]
        stretch = np.maximum(step, np.float32(1)) if antialias else np.float32(1)
        reach = np.float32(radius) * stretch
        centres = (np.arange(size[axis], dtype=np.float32) + HALF) * step - step * translation[axis]
        first = np.clip(np.ceil(centres - reach - HALF), 0, old - 1)
        sources = spans(first, int(min(2 * np.ceil(reach) + 1, old)))
        distances = np.abs((sources + HALF - centres[:, None]) * (np.float32(1) / stretch))
        counts = (distances < radius) & (sources < old)
        counts &= ((centres >= 0) & (centres <= old))[:, None]
        weights = np.where(counts, kernel(distances.astype(np.float64)), 0).astype(np.float32)
        return Blend(cells_at(sources, old), normalised(weights))

    return blended(images, blend(0), blend(1))
