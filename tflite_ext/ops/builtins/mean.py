"""Quantised MEAN."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, DType, Quantization, Tensor, saturate
from tflite_ext.ops.base import QUANTIZABLE, quantization_of
from tflite_ext.ops.builtins.base import (
    REMAINDER,
    WHOLE_VECTORS,
    BuiltinOp,
    Sample,
    constant,
    constant_integers,
    holding,
    scattered,
    threads_of,
)
from tflite_ext.ops.fixed_point import KEPT, MAX_EXPONENT, Multiplier


@dataclass(frozen=True)
class MeanPlan:
    """The mean of [outer, reduced, inner] along its middle axis."""

    kernels: ClassVar = {"cpu": "mean.mean_recipe"}

    dtype: DType
    shape: tuple[int, int, int]
    sum_zero_point: int
    multiplier: Multiplier
    bias: int

    def apply(self, x: Array, axes: Array) -> Array:
        sums = x.reshape(self.shape).sum(1, np.int64) - self.sum_zero_point
        # Converters give a mean that is always 0 a tiny scale, at which stock's int32 can wrap.
        mantissa, exponent = self.multiplier.mantissa, self.multiplier.exponent
        shifted = (sums << np.maximum(exponent, 0)).astype(np.int32).astype(np.int64)
        steps = Multiplier(mantissa, np.minimum(exponent, 0)).apply(shifted) + self.bias
        return saturate(steps.astype(np.int32), self.dtype)


class Mean(BuiltinOp):
    """The mean over constant axes that are neighbours, if those of size 1 are left out."""

    name = "MEAN"
    quantized_types = QUANTIZABLE
    plan_type = MeanPlan
    computes_in_integers = True

    def create(self, node: Node) -> None:
        x, axes, y = self.operands(node, inputs=2)
        source, target = quantization_of(x, "input"), quantization_of(y, "output")
        if x.dtype == np.int16 and (source.zero_point or target.zero_point):
            raise OpError("int16 zero points must be 0")
        self.axes = constant_integers(axes, "the axes").ravel().tolist()
        if len(self.axes) > 4:
            raise OpError("stock's kernel can crash on more than four axes, so it cannot be asked")

    def reshape(self, node: Node) -> MeanPlan:
        x, given, keeps = node.inputs[0], self.axes, node.options["keep_dims"]
        source, target = x.quantization, quantization_of(node.outputs[0], "output")
        axes = sorted({axis + x.ndim * (axis < 0) for axis in given})
        if not axes or axes[0] < 0 or axes[-1] >= x.ndim:
            raise OpError(f"the axes are {given}; they must be some of {list(x.shape)}")
        long = [axis for axis in axes if x.shape[axis] != 1] or axes[:1]
        before, after = x.shape[: long[0]], x.shape[long[-1] + 1 :]
        count = math.prod(x.shape[long[0] : long[-1] + 1])
        if count != math.prod(x.shape[axis] for axis in axes):
            raise OpError(f"the axes are {given}; they must be neighbours in {list(x.shape)}")
        if not count:
            raise OpError(f"the input {list(x.shape)} has no values along axes {axes}")
        node.outputs[0].resize(
            1 if axis in axes else size
            for axis, size in enumerate(x.shape)
            if keeps or axis not in axes
        )

        is_spatial = keeps and x.ndim == 4 and x.dtype.itemsize == 1 and axes == [1, 2]
        if is_spatial and sorted(given) != axes:
            raise OpError("releases differ on height and width that are given in another way")
        if source.scale / target.scale >= 2 ** (MAX_EXPONENT - 1):
            raise OpError("the output's scale is too far below the input's")
        samples = functools.partial(_samples, x, given, threads_of(node))
        self.confirm(
            node, samples, x.ndim, *given, own=lambda: [_pairs(x, given, WHOLE_VECTORS), None]
        )
        rescaling = _spatial_rescaling if is_spatial else _rescaling
        sum_zero_point, multiplier, bias = rescaling(source, target, count)
        largest = count << (15 if x.dtype == np.int16 else 8)
        if max(largest, abs(bias)) >= 2**30:
            raise OpError("the sum can overflow 32 bits")
        shape = math.prod(before), count, math.prod(after)
        return MeanPlan(x.dtype, shape, sum_zero_point, multiplier, bias)


@functools.lru_cache(KEPT)
def _rescaling(
    source: Quantization, target: Quantization, count: int
) -> tuple[int, Multiplier, int]:
    """Stock divides the multiplier by the count, in integers."""
    whole = Multiplier.from_ratio(source.scale / target.scale)
    mantissa, exponent = whole.mantissa.item(), whole.exponent.item()
    shift = min(count.bit_length() - 1, 32, 31 + exponent)
    divided = Multiplier(np.array((mantissa << shift) // count), np.array(exponent - shift))
    return source.zero_point * count, divided, target.zero_point


@functools.lru_cache(KEPT)
def _spatial_rescaling(
    source: Quantization, target: Quantization, count: int
) -> tuple[int, Multiplier, int]:
    """Over height and width, stock works in float32 and rounds the zero point by itself."""
    zero, scale, output_scale, cells, half = np.array(
        [source.zero_point, source.scale, target.scale, count, 0.5], np.float32
    )
    with np.errstate(all="ignore"):
        offset, ratio = zero * scale / output_scale, scale / (cells * output_scale)
    rounded = int(offset + half if offset > 0 else offset - half)
    return 0, Multiplier.from_ratio(float(ratio)), target.zero_point - rounded


def _pairs(x: Tensor, axes: list[int], width: int, rows: int = 1) -> Array:
    """Two values for each mean. The last axis that is kept has `width`, and the first `rows`."""
    reduced = sorted({axis % x.ndim for axis in axes})
    kept = [axis for axis in range(x.ndim) if axis not in reduced]
    longest = max(reduced, key=x.shape.__getitem__)
    sizes = {longest: 2} | ({kept[0]: rows, kept[-1]: width} if kept else {})
    return scattered(tuple(sizes.get(axis, 1) for axis in range(x.ndim)), x.type_name)


def _samples(x: Tensor, axes: list[int], threads: int) -> Iterator[Sample]:
    """Stock splits the channels among its threads, and each has its own vectors and remainder."""
    zero = 0 if x.dtype == np.int16 else 3
    for values in (_pairs(x, axes, threads * WHOLE_VECTORS), _pairs(x, axes, REMAINDER, 9)):
        for scale, output_scale in ((1.0, 2.0), (0.11, 0.3)):
            inputs = holding(values, Quantization(scale, zero)), constant(np.array(axes, np.int32))
            yield inputs, Quantization(output_scale, zero)
