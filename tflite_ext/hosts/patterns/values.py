"""What the nodes before a tensor prove about its values: to us, or to XNNPACK's optimiser."""

from __future__ import annotations

import math

import numpy as np

from tflite_ext.hosts.patterns.operands import enlarges, is_8_bit, is_per_axis, largest_value
from tflite_ext.hosts.site import Site

UNKNOWN, NOT_NEGATIVE, POSITIVE = range(3)
MAX_DEPTH = 8
"""How many nodes back a proof may reach. A normalisation needs about six."""

NEVER_NEGATIVE = {
    *("ABS", "SQUARE", "SQUARED_DIFFERENCE", "SQRT", "RSQRT", "EXP", "LOGISTIC", "SOFTMAX"),
    *("RELU", "RELU6", "RELU_0_TO_1", "L2_POOL_2D"),
}
KEEP_THE_SIGN = {
    *("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "BROADCAST_TO", "SLICE", "STRIDED_SLICE"),
    *("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "AVERAGE_POOL_2D", "MAX_POOL_2D"),
}
BOUNDS = {"SIN": 1, "COS": 1, "TANH": 1, "LOGISTIC": 1, "SOFTMAX": 1, "RELU6": 6, "ATAN2": 4}
MAX_ANGLE = 2**16
"""Up to here, XNNPACK takes off whole turns exactly on every processor."""
MIXING = {"", "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"}
ARITHMETIC = {"ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "PRELU"}


def may_read_zero(site: Site) -> bool:
    """It is false for the usual variance plus epsilon, so that normalisations lose nothing."""
    return site.x.type_name == "float32" and _sign(site, 0, MAX_DEPTH) != POSITIVE


def _sign(site: Site, position: int, depth: int) -> int:
    if (values := site.constant(position)) is not None:
        least = values.min(initial=1)
        return POSITIVE if least > 1e-30 else NOT_NEGATIVE if least >= 0 else UNKNOWN
    source = site.producer(position)
    if not source or not depth:
        return UNKNOWN
    if source.name in NEVER_NEGATIVE:
        return NOT_NEGATIVE
    if source.name in KEEP_THE_SIGN:
        return _sign(source, 0, depth - 1)
    if source.name == "SUB":
        return NOT_NEGATIVE if _is_a_variance(source, depth) else UNKNOWN
    if source.name == "POW":
        exponents = source.constant(1)
        return NOT_NEGATIVE if exponents is not None and not np.any(exponents % 2) else UNKNOWN
    if source.name == "MUL" and source.reads_one_tensor_twice:
        return NOT_NEGATIVE
    if source.name not in ("ADD", "MUL", "DIV", "MAXIMUM"):
        return UNKNOWN
    lower, higher = sorted(_sign(source, side, depth - 1) for side in (0, 1))
    if source.name == "MAXIMUM" or (source.name == "ADD" and lower):
        return higher
    return min(lower, NOT_NEGATIVE)  # a product can underflow


def _is_a_variance(difference: Site, depth: int) -> bool:
    """The mean of squares less the square of the mean, as Keras writes it."""
    first, second = difference.producer(0), difference.producer(1)
    if not (first and second and first.name == "MEAN" and _sign(first, 0, depth - 1)):
        return False
    is_square = second.name == "SQUARE" or (second.name == "MUL" and second.reads_one_tensor_twice)
    return is_square and bool((mean := second.producer(0)) and mean.name == "MEAN")


def may_read_a_huge_angle(site: Site) -> bool:
    return site.x.type_name == "float32" and not _largest(site, 0, MAX_DEPTH // 2) <= MAX_ANGLE


def _largest(site: Site, position: int, depth: int) -> float:
    """A bound on the size of this input's values."""
    if (values := site.constant(position)) is not None:
        return float(np.abs(values).max(initial=0))
    source = site.producer(position)
    if not source or not depth:
        return math.inf
    if source.name == "DEQUANTIZE" and is_8_bit(source.x):
        return largest_value(source.x) if not is_per_axis(source.x) else math.inf
    if source.name in KEEP_THE_SIGN and source.name != "SUM":
        return _largest(source, 0, depth - 1)
    if source.name not in ("ADD", "SUB", "MUL"):
        return BOUNDS.get(source.name, math.inf)
    if (first := _largest(source, 0, depth - 1)) == math.inf:
        return first
    second = _largest(source, 1, depth - 1)
    return first * second if source.name == "MUL" else first + second


def reads_a_folded_tensor(site: Site) -> bool:
    """XNNPACK then takes the node for a clamp of the other operand, and keeps that one's shape."""
    return any(_is_folded(site, side, MAX_DEPTH) for side in (0, 1))


def folded_tensor_enlarges(site: Site) -> bool:
    shapes = [site.input(side).shape for side in (0, 1)]
    return any(
        enlarges(shapes[side], shapes[1 - side]) and _is_folded(site, side, MAX_DEPTH)
        for side in (0, 1)
    )


def _is_folded(site: Site, position: int, depth: int) -> bool:
    """Whether XNNPACK may conclude that this input is all 0 or all 1."""
    if (values := site.constant(position)) is not None:
        return not values.any() or bool((np.abs(values - 1) < 1e-6).all())
    source = site.producer(position)
    if not source or not depth or source.name in MIXING:
        return False
    if source.name not in ARITHMETIC:
        return _is_folded(source, int(source.name == "SPLIT"), depth - 1)
    if source.name in ("SUB", "DIV") and source.reads_one_tensor_twice:
        return True
    folded = (_is_folded(source, side, depth - 1) for side in (0, 1))
    return any(folded) if source.name in ("MUL", "DIV", "PRELU") else all(folded)
