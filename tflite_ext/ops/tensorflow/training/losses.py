"""Softmax cross-entropy, which gives the loss and its gradient at once."""

from __future__ import annotations

import numpy as np

from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.base import require_shape
from tflite_ext.ops.tensorflow.base import tf_op
from tflite_ext.ops.tensorflow.checks import broadcast_shape, require, require_indices
from tflite_ext.ops.tensorflow.maths.reductions import below_largest
from tflite_ext.ops.tensorflow.types import FLOATS, Index


def _softmax(logits: Array) -> tuple[Array, Array]:
    """Each row's probabilities, and their negated logarithms."""
    shifted = below_largest(logits)
    powers = np.exp(shifted)
    totals = powers.sum(axis=1, keepdims=True)
    return powers / totals, np.log(totals) - shifted


def _dense_shapes(features: Tensor, labels: Tensor) -> tuple[Shape, Shape]:
    shape = broadcast_shape(features.shape, labels.shape)
    require(len(shape) == 2, f"features and labels broadcast to {list(shape)}; it must be [N, C]")
    return shape[:1], shape


@tf_op("SoftmaxCrossEntropyWithLogits", FLOATS, _dense_shapes)
def softmax_cross_entropy_with_logits(features: Array, labels: Array) -> tuple[Array, Array]:
    """Each row's loss against a distribution of labels, and the gradient of the logits."""
    features, labels = np.broadcast_arrays(features, labels)
    probabilities, surprises = _softmax(features)
    return (labels * surprises).sum(axis=1), probabilities - labels


def _sparse_shapes(features: Tensor, labels: Tensor) -> tuple[Shape, Shape]:
    require_shape(features, "features", "N", "C")
    require_shape(labels, "labels", features.shape[0])
    require(features.shape[1], f"features has shape {list(features.shape)}; it needs a class")
    return labels.shape, features.shape


@tf_op("SparseSoftmaxCrossEntropyWithLogits", FLOATS, _sparse_shapes)
def sparse_softmax_cross_entropy_with_logits(features: Array, labels: Index) -> tuple[Array, Array]:
    """Each row's loss against one class, and the gradient of the logits."""
    require_indices(labels, features.shape[1], "labels")
    probabilities, surprises = _softmax(features)
    right = np.arange(len(labels)), labels
    probabilities[right] -= 1
    return surprises[right], probabilities
