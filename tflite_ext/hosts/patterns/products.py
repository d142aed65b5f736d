"""Where stock's matrix products, and its kernels for int8 weights, are wrong."""

from __future__ import annotations

import math

import numpy as np
import numpy.typing as npt

from tflite_ext.hosts.patterns.operands import (
    is_8_bit,
    is_per_axis,
    is_quantized,
    scale,
    shape_of_rank,
)
from tflite_ext.hosts.site import Site

SAFE_DEPTH = 2048
"""Eight sums of 16 bits hold this many weights, whatever their values."""


def is_dynamic_range(site: Site) -> bool:
    """A float input, and int8 weights."""
    weights = site.input(1)
    return weights.type_name == "int8" and site.x.type_name == "float32" and is_quantized(weights)


def has_a_scale_for_each_unit(site: Site) -> bool:
    return is_dynamic_range(site) and is_per_axis(site.input(1))


def has_one_scale(site: Site) -> bool:
    return is_dynamic_range(site) and not is_per_axis(site.input(1))


def has_equal_scales(site: Site) -> bool:
    """The kernel then reads the one scale of the weights, which is 0 where there are many."""
    return has_a_scale_for_each_unit(site) and len(set(site.input(1).quantization.scales)) == 1


def has_groups_of_one_scale(site: Site) -> bool:
    """Eval takes the path for many scales in any grouped node, and Prepare does not expect it."""
    if not is_dynamic_range(site) or site.x.shape[-1:] == site.input(1).shape[-1:]:
        return False
    return len(set(site.input(1).quantization.scales)) == 1


def rescales_by_256(site: Site) -> bool:
    x = site.input(2 if site.name == "TRANSPOSE_CONV" else 0)
    # The weights' many scales are slow to read, and none is as large as 64.
    if not is_8_bit(x) or (ratio := scale(x) / scale(site.y)) < 4:
        return False
    return is_quantized(weights := site.input(1)) and ratio * max(weights.quantization.scales) > 255


def shares_the_second_matrix(site: Site) -> bool:
    """The kernel then joins the first input's matrices into one, although they are transposed."""
    first, second = site.x.shape, site.input(1).shape
    return min(len(first), len(second)) > 2 and second[-3] == 1 != first[-3]


def has_nested_batches(site: Site) -> bool:
    """The kernel steps through the scales of the rows as if there were only one batch axis."""
    return any(sum(size > 1 for size in site.input(side).shape[:-2]) > 1 for side in (0, 1))


def squares_a_transpose(site: Site) -> bool:
    """XNNPACK changes the TRANSPOSE to suit the second operand, and forgets the first."""
    source = site.producer(1) if site.reads_one_tensor_twice else None
    return bool(source and source.name == "TRANSPOSE")


def has_int4_weights(site: Site) -> bool:
    """With a float input."""
    return bool(site.input(1).type_name == "int4" and site.x.type_name == "float32")


def has_int4_scales(site: Site) -> bool:
    stored = has_int4_weights(site) and site.input(1).quantization
    return bool(stored and stored.is_per_axis)


def misses_the_int4_kernel(site: Site) -> bool:
    """Only the kernel for large constant weights knows of a scale for each unit."""
    if not has_int4_scales(site):
        return False
    units, depth = shape_of_rank(site.input(1), 2)
    return units < 4 or depth < 32 or depth % 2 == 1 or not site.input(1).is_constant


def keeps_axes_with_many_scales(site: Site) -> bool:
    return is_quantized(site.x) and is_per_axis(site.input(1)) and site.option("keep_num_dims")


def overflows_a_sum_of_weights(site: Site) -> bool:
    """An input with a zero point needs each unit's sum. On x86 it is made in eight 16-bit lanes."""
    weights, is_convolution = site.input(1), site.name == "CONV_2D"
    if math.prod(weights.shape) <= SAFE_DEPTH or not is_dynamic_range(site):
        return False
    if not (is_per_axis(weights) if is_convolution else site.option("asymmetric_quantize_inputs")):
        return False
    is_by_column = site.name == "BATCH_MATMUL" and not site.option("adj_y")
    depth = math.prod(weights.shape[1:]) if is_convolution else weights.shape[-1 - is_by_column]
    if depth <= SAFE_DEPTH or not weights.is_constant:
        return bool(depth > SAFE_DEPTH)
    rows = weights.data.swapaxes(-1, -2) if is_by_column else weights.data
    return _overflows_a_lane(rows.reshape(-1, depth))


def overflows_in_a_recurrence(site: Site) -> bool:
    """The same in any matrix of a recurrent layer. SVDF has one such matrix."""
    if site.x.type_name != "float32" or not site.option("asymmetric_quantize_inputs"):
        return False
    places = range(1, 2 if site.name == "SVDF" else len(site.node.inputs))
    matrices = (x for x in map(site.input, filter(site.has_input, places)) if len(x.shape) == 2)
    deep = (x for x in matrices if x.shape[1] > SAFE_DEPTH and x.type_name in ("int8", "uint8"))
    return any(x.is_constant and _overflows_a_lane(x.data.view(np.int8)) for x in deep)


def _overflows_a_lane(rows: npt.NDArray[np.int8]) -> bool:
    units, depth = rows.shape
    vectors = rows[:, : depth & -16].reshape(units, depth // 16, 16)
    sums = np.einsum("uvb->ub", vectors, dtype=np.int32)
    return bool(np.abs(sums[:, ::2] + sums[:, 1::2]).max(initial=0) >= 2**15)
