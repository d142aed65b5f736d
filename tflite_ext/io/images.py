"""A PNG or JPEG file as a model's input."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tflite_ext.errors import InputError, UsageError, printable
from tflite_ext.io.inputs import note
from tflite_ext.ops.base import is_quantized
from tflite_ext.tensor import Array, Tensor, round_half_away

if TYPE_CHECKING:
    from PIL.Image import Image

CHANNEL_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


@dataclass(frozen=True)
class ImageOptions:
    """`value_range` has the real values of black and white."""

    resize: str = "stretch"
    value_range: tuple[float, float] | None = None


def read_image(path: Path, port: Tensor, options: ImageOptions) -> Array:
    label = printable(path.name)
    layout = _layout(port, label)
    wanted = dict(zip(layout, port.shape_signature, strict=True))
    mode = CHANNEL_MODES.get(wanted.get("C", 1), "RGB")
    image = _decoded(path, mode)
    steps = [f"{image.width}x{image.height} read as {'grey' if mode == 'L' else mode}"]
    size = (
        image.width if wanted["W"] == -1 else wanted["W"],
        image.height if wanted["H"] == -1 else wanted["H"],
    )
    if size != image.size:
        if options.resize == "none" or 0 in size:
            raise InputError(
                f"{label} is {image.width}x{image.height}, but the model takes {size[0]}x{size[1]}"
            )
        image = _resized(image, size, options.resize)
        steps.append(f"resized to {size[0]}x{size[1]} (--image-resize {options.resize}, bilinear)")
    pixels = np.asarray(image).reshape(1, size[1], size[0], -1)
    absent = tuple(n for n, axis in enumerate("NHWC") if axis not in layout)
    order = [axis for axis in "NHWC" if axis in layout]
    pixels = pixels.squeeze(absent).transpose([order.index(axis) for axis in layout])
    values, (low, high) = _values(pixels, port, options.value_range)
    steps.append(f"black is {low:.4g} and white is {high:.4g} (--image-range)")
    note(f"{label}: {'; '.join(steps)}")
    return values


def _layout(port: Tensor, label: str) -> str:
    shape = port.shape_signature
    if len(shape) == 4 and shape[3] in CHANNEL_MODES:
        return "NHWC"
    if len(shape) == 4 and shape[1] in CHANNEL_MODES:
        return "NCHW"
    if len(shape) == 3 and shape[2] in CHANNEL_MODES:
        return "HWC"
    if len(shape) == 3 and shape[0] in (1, -1):
        return "NHW"
    if len(shape) == 3 and shape[0] in CHANNEL_MODES:
        return "CHW"
    if len(shape) == 2 and shape[0] != 1:
        return "HW"
    raise InputError(f"{label} is an image, but input {port.name!r} has shape {list(shape)}")


def _decoded(path: Path, mode: str) -> Image:
    try:
        from PIL import Image, ImageOps
    except ImportError:
        raise UsageError("reading images needs Pillow; run: pip install pillow") from None
    try:
        with Image.open(path, formats=("PNG", "JPEG")) as file:
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I"):  # Pillow would clip 16-bit grey, not scale it
                image = Image.fromarray(round_half_away(np.asarray(image) / 257).astype(np.uint8))
            return image.convert("RGBA").convert(mode)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or f"not a whole PNG or JPEG image ({error})"
        raise InputError(printable(f"cannot read {path}: {cause}")) from None


def _resized(image: Image, size: tuple[int, int], how: str) -> Image:
    from PIL import Image, ImageOps

    bilinear = Image.Resampling.BILINEAR
    if how == "stretch":
        return image.resize(size, bilinear)
    return (
        ImageOps.fit(image, size, bilinear)
        if how == "crop"
        else ImageOps.pad(image, size, bilinear)
    )


def _values(
    pixels: Array, port: Tensor, value_range: tuple[float, float] | None
) -> tuple[Array, tuple[float, float]]:
    """By default floats get 0 to 1, and an 8-bit input gets its whole stored range."""
    if value_range is None and port.dtype.name in ("int8", "uint8"):
        offset = np.iinfo(port.dtype).min
        ends = np.array([offset, offset + 255])
        if port.quantization and not port.quantization.is_per_axis:
            ends = port.quantization.dequantize(ends)
        return (pixels.astype(np.int16) + offset).astype(port.dtype), (ends[0], ends[1])
    is_real = port.dtype.kind == "f" or is_quantized(port)
    low, high = value_range or ((0, 1) if is_real else (0, 255))
    values = low + pixels / 255 * (high - low)
    if is_real:
        return values.astype(port.dtype if port.dtype.kind == "f" else np.float32), (low, high)
    return round_half_away(values), (low, high)
