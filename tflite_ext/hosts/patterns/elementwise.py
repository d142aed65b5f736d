"""Where stock's elementwise builtins refuse, abort or are wrong."""

from __future__ import annotations

import math
from collections.abc import Mapping

from tflite_ext.hosts.patterns.operands import (
    VALUE_RANGES,
    enlarges,
    is_8_bit,
    is_per_axis,
    is_quantized,
    largest_value,
    overflows,
    scale,
    size,
)
from tflite_ext.hosts.site import Site, Subgraph


def has_an_empty_input(site: Site) -> bool:
    return not all(size(site.input(position)) for position in range(len(site.node.inputs)))


def abs_lacks_the_type(site: Site) -> bool:
    x, y = site.x, site.y
    if not is_quantized(x):
        return x.type_name not in ("float32", "int16", "int32")
    zero_points = (any(t.quantization.zero_points) for t in (x, y) if is_quantized(t))
    return bool(x.type_name == "uint8" or (x.type_name == "int16" and any(zero_points)))


def neg_lacks_the_type(site: Site) -> bool:
    return site.x.type_name not in ("float16", "float32", "int8", "int16", "int32", "int64")


def is_narrow(site: Site) -> bool:
    return site.x.type_name in ("float16", "int8", "int16") and not is_quantized(site.x)


def rescaling_overflows(site: Site) -> bool:
    if not is_quantized(x := site.x):
        return False
    ratio, largest = scale(x) / scale(site.y), VALUE_RANGES[x.type_name]
    if site.name == "PRELU":
        slope = scale(alpha := site.input(1))
        if overflows(ratio * slope, largest * VALUE_RANGES[alpha.type_name]):
            return True
    return overflows(ratio, largest)


def prelu_lacks_the_type(site: Site) -> bool:
    return site.x.type_name != "float32" and not is_quantized(site.x)


def alpha_enlarges(site: Site) -> bool:
    return enlarges(site.input(1).shape, site.x.shape)


def broadcasts_above_rank(rank: int, site: Site) -> bool:
    return len(site.x.shape) > rank and tuple(site.x.shape) != tuple(site.input(1).shape)


def exceeds_its_rank(limits: Mapping[str, int], site: Site) -> bool:
    y = site.y
    return len(y.shape) > limits[site.name] and (y.type_name == "float32" or is_quantized(y))


def broadcasts(site: Site) -> bool:
    return tuple(site.x.shape) != tuple(site.input(1).shape)


def scalar_adds_axes(site: Site) -> bool:
    """XNNPACK makes one table of quantised nodes that have one varying input, in its shape."""
    first, second = len(site.x.shape), len(site.input(1).shape)
    side = int(second > first)
    if first == second or size(site.input(side)) != 1 or site.constant(side) is None:
        return False
    return is_quantized(site.y) or site.graph.remembered(_quantizes)


def _quantizes(graph: Subgraph) -> bool:
    return bool(graph.sites("QUANTIZE"))


def shares_alpha(site: Site) -> bool:
    return size(site.input(1)) == 1 and math.prod(site.x.shape[-1:]) > 1


def result_can_wrap(site: Site) -> bool:
    """The vector kernels narrow a result to 16 bits before they clamp it, and int8 MUL to 32."""
    if not is_8_bit(y := site.y):
        return False
    first, second = largest_value(site.x), largest_value(site.input(1))
    largest = first * second if site.name == "MUL" else first + second
    is_wide = site.name == "MUL" and y.type_name == "int8"
    return largest / scale(y) > (2**30 if is_wide else 2**15 - 256)


def squares_a_coarse_difference(site: Site) -> bool:
    """The kernel holds the difference in 64ths of the coarser input's step."""
    if site.y.type_name != "int8":
        return False
    finer, coarser = sorted(scale(site.input(side)) for side in (0, 1))
    return finer < coarser > 4 * math.sqrt(scale(site.y))


def exp_overflows(site: Site) -> bool:
    """Stock fills its table through an int32."""
    if site.x.type_name != "int8":
        return False
    highest = scale(site.x) * (127 - site.x.quantization.zero_point)
    return bool(highest > math.log(scale(site.y) * 2**30))


def exposes_a_constant(site: Site) -> bool:
    return any(y in site.graph.outputs for y in site.node.outputs) and site.x.is_constant


def has_unusable_scales(site: Site) -> str | None:
    """The scales are missing, negative or not finite on some of the three tensors."""
    if site.y.type_name not in VALUE_RANGES:
        return None
    scales = _scales(site)
    is_plain = not any(scales) and not any(map(is_per_axis, (site.x, site.input(1), site.y)))
    return None if is_plain or all(0 < s < math.inf for s in scales) else _cannot_combine(site)


def has_a_tiny_result_scale(site: Site) -> str | None:
    if site.y.type_name not in VALUE_RANGES:
        return None
    # The kernel shifts its inputs left, and insists on a last factor below 1.
    largest = 2 * max(scale(site.x), scale(site.input(1)))
    if site.name == "SQUARED_DIFFERENCE":
        is_tiny = site.y.type_name == "int8" and largest**2 >= 2**14 * scale(site.y)
    else:
        is_tiny = largest >= (2**15 if site.y.type_name == "int16" else 2**20) * scale(site.y)
    return _cannot_combine(site) if is_tiny else None


def _scales(site: Site) -> list[float]:
    stored = (tensor.quantization for tensor in (site.x, site.input(1), site.y))
    return [0.0 if each is None or each.is_per_axis else each.scale for each in stored]


def _cannot_combine(site: Site) -> str:
    return "cannot combine scales {:.3g} and {:.3g} into {:.3g}".format(*_scales(site))
