"""A PNG, JPEG or BMP file as a model's input."""

from __future__ import annotations

import contextlib
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tflite_ext.core.errors import InputError, UsageError, note, printable
from tflite_ext.core.limits import shape_problem
from tflite_ext.core.tensor import Array, DType, Tensor, integer_range, round_half_away
from tflite_ext.ops.base import is_quantized

if TYPE_CHECKING:
    from PIL.Image import Image

    from tflite_ext.model.metadata import PortMetadata

CHANNEL_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
FORMATS = ("PNG", "JPEG", "BMP")
LUMA = (0.299, 0.587, 0.114)
ORIENTATION_TAG = 0x0112
# Pillow keeps only the high byte of 16-bit colour. Told that the bytes are in the other order, it
# gives the low one, and told that grey with alpha is RGBA, all four.
DEEP_LAYOUTS: dict[object, tuple[str, ...]] = {
    "I;16B": ("I;16B",),
    "LA;16B": ("RGBA",),
    "RGB;16B": ("RGB;16B", "RGB;16L"),
    "RGBA;16B": ("RGBA;16B", "RGBA;16L"),
}


class ImageOptions(NamedTuple):
    """How a picture becomes an input. `value_range` has the real values of black and white."""

    resize: str = "stretch"
    value_range: tuple[float, float] | None = None


def read_image(
    path: Path, port: Tensor, options: ImageOptions, stated: PortMetadata, *, resize: bool = False
) -> Array:
    """The picture in the input's layout, size and range, with a note that says what was done."""
    label = printable(path.name)
    layout = _layout(port, label)
    wanted = dict(zip(layout, port.shape_signature, strict=True))
    mode = CHANNEL_MODES.get(wanted.get("C", 1), "RGB")
    planes = _decoded(path, mode)
    image = planes[0]
    white, depth = (65535, "16-bit ") if image.mode == "F" else (255, "")
    steps = [f"{image.width}x{image.height} read as {depth}{'grey' if mode == 'L' else mode}"]
    size = (
        image.width if wanted["W"] == -1 else wanted["W"],
        image.height if wanted["H"] == -1 else wanted["H"],
    )
    if resize and options.resize == "none":  # the model is resized, and not the picture
        size = image.size
    if problem := shape_problem((size[1], size[0], len(mode)), port.dtype.itemsize):
        raise InputError(f"{label} is too large: as an input it {problem}")
    if size != image.size:
        if options.resize == "none" or 0 in size:
            raise InputError(
                f"{label} is {image.width}x{image.height}, but the model takes {size[0]}x{size[1]}"
                ". With `resize=True` the model is resized to it"
            )
        planes = [_resized(plane, size, options.resize) for plane in planes]
        steps.append(f"resized to {size[0]}x{size[1]} (`image_resize` {options.resize}, bilinear)")
    pixels = np.dstack([np.asarray(plane) for plane in planes])[None]
    if not options.value_range and _can_normalize(port, stated, len(mode)):
        values = ((pixels * (255 / white) - stated.mean) / stated.std).astype(_real_type(port))
        mean, std = (", ".join(f"{x:.6g}" for x in part) for part in (stated.mean, stated.std))
        steps.append(f"less {mean} and over {std}, as the model's metadata says (`image_range`)")
    else:
        values, (low, high) = _values(pixels, white, port, options.value_range)
        steps.append(f"black is {low:.4g} and white is {high:.4g} (`image_range`)")
    note(f"{label}: {'; '.join(steps)}")
    absent = tuple(n for n, axis in enumerate("NHWC") if axis not in layout)
    order = [axis for axis in "NHWC" if axis in layout]
    present: Array = values.squeeze(absent)
    return present.transpose([order.index(axis) for axis in layout])


def _can_normalize(port: Tensor, stated: PortMetadata, channels: int) -> bool:
    """Some 8-bit models state a mean of 0 and a std of 1, to say that they take the pixels."""
    if not stated.mean or not {len(stated.mean), len(stated.std)} <= {1, channels}:
        return False
    if port.quantization and is_quantized(port):
        ends = port.quantization.steps((np.array([[0], [255]]) - stated.mean) / stated.std)
        low, high = integer_range(port.dtype)
        return bool(np.ptp(ends) < 2 * (high - low))
    return "float" in port.type_name


