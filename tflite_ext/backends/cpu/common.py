"""The structs of common.h, which many kernels' parameters hold."""

from __future__ import annotations

import functools

from tflite_ext.backends.cpu.params import Params, table
from tflite_ext.core.tensor import Array
from tflite_ext.ops import window
from tflite_ext.ops.fixed_point import Multiplier


class Axis(Params):
    """Where the windows of a pool lie along one axis."""

    size: int
    filter: int
    stride: int
    dilation: int
    before: int
    output: int
    whole_begin: int
    whole_end: int
    first: Array
    count: Array

    @classmethod
    @functools.lru_cache(window.AXES_KEPT)
    def of(cls, axis: window.Axis) -> Axis:
        (whole,) = (axis.count == axis.filter).nonzero()
        return cls(
            size=axis.size,
            filter=axis.filter,
            stride=axis.stride,
            dilation=axis.dilation,
            before=axis.before,
            output=axis.output,
            whole_begin=int(whole[0]) if whole.size else 0,
            whole_end=int(whole[-1]) + 1 if whole.size else 0,
            first=table(axis.first),
            count=table(axis.count),
        )


class Rescale(Params):
    """The step from one quantisation to another."""

    input_zero_point: int
    output_zero_point: int
    mantissa: int
    exponent: int

    @classmethod
    def of(cls, input_zero: int, by: Multiplier | None, output_zero: int = 0) -> Rescale:
        """With no multiplier, for a kernel that reads only the zero point."""
        return cls(
            input_zero_point=input_zero,
            output_zero_point=output_zero,
            mantissa=by.mantissa.item() if by else 0,
            exponent=by.exponent.item() if by else 0,
        )
