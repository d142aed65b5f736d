"""Where stock's reductions are wrong."""

from __future__ import annotations

import math

from tflite_ext.hosts.patterns.operands import is_8_bit, scale, size
from tflite_ext.hosts.site import Site

MAX_INT8_RUN = 4096
"""The 16-bit lanes of XNNPACK's SSSE3 kernel hold this many. AVX2 holds twice that."""


def sums_a_long_run(site: Site) -> bool:
    """Whether each sum takes in too many values that lie side by side in memory."""
    shape = site.x.shape
    if size(site.x) <= MAX_INT8_RUN or (axes := site.constant(1)) is None:
        return False
    reduced, run = {axis % len(shape) for axis in axes.ravel().tolist()}, 1
    for axis, length in reversed(list(enumerate(shape))):
        if axis not in reduced and length != 1:
            break
        run *= length
    return run > MAX_INT8_RUN


def lists_many_axes(site: Site) -> bool:
    """The 8-bit kernel copies the axes into an array of four."""
    return is_8_bit(site.x) and size(site.input(1)) > 4


def magnifies(site: Site) -> bool:
    return is_8_bit(site.x) and scale(site.x) > scale(site.y)


def outgrows_float32(site: Site) -> bool:
    """Whether a sum of stored values, in steps of the output, can need more than 24 bits."""
    shape, axes = site.x.shape, site.constant(1)
    if axes is None or not shape:
        return False
    count = math.prod(shape[axis] for axis in {axis % len(shape) for axis in axes.ravel().tolist()})
    return bool(count * 255 * scale(site.x) / scale(site.y) > 2**24)
