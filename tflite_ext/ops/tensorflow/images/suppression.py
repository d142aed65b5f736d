"""CombinedNonMaxSuppression: a detector's best boxes, without those that repeat a better one."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops.base import require_shape
from tflite_ext.ops.tensorflow.base import tf_op
from tflite_ext.ops.tensorflow.checks import require, require_rank, scalar
from tflite_ext.ops.tensorflow.types import Int32


def _shapes(
    boxes: Tensor,
    scores: Tensor,
    max_output_size_per_class: Tensor,
    max_total_size: Tensor,
    iou_threshold: Tensor,
    score_threshold: Tensor,
    *,
    pad_per_class: bool,
) -> tuple[Shape, ...]:
    require_shape(scores, "scores", "N", "boxes", "classes")
    batches, count, classes = scores.shape
    is_shared = boxes.shape[2:3] == (1,)
    require_shape(boxes, "boxes", batches, count, 1 if is_shared else classes, 4)
    require_rank(iou_threshold, "iou_threshold", 0, 0)
    require_rank(score_threshold, "score_threshold", 0, 0)
    per_class = scalar(max_output_size_per_class, "max_output_size_per_class")
    total = scalar(max_total_size, "max_total_size")
    require(per_class > 0, f"max_output_size_per_class is {per_class}; it must be at least 1")
    require(total > 0, f"max_total_size is {total}; it must be at least 1")
    kept = min(total, classes * per_class) if pad_per_class else total
    return (batches, kept, 4), (batches, kept), (batches, kept), (batches,)


@tf_op("CombinedNonMaxSuppression", ("float32",), _shapes)
def combined_non_max_suppression(
    boxes: Array,
    scores: Array,
    max_output_size_per_class: Int32,
    max_total_size: Int32,
    iou_threshold: Array,
    score_threshold: Array,
    *,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
    node: Node,
) -> tuple[Array, Array, Array, Int32]:
    """The best boxes of all classes, with their scores, classes and number. The rest is zero."""
    require(0 <= iou_threshold <= 1, f"iou_threshold is {iou_threshold}; it must be from 0 to 1")
    batches, kept, _ = node.outputs[0].shape
    per_class = max_output_size_per_class.item()
    best_boxes = np.zeros((batches, kept, 4), np.float32)
    best_scores, best_classes = np.zeros((2, batches, kept), np.float32)
    counts = np.zeros(batches, np.int32)
    boxes = np.broadcast_to(boxes, (*scores.shape, 4))
    for batch in range(batches if scores.size else 0):
        candidates = np.where(scores[batch] > score_threshold, scores[batch], -np.inf)
        chosen = _survivors(boxes[batch], candidates.T.copy(), per_class, iou_threshold)
        box, label = np.array(list(islice(chosen, kept)), np.intp).reshape(-1, 2).T
        counts[batch] = len(box)
        best_boxes[batch, : len(box)] = boxes[batch, box, label]
        best_scores[batch, : len(box)] = scores[batch, box, label]
        best_classes[batch, : len(box)] = label
    return best_boxes.clip(0, 1) if clip_boxes else best_boxes, best_scores, best_classes, counts


def _survivors(
    boxes: Array, scores: Array, per_class: int, iou_threshold: Array
) -> Iterator[tuple[int, int]]:
    """Each surviving box and its class, best first. It uses up `scores`, [classes, boxes].

    All classes advance together, so the work is one step for each box that is kept.
    """
    leaders = scores.max(axis=1)
    taken = np.zeros(len(scores), np.int64)
    while leaders[label := int(leaders.argmax())] > -np.inf:
        rivals = scores[label]
        box = int(rivals.argmax())
        yield box, label
        taken[label] += 1
        rivals[box] = -np.inf
        (alive,) = np.nonzero(rivals > -np.inf)
        rivals[alive[_overlaps(boxes[alive, label], boxes[box, label]) > iou_threshold]] = -np.inf
        leaders[label] = rivals.max() if taken[label] < per_class else -np.inf


def _overlaps(boxes: Array, box: Array) -> Array:
    """Intersection over union. Either pair of opposite corners may describe a box."""
    lows, highs = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    low, high = np.minimum(box[:2], box[2:]), np.maximum(box[:2], box[2:])
    shared = _areas(np.maximum(np.minimum(highs, high) - np.maximum(lows, low), 0))
    return np.where(shared > 0, shared / (_areas(highs - lows) + _areas(high - low) - shared), 0)


def _areas(sides: Array) -> Array:
    return np.asarray(sides[..., 0] * sides[..., 1])
