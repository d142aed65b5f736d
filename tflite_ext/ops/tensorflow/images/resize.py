"""The Resize ops, and CropAndResize."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from tflite_ext.core.tensor import Array, Shape, Tensor, round_half_away
from tflite_ext.ops.base import require_shape
from tflite_ext.ops.tensorflow.base import tf_op
from tflite_ext.ops.tensorflow.checks import require, require_indices, vector
from tflite_ext.ops.tensorflow.images.sampling import (
    Blend,
    bilinear,
    blended,
    cells_at,
    normalised,
    spans,
)
from tflite_ext.ops.tensorflow.types import REALS, Float32, Int32

HALF = np.float32(0.5)
CUBIC_STEPS = 1024  # TensorFlow reads its bicubic weights from a table this fine


def resized_shape(images: Tensor, size: Tensor, role: str = "size") -> Shape:
    require_shape(images, "the image", "N", "H", "W", "C")
    require(all(images.shape[1:]), f"the image has shape {list(images.shape)}; it has no pixel")
    sides = vector(size, role, 2)
    require(min(sides) > 0, f"{role} is {sides}; both must be at least 1")
    return images.shape[0], *sides, images.shape[3]


def _resize_shape(images: Tensor, size: Tensor, **attributes: Any) -> Shape:
    require(
        not (attributes["align_corners"] and attributes.get("half_pixel_centers")),
        "align_corners and half_pixel_centers are both true; they exclude each other",
    )
    return resized_shape(images, size)


def _sides(images: Array, size: Array) -> list[tuple[int, int]]:
    """The old and the new height, and then width."""
    return list(zip(images.shape[1:3], size.tolist(), strict=True))


def _scale(old: int, new: int, align_corners: bool) -> np.float32:
    ends = align_corners and new > 1
    return np.float32(old - ends) / np.float32(new - ends)


def _positions(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Array:
    """Where each output pixel lies in the input."""
    steps, scale = np.arange(new, dtype=np.float32), _scale(old, new, align_corners)
    return (steps + HALF) * scale - HALF if half_pixel_centers else steps * scale


@tf_op("ResizeBilinear", REALS, _resize_shape)
def resize_bilinear(
    images: Array, size: Int32, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Float32:
    """Resizes by interpolating between the four nearest pixels."""
    sides = _sides(images, size)
    if all(old == new for old, new in sides):
        return images
    rows, columns = (_positions(*side, align_corners, half_pixel_centers) for side in sides)
    return bilinear(images, np.arange(len(images))[:, None, None], rows[:, None], columns)


@tf_op("ResizeNearestNeighbor", REALS, _resize_shape)
def resize_nearest_neighbor(
    images: Array, size: Int32, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Array:
    """Resizes by taking the nearest pixel."""

    def nearest(old: int, new: int) -> Array:
        steps = np.arange(new, dtype=np.float32) + (HALF if half_pixel_centers else 0)
        positions = steps * _scale(old, new, align_corners)
        return cells_at(round_half_away(positions) if align_corners else np.floor(positions), old)

    rows, columns = (nearest(*side) for side in _sides(images, size))
    return images[:, rows[:, None], columns]


def cubic(distance: Array, a: float) -> Array:
    """The cubic convolution kernel, up to a distance of 2. Keys' own has `a` = -0.5."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a
    return np.where(distance < 1, near, far)


@tf_op("ResizeBicubic", REALS, _resize_shape)
def resize_bicubic(
    images: Array, size: Int32, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Float32:
    """Resizes by cubic interpolation between the sixteen nearest pixels."""

    def blend(old: int, new: int) -> Blend:
        positions = _positions(old, new, align_corners, half_pixel_centers)
        below = np.floor(positions)
        fractions = np.rint((positions - below) * CUBIC_STEPS).astype(np.float64) / CUBIC_STEPS
        distances = np.abs(fractions[:, None] - np.arange(-1, 3))
        weights = cubic(distances, -0.5 if half_pixel_centers else -0.75).astype(np.float32)
        sources = spans(below - 1, 4)
        if half_pixel_centers:  # otherwise the edge repeats
            weights = normalised(weights * ((sources >= 0) & (sources < old)))
        return Blend(cells_at(sources, old), weights)

    return blended(images, *(blend(*side) for side in _sides(images, size)))


@tf_op("ResizeArea", REALS, _resize_shape)
def resize_area(images: Array, size: Int32, *, align_corners: bool = False) -> Float32:
    """Resizes by averaging the area that each output pixel covers."""

    def blend(old: int, new: int) -> Blend:
        scale = _scale(old, new, align_corners and old > 1)
        edges = np.arange(new + 1, dtype=np.float32)[:, None] * scale
        sources = spans(np.floor(edges[:-1, 0]), int(scale) + 2)
        overlaps = np.minimum(sources + 1, edges[1:]) - np.maximum(sources, edges[:-1])
        return Blend(cells_at(sources, old), np.maximum(overlaps, 0) / scale)

    return blended(images, *(blend(*side) for side in _sides(images, size)))


def _crops_shape(image: Tensor, boxes: Tensor, box_ind: Tensor, crop_size: Tensor) -> Shape:
    count = boxes.size // 4
    if boxes.size or box_ind.size:
        require_shape(boxes, "boxes", "B", 4)
        require_shape(box_ind, "box_ind", count)
    require_shape(image, "the image", "N", "H", "W", "C")
    one_channel = Tensor((*image.shape[:3], 1))  # unlike a resize, this takes an image with none
    return count, *resized_shape(one_channel, crop_size, "crop_size")[1:3], image.shape[3]


@tf_op("CropAndResize", REALS, _crops_shape)
def crop_and_resize(
    image: Array,
    boxes: Float32,
    box_ind: Int32,
    crop_size: Int32,
    *,
    method: Literal["bilinear", "nearest"] = "bilinear",
    extrapolation_value: float = 0.0,
) -> Float32:
    """Samples each box, given as [top, left, bottom, right] from 0 to 1, at one size."""
    require_indices(box_ind, len(image), "box_ind")
    require(np.isfinite(boxes).all(), "boxes holds NaN or an infinity")
    corners, batch = boxes.reshape(-1, 2, 2), box_ind.reshape(-1, 1, 1)
    (height, new_height), (width, new_width) = _sides(image, crop_size)
    rows = _box_positions(corners[..., 0], height, new_height)[:, :, None]
    columns = _box_positions(corners[..., 1], width, new_width)[:, None]
    if method == "bilinear":
        crops = bilinear(image, batch, rows, columns)
    else:
        nearest = cells_at(round_half_away(rows), height), cells_at(round_half_away(columns), width)
        crops = image[batch, *nearest].astype(np.float32)
    is_inside = (rows >= 0) & (rows <= height - 1) & (columns >= 0) & (columns <= width - 1)
    crops[~is_inside] = extrapolation_value
    return crops


def _box_positions(ends: Array, old: int, new: int) -> Array:
    """[boxes, new] positions from each box's first end to its second, or its middle alone."""
    start, end, last = ends[:, :1], ends[:, 1:], np.float32(old - 1)
    if new == 1:
        return np.asarray(HALF * (start + end) * last)
    step = (end - start) * last / np.float32(new - 1)
    return np.asarray(start * last + np.arange(new, dtype=np.float32) * step)
