"""Where in an image-like output the error lies, as a picture."""

from __future__ import annotations

import base64
import math
import struct
import zlib

import numpy as np

from tflite_ext.comparing.pages.markup import text
from tflite_ext.core.tensor import Array

SMALLEST_IMAGE, LARGEST_IMAGE = 4, 512
HEAT = np.array([(16, 16, 40), (150, 40, 110), (245, 125, 40), (255, 250, 190)])


def heat_map(name: str, ours: Array, reference: Array) -> str:
    """The largest error at each pixel of an output that looks like an image."""
    if ours.shape != reference.shape or not ours.size or ours.dtype.kind not in "iuf":
        return ""
    if ours.ndim == 3:
        ours, reference = (a[..., None] if len(a) == 1 else a[None] for a in (ours, reference))
    if ours.ndim != 4 or ours.dtype.kind != reference.dtype.kind:
        return ""
    with np.errstate(all="ignore"):
        same = (ours == reference) | (np.isnan(ours) & np.isnan(reference))
        error = np.where(same, 0, np.abs(ours.astype(float) - reference))
    channels_first = ours.shape[1] < SMALLEST_IMAGE <= ours.shape[3]
    pixels = np.nan_to_num(error, nan=np.inf, posinf=np.inf).max(
        axis=(0, 1 if channels_first else 3)
    )
    if min(pixels.shape) < SMALLEST_IMAGE:
        return ""
    for axis, size in enumerate(pixels.shape):  # by maximum, so that one bad pixel still shows
        pixels = np.maximum.reduceat(pixels, range(0, size, math.ceil(size / LARGEST_IMAGE)), axis)
    largest = pixels[np.isfinite(pixels)].max(initial=0)
    heat = np.minimum(pixels / (largest or 1), 1) * (len(HEAT) - 1)
    colours = np.stack([np.interp(heat, range(len(HEAT)), channel) for channel in HEAT.T], axis=-1)
    source = base64.b64encode(_png(colours.astype(np.uint8))).decode()
    scale = f"dark is 0, bright is {largest:.3g}" if pixels.any() else "no difference"
    return (
        f'<figure><img alt="difference map" src="data:image/png;base64,{source}">'
        f"<figcaption>{text(name)}: {scale}</figcaption></figure>"
    )


def _png(pixels: Array) -> bytes:
    """Pillow is optional, and an unfiltered PNG is three chunks."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 8, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )
