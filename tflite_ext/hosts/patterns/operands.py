"""Questions about a tensor that many patterns ask."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tflite_ext.hosts.site import Operand, Unreadable

INT32_MAX = 2**31 - 1
VALUE_RANGES = {"int8": 255, "uint8": 255, "int16": 65_535}
"""For each type that can be quantised, the distance from its smallest to its largest value."""


def is_quantized(tensor: Operand) -> bool:
    """Converters leave scales on floats too."""
    return tensor.type_name in VALUE_RANGES and tensor.quantization is not None


def is_8_bit(tensor: Operand) -> bool:
    return tensor.type_name in ("int8", "uint8") and tensor.quantization is not None


def is_per_axis(tensor: Operand) -> bool:
    return is_quantized(tensor) and tensor.quantization.is_per_axis


def scale(tensor: Operand) -> float:
    stored = tensor.quantization if tensor.type_name in VALUE_RANGES else None
    if not stored or stored.is_per_axis or not 0 < stored.scale < math.inf:
        raise Unreadable
    return float(stored.scale)


def largest_value(tensor: Operand) -> float:
    """The size of the real value that lies farthest from zero, for an 8-bit tensor."""
    step, middle = scale(tensor), 127.5 if tensor.type_name == "uint8" else -0.5
    return step * (127.5 + abs(int(tensor.quantization.zero_point) - middle))


def size(tensor: Operand) -> int:
    return int(math.prod(tensor.shape))


def enlarges(shape: Sequence[int], other: Sequence[int]) -> bool:
    """Whether broadcasting against `shape` changes `other`."""
    sizes = zip(shape[::-1], other[::-1], strict=False)
    return len(shape) > len(other) or any(theirs == 1 != ours for ours, theirs in sizes)


def shape_of_rank(tensor: Operand, rank: int) -> tuple[int, ...]:
    if len(tensor.shape) != rank:
        raise Unreadable
    return tuple(tensor.shape)


def overflows(ratio: float, largest: int) -> bool:
    """Whether stock's rescaling by this ratio leaves int32, for values up to `largest`."""
    # Releases round the ratio differently, and add the zero point in int32 too, hence the margins.
    exponent = math.frexp(min(ratio * (1 + 1e-6), 2.0**31))[1]
    return largest << max(exponent, 0) > INT32_MAX - 2**16