def _real_type(port: Tensor) -> DType:
    return port.dtype if port.dtype.kind == "f" else np.dtype(np.float32)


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


def _decoded(path: Path, mode: str) -> list[Image]:
    """The upright picture: one 8-bit image, or for a 16-bit file a float image a channel."""
    try:
        from PIL import Image, ImageOps
    except ImportError:
        raise UsageError("reading images needs Pillow; run: pip install pillow") from None
    try:
        # Pillow warns of bad EXIF and of large pictures, both of which are dealt with here.
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as file:
            stored_as = file.tile[0][3] if file.format == "PNG" and file.tile else None
            if stored_as in DEEP_LAYOUTS:
                planes = _deep_planes(path, DEEP_LAYOUTS[stored_as], mode)
            else:
                planes = [file.convert("RGBA").convert(mode)]
            for plane in planes:
                # Pillow fails in many ways on bad EXIF, and the pixels do not need it.
                with contextlib.suppress(Exception):
                    plane.getexif()[ORIENTATION_TAG] = file.getexif().get(ORIENTATION_TAG, 1)
                    ImageOps.exif_transpose(plane, in_place=True)
    except (Image.DecompressionBombError, MemoryError) as error:
        cause = str(error) or "no memory"
        raise InputError(printable(f"{path} is too large to read: {cause}")) from None
    except (OSError, ValueError, SyntaxError) as error:
        cause = getattr(error, "strerror", None) or f"not a whole PNG or JPEG image ({error})"
        raise InputError(printable(f"cannot read {path}: {cause}")) from None
    return planes


def _deep_planes(path: Path, layouts: tuple[str, ...], mode: str) -> list[Image]:
    from PIL import Image

    def decoded(layout: str) -> Array:
        with Image.open(path, formats=FORMATS) as file:
            file.tile = [tile._replace(args=layout) for tile in file.tile]
            return np.asarray(file).reshape(file.height, file.width, -1).astype(np.float32)

    parts = list(map(decoded, layouts))
    if layouts == ("RGBA",):
        parts = [parts[0][..., ::2], parts[0][..., 1::2]]
    values = 256 * parts[0] + parts[1] if len(parts) == 2 else parts[0]
    channels = list(np.moveaxis(values, -1, 0))
    alpha = channels.pop() if len(channels) in (2, 4) else np.full_like(channels[0], 65535)
    if mode == "L":
        channels = [np.tensordot(LUMA, channels, 1)] if len(channels) == 3 else channels
    else:
        channels = [*(channels * 3)[:3], alpha][: len(mode)]
    return [Image.fromarray(channel.astype(np.float32)) for channel in channels]


def _resized(image: Image, size: tuple[int, int], how: str) -> Image:
    from PIL import Image, ImageOps

    if how == "stretch":
        return image.resize(size, Image.Resampling.BILINEAR)
    return (ImageOps.fit if how == "crop" else ImageOps.pad)(image, size, Image.Resampling.BILINEAR)


def _values(
    pixels: Array, white: int, port: Tensor, value_range: tuple[float, float] | None
) -> tuple[Array, tuple[float, float]]:
    """By default floats get 0 to 1, 8-bit inputs their whole range, others the file's values."""
    if value_range is None and port.type_name in ("int8", "uint8"):
        offset = np.iinfo(port.dtype).min
        ends = np.array([offset, offset + 255])
        if port.quantization and not port.quantization.is_per_axis:
            ends = port.quantization.dequantize(ends)
        levels = pixels if white == 255 else round_half_away(pixels / 257)
        return (levels.astype(np.int16) + offset).astype(port.dtype), (ends[0], ends[1])
    is_real = "float" in port.type_name or is_quantized(port)
    low, high = value_range or ((0, 1) if is_real else (0, white))
    values = low + np.divide(pixels, white, dtype=np.float64) * (high - low)
    if is_real:
        return values.astype(_real_type(port)), (low, high)
    return round_half_away(values), (low, high)
