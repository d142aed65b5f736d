"""Where stock's pools and convolutions refuse, abort or are wrong."""

from __future__ import annotations

import operator

from tflite_ext.hosts.patterns.operands import (
    INT32_MAX,
    VALUE_RANGES,
    is_8_bit,
    is_quantized,
    scale,
    shape_of_rank,
)
from tflite_ext.hosts.site import Site

LARGEST_BOUNDS = {"RELU": 0, "RELU6": 6, "RELU_N1_TO_1": 1}
"""For each activation, the size of its largest finite bound."""


def pool_lacks_the_type(site: Site) -> bool:
    x = site.x
    if x.type_name == "float32":
        return False
    if x.type_name not in VALUE_RANGES or site.name == "L2_POOL_2D":
        return True
    return not is_quantized(x) and site.option("fused_activation_function") != "NONE"


def requantizes(site: Site) -> bool:
    return is_quantized(site.x) and site.x.quantization != site.y.quantization


def window_can_overflow(site: Site) -> bool:
    return _sum_overflows(site, site.option("filter_height") * site.option("filter_width"))


def window_overflows(site: Site) -> bool:
    _, height, width, _ = shape_of_rank(site.x, 4)
    rows, columns = site.option("filter_height"), site.option("filter_width")
    return _sum_overflows(site, min(rows, height) * min(columns, width))


def _sum_overflows(site: Site, cells: int) -> bool:
    type_name = site.x.type_name
    if type_name not in VALUE_RANGES:
        return False
    return bool(
        cells * (VALUE_RANGES[type_name] // 2 + 2) * (1 + (type_name == "uint8")) > INT32_MAX
    )


def activation_overflows(site: Site) -> bool:
    return is_quantized(site.y) and _activation_steps(site) > INT32_MAX / 2


def activation_is_a_tie(site: Site) -> bool:
    return is_8_bit(site.y) and abs(_activation_steps(site) % 1 - 0.5) < 1e-3


def _activation_steps(site: Site) -> float:
    return LARGEST_BOUNDS.get(site.option("fused_activation_function"), 0) / scale(site.y)


def has_more_groups_than_filters(site: Site) -> str | None:
    filters, _, _, depth = shape_of_rank(site.input(1), 4)
    channels = shape_of_rank(site.x, 4)[3]
    if depth and not channels % depth and channels // depth > filters > 0:
        return f"has {channels // depth} groups of channels, but {filters} filters"
    return None


def keeps_infinities(site: Site) -> bool:
    activation = site.option("fused_activation_function")
    return activation in ("NONE", "RELU") and site.x.type_name == "float32"


def can_skip_cells(site: Site) -> bool:
    """Whether SAME padding can come out negative. XNNPACK needs none for a 1x1 window."""
    if site.option("stride_h") == site.option("stride_w") == 1 or site.option("padding") != "SAME":
        return False
    spans = _spans(site)
    return spans != [1, 1] and any(map(operator.gt, _strides(site), spans))


def skips_last_cells(site: Site) -> bool:
    axes = zip(shape_of_rank(site.x, 4)[1:3], _spans(site), _strides(site), strict=True)
    return any(stride > 0 and (size - 1) % stride >= span for size, span, stride in axes)


def needs_room(site: Site) -> bool:
    has_window = shape_of_rank(site.input(1), 4)[1:3] != (1, 1)
    return has_window and site.option("padding") == "VALID" and max(_spans(site)) > 1


def lacks_room(site: Site) -> str | None:
    sizes = shape_of_rank(site.x, 4)[1:3]
    for side, size, span in zip(("height", "width"), sizes, _spans(site), strict=True):
        if size < span:
            return f"has a VALID window of {side} {span}, but its input's {side} is {size}"
    return None


def output_is_below_the_stride(site: Site) -> bool:
    """Of a TRANSPOSE_CONV, whose first input is its output's shape."""
    shape = site.constant(0)
    return shape is not None and any(map(operator.lt, shape.ravel()[1:3], _strides(site)))


def _strides(site: Site) -> list[int]:
    return [site.option("stride_h"), site.option("stride_w")]


def _spans(site: Site) -> list[int]:
    """The height and width that a convolution's window covers."""
    _, height, width, _ = shape_of_rank(site.input(1), 4)
    dilations = site.option("dilation_h_factor"), site.option("dilation_w_factor")
    return [(cells - 1) * step + 1 for cells, step in zip((height, width), dilations, strict=True)]
