"""Reading labels from the output of a network that was trained with CTC."""

from __future__ import annotations

import numpy as np

from tflite_ext.core.tensor import Array
from tflite_ext.ops.tensorflow.base import from_result, tf_op
from tflite_ext.ops.tensorflow.checks import require, require_rank, require_room
from tflite_ext.ops.tensorflow.types import Int32, Int64


@tf_op("CTCGreedyDecoder", ("float32", "float64"), from_result)
def ctc_greedy_decoder(
    inputs: Array, sequence_length: Int32, *, merge_repeated: bool = False, blank_index: int = -1
) -> tuple[Int64, Int64, Int64, Array]:
    """Each step's best class, without blanks, as a sparse tensor; and each path's cost."""
    require_rank(inputs, "inputs", 3, 3)
    steps, batch, classes = inputs.shape
    require(inputs.size, f"inputs has shape {list(inputs.shape)}; it must not be empty")
    require(sequence_length.shape == (batch,), f"sequence_length must have shape [{batch}]")
    require(sequence_length.max() <= steps, f"a sequence_length is beyond the {steps} steps")
    require(-classes <= blank_index < classes, f"blank_index {blank_index} is none of the classes")
    best = inputs.argmax(-1).T
    is_read = np.arange(steps) < sequence_length[:, None]
    is_label = is_read & (best != blank_index % classes)
    if merge_repeated:
        is_label[:, 1:] &= best[:, 1:] != best[:, :-1]
    require_room((np.count_nonzero(is_label), 2), 8, "decoded_indices")
    places = np.cumsum(is_label, 1) - 1
    indices = np.stack([np.nonzero(is_label)[0], places[is_label]], -1)
    cost = np.where(is_read, -inputs.max(-1).T, 0).sum(1, keepdims=True)
    return indices, best[is_label], np.array([batch, places.max() + 1]), cost
