"""Where the XNNPACK of some earlier releases of LiteRT is wrong, or fails."""

from __future__ import annotations

import math

from tflite_ext.hosts.patterns.operands import is_8_bit, size
from tflite_ext.hosts.patterns.products import has_a_scale_for_each_unit, is_dynamic_range
from tflite_ext.hosts.site import Site

CLAMPING = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED")


def begins_from_the_end(site: Site) -> bool:
    begin = site.constant(1)
    return begin is not None and bool(begin.min(initial=0) < -1)


def begins_before_the_start(site: Site) -> bool:
    pairs = zip(site.constant(1).ravel().tolist(), site.x.shape, strict=False)
    return any(begin < -length for begin, length in pairs)


def repeats_an_axis(site: Site) -> bool:
    if size(site.input(1)) < 2 or (axes := site.constant(1)) is None:
        return False
    rank = len(site.x.shape) or 1
    return bool(len({axis % rank for axis in axes.ravel().tolist()}) < axes.size)


def mixes_float16_and_float32(site: Site) -> bool:
    """Of the weights and the bias, one is a constant and the other a dequantised float16."""
    if not site.has_input(2) or (sources := [site.producer(1), site.producer(2)]).count(None) != 1:
        return False
    return any(s and s.name == "DEQUANTIZE" and s.x.type_name == "float16" for s in sources)


def joins_rows(site: Site) -> bool:
    """XNNPACK gives each row of the last axis its own scale, and then uses one for several."""
    return is_dynamic_range(site) and site.x.shape[-1:] != site.input(1).shape[-1:]


def shares_scales_in_a_batch(site: Site) -> bool:
    return has_a_scale_for_each_unit(site) and math.prod(site.input(1).shape[:-2]) > 1


def has_a_second_zero_point(site: Site) -> bool:
    return is_8_bit(site.x) and is_8_bit(b := site.input(1)) and any(b.quantization.zero_points)


def has_an_awkward_bound(site: Site) -> bool:
    """A constant of one value that adds axes, or that raises the floor of a layer or a pool."""
    for side in (0, 1):
        if size(bound := site.input(side)) != 1 or (value := site.constant(side)) is None:
            continue
        if len(bound.shape) > len(site.input(1 - side).shape):
            return True
        source = site.producer(1 - side)
        if source and (source.name in CLAMPING or source.name.endswith("POOL_2D")):
            return site.name == "MAXIMUM" and bool(value.max() > 0)
    return False


def divides_one(site: Site) -> bool:
    return (values := site.constant(0)) is not None and bool((values == 1).all())
