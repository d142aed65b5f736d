"""The gradients of activations, of biases and of broadcasting."""

from __future__ import annotations

import numpy as np

from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.tensorflow.base import from_result, tf_op
from tflite_ext.ops.tensorflow.checks import channel_axis, require, require_rank
from tflite_ext.ops.tensorflow.images.geometry import Layout
from tflite_ext.ops.tensorflow.types import FLOATS, INDICES, INEXACT, NUMBERS, REALS, widened


def _same_shape(first: Tensor, second: Tensor) -> Shape:
    require(
        first.shape == second.shape,
        f"its inputs have shapes {list(first.shape)} and {list(second.shape)}; they must agree",
    )
    return first.shape


@tf_op("ReluGrad", REALS, _same_shape)
def relu_grad(gradients: Array, features: Array) -> Array:
    """The gradients where the features are above 0."""
    return np.asarray(gradients * (features > 0))


@tf_op("Relu6Grad", REALS, _same_shape)
def relu6_grad(gradients: Array, features: Array) -> Array:
    """The gradients where the features lie between 0 and 6."""
    return np.asarray(gradients * ((features > 0) & (features < 6)))


@tf_op("SigmoidGrad", INEXACT, _same_shape)
def sigmoid_grad(y: Array, dy: Array) -> Array:
    """The gradient of a sigmoid whose output was y."""
    return np.asarray(dy * y * (np.ones_like(y) - y))


@tf_op("TanhGrad", INEXACT, _same_shape)
def tanh_grad(y: Array, dy: Array) -> Array:
    """The gradient of a tanh whose output was y."""
    return np.asarray(dy * (np.ones_like(y) - y * y))


@tf_op("LeakyReluGrad", FLOATS, _same_shape)
def leaky_relu_grad(gradients: Array, features: Array, *, alpha: float = 0.2) -> Array:
    """The gradients, times alpha where the features are not above 0."""
    return np.where(features > 0, gradients, gradients * features.dtype.type(np.float32(alpha)))


@tf_op("EluGrad", FLOATS, _same_shape)
def elu_grad(gradients: Array, outputs: Array) -> Array:
    """The gradient of an ELU that gave these outputs."""
    return np.where(outputs < 0, (widened(outputs) + 1) * gradients, gradients)


@tf_op("SoftplusGrad", FLOATS, _same_shape)
def softplus_grad(gradients: Array, features: Array) -> Array:
    """The gradients, times the sigmoid of the features."""
    return np.asarray(gradients / (np.exp(-widened(features)) + 1))


@tf_op("SqrtGrad", FLOATS, _same_shape)
def sqrt_grad(y: Array, dy: Array) -> Array:
    """The gradient of a square root whose output was y."""
    return np.asarray(widened(dy) / y / 2)


@tf_op("RsqrtGrad", FLOATS, _same_shape)
def rsqrt_grad(y: Array, dy: Array) -> Array:
    """The gradient of a reciprocal square root whose output was y."""
    return np.asarray(widened(dy) * y * y * y / -2)


def _bias_shape(out_backprop: Tensor, *, data_format: Layout) -> Shape:
    require_rank(out_backprop, "out_backprop", 2)
    return (out_backprop.shape[channel_axis(out_backprop, data_format)],)


@tf_op("BiasAddGrad", NUMBERS, _bias_shape)
def bias_add_grad(out_backprop: Array, *, data_format: Layout = "NHWC") -> Array:
    """Each channel's sum."""
    others = set(range(out_backprop.ndim)) - {channel_axis(out_backprop, data_format)}
    return np.asarray(widened(out_backprop).sum(tuple(others)))


@tf_op("BroadcastGradientArgs", INDICES, from_result)
def broadcast_gradient_args(s0: Array, s1: Array) -> tuple[Array, Array]:
    """For each of two shapes that were broadcast, the axes over which its gradient is summed."""
    require_rank(s0, "s0", 1, 1)
    require_rank(s1, "s1", 1, 1)
    if np.array_equal(s0, s1):
        return s0[:0], s1[:0]
    rank = max(len(s0), len(s1))
    first, second = (np.append(np.ones(rank - len(s), s.dtype), s) for s in (s0, s1))
    require(
        ((first == second) | (first == 1) | (second == 1)).all(),
        f"shapes {s0.tolist()} and {s1.tolist()} do not broadcast",
    )
    return np.flatnonzero(first == 1), np.flatnonzero(second == 1)
