"""FusedBatchNormV3 and its gradient."""

from __future__ import annotations

import math
from typing import Literal, TypeAlias

import numpy as np

from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.base import require_shape
from tflite_ext.ops.tensorflow.base import tf_op
from tflite_ext.ops.tensorflow.checks import channel_axis, require_rank
from tflite_ext.ops.tensorflow.types import Float32, widened

Layout: TypeAlias = Literal["NHWC", "NCHW", "NDHWC", "NCDHW"]
TYPES = ("float16", "float32")
NOTHING = np.zeros(0, np.float32)


def _channels_last(x: Array, data_format: Layout) -> Array:
    return widened(np.moveaxis(x, channel_axis(x, data_format), -1))


def _sums(x: Array) -> Array:
    """For each channel. NumPy adds leading axes one by one, which float32 would not bear."""
    return np.asarray(x.sum(tuple(range(x.ndim - 1)), np.float64), np.float32)


def _count(x: Array) -> float:
    return float(math.prod(x.shape[:-1]))


def _per_channel(x: Tensor, data_format: Layout, **vectors: Tensor) -> Shape:
    """The shape of one value for each channel, which these vectors must have."""
    require_rank(x, "x", 4, 5)
    channels = x.shape[channel_axis(x, data_format)]
    for role, tensor in vectors.items():
        require_shape(tensor, role, channels)
    return (channels,)


def _shapes(
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    exponential_avg_factor: float,
    data_format: Layout,
    is_training: bool,
) -> tuple[Shape, ...]:
    is_read = not is_training or exponential_avg_factor != 1
    moving = {"mean": mean, "variance": variance} if is_read else {}
    vector = _per_channel(x, data_format, scale=scale, offset=offset, **moving)
    return x.shape, vector, vector, vector, vector, ()


@tf_op("FusedBatchNormV3", TYPES, _shapes, ignore=("U",))
def fused_batch_norm_v3(
    x: Array,
    scale: Float32,
    offset: Float32,
    mean: Float32,
    variance: Float32,
    *,
    epsilon: float = 1e-4,
    exponential_avg_factor: float = 1.0,
    data_format: Layout = "NHWC",
    is_training: bool = True,
) -> tuple[Array, Float32, Float32, Float32, Float32, Float32]:
    """Normalises each channel. Also gives the moving mean and variance, and those that it used."""
    x = _channels_last(x, data_format)
    used_mean, used_variance = mean, variance
    if is_training or not x.size:  # the statistics of nothing are NaN, in inference too
        count, factor = _count(x), np.float32(exponential_avg_factor)
        used_mean = _sums(x) / count
        used_variance = _sums(np.square(x - used_mean)) / count
        unbiased = used_variance * (count / max(count - 1, 1))
        mean, variance = (
            new if factor == 1 else np.float32(1 - factor) * old + factor * new
            for old, new in ((mean, used_mean), (variance, unbiased))
        )
    y = (x - used_mean) * (scale / np.sqrt(used_variance + np.float32(epsilon))) + offset
    y = np.moveaxis(y, -1, channel_axis(x, data_format))
    return y, mean, variance, used_mean, used_variance, np.zeros((), np.float32)


def _gradient_shapes(
    y_backprop: Tensor,
    x: Tensor,
    scale: Tensor,
    mean: Tensor,
    variance: Tensor,
    unused: Tensor,
    *,
    data_format: Layout,
) -> tuple[Shape, ...]:
    require_shape(y_backprop, "y_backprop", *x.shape)
    vector = _per_channel(
        x, data_format, scale=scale, reserve_space_1=mean, reserve_space_2=variance
    )
    return x.shape, vector, vector, (0,), (0,)


@tf_op("FusedBatchNormGradV3", TYPES, _gradient_shapes, ignore=("U",))
def fused_batch_norm_grad_v3(
    y_backprop: Array,
    x: Array,
    scale: Float32,
    reserve_space_1: Float32,
    reserve_space_2: Float32,
    reserve_space_3: Float32,
    *,
    epsilon: float = 1e-4,
    data_format: Layout = "NHWC",
    is_training: bool = True,
) -> tuple[Array, Float32, Float32, Float32, Float32]:
    """The gradients of FusedBatchNormV3 with respect to x, its scale and its offset."""
    dy = _channels_last(y_backprop, data_format)
    centred = _channels_last(x, data_format) - reserve_space_1
    precision = 1 / (reserve_space_2 + np.float32(epsilon))
    d_offset, correlation = _sums(dy), _sums(dy * centred)
    if is_training:  # the mean and the variance then depend on x too
        dy = dy - (d_offset + centred * (precision * correlation)) / _count(dy)
    dx = np.moveaxis(dy * (scale * np.sqrt(precision)), -1, channel_axis(x, data_format))
    return dx, correlation * np.sqrt(precision), d_offset, NOTHING, NOTHING
