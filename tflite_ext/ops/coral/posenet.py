"""PosenetDecoderOp: people's poses from PersonLab's heat maps and offsets, and BodyPix's masks.

Points are (y, x) in cells of the heat maps, until the outputs give them in pixels.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.ops.base import (
    ShippedOp,
    checked_inputs,
    integer_option,
    is_quantized,
    quantization_of,
    require_dtype,
    require_shape,
)

KEYPOINTS = 17
# The skeleton, as a tree from the nose. Odd keypoints are on the left, and even ones on the right.
BONES = (
    *((0, 1), (1, 3), (0, 2), (2, 4)),
    *((0, 5), (5, 7), (7, 9), (5, 11), (11, 13), (13, 15)),
    *((0, 6), (6, 8), (8, 10), (6, 12), (12, 14), (14, 16)),
)
# Each step from one keypoint to another, with the channel of the mid offsets that has its y.
STEPS = [(a, b, n) for n, (a, b) in enumerate(BONES)]
STEPS += [(b, a, 2 * len(BONES) + n) for n, (a, b) in enumerate(BONES)]
INPUTS = {"heatmaps": 17, "short_offsets": 34, "mid_offsets": 64, "long_offsets": 34}
KEYPOINT_REFINEMENTS, MASK_REFINEMENTS = 5, 2


class Pose(NamedTuple):
    points: Array
    scores: Array


class PosenetDecoder(ShippedOp):
    """The keypoints, their scores, the poses' scores and their count; with long offsets, masks."""

    name = "PosenetDecoderOp"
    types = ("float32",)
    quantized_types = ("uint8", "int8")
    option_help: ClassVar = {
        "max_detections": "the most poses to give",
        "score_threshold": "the least score of a pose, from 0 to 1",
        "stride": "the pixels in a cell of the heat maps",
        "nms_radius": "the distance in pixels within which two keypoints count as one",
    }

    def create(self, node: Node) -> None:
        has_masks = len(node.inputs) == len(INPUTS)
        for role, x in zip(
            INPUTS, checked_inputs(node, 3 + has_masks, 4 + has_masks), strict=False
        ):
            if is_quantized(x):
                quantization_of(x, role)
            else:
                require_dtype(x, role, "float32")
        for number, y in enumerate(node.outputs):
            require_dtype(y, f"output {number}", "float32")
        options = node.options
        self.most = integer_option("max_detections", options.get("max_detections"), 1)
        self.stride = integer_option("stride", options.get("stride"), 1)
        self.threshold = _number("score_threshold", options.get("score_threshold"), 1)
        self.radius = _number("nms_radius", options.get("nms_radius"), 2**31) / self.stride

    def reshape(self, node: Node) -> None:
        require_shape(node.inputs[0], "heatmaps", 1, "height", "width", KEYPOINTS)
        grid = node.inputs[0].shape[1:3]
        for (role, channels), x in zip(INPUTS.items(), node.inputs, strict=False):
            require_shape(x, role, 1, *grid, channels)
        shapes = (self.most, KEYPOINTS, 2), (self.most, KEYPOINTS), (self.most,), ()
        for y, shape in zip(node.outputs, (*shapes, (self.most, *grid)), strict=False):
            y.resize((1, *shape))

    def eval(self, node: Node) -> None:
        logits, *offsets = map(_real, node.inputs)
        short, mid, *long = (each / np.float32(self.stride) for each in offsets)
        found = self._rescored(self._poses(logits, short, mid)) if logits.size else []
        for y in node.outputs:
            y.data.fill(0)
        points, point_scores, scores, count, *masks = (y.data for y in node.outputs)
        count[0] = len(found)
        for number, (score, pose) in enumerate(found):
            points[0, number], point_scores[0, number] = pose.points * self.stride, pose.scores
            scores[0, number] = score
        if masks and found:
            owners = _owners(long[0], [pose for _, pose in found])
            masks[0][0, : len(found)] = owners == np.arange(len(found))[:, None, None]

    def _poses(self, logits: Array, short: Array, mid: Array) -> list[Pose]:
        """Grow a pose from each strong keypoint that no earlier pose has."""
        poses: list[Pose] = []
        for keypoint, point in _peaks(logits, short, self.threshold):
            if not any(self._overlap(pose.points[keypoint], point) for pose in poses):
                pose = _grown(keypoint, point, logits, short, mid)
                poses += [pose] * bool(pose.scores.mean() >= self.threshold)
                if len(poses) == self.most:
                    break
        return poses

    def _rescored(self, poses: list[Pose]) -> list[tuple[float, Pose]]:
        """The good ones, best first. A keypoint that a better pose has too counts for nothing."""
        poses = sorted(poses, key=lambda pose: -pose.scores.mean())
        rescored = []
        for number, pose in enumerate(poses):
            is_taken = np.any([self._overlap(p.points, pose.points) for p in poses[:number]], 0)
            rescored.append((float(np.where(is_taken, 0, pose.scores).mean()), pose))
        return sorted((each for each in rescored if each[0] >= self.threshold), key=lambda e: -e[0])

    def _overlap(self, a: Array, b: Array) -> Array:
        return np.asarray(np.square(a - b).sum(axis=-1) <= self.radius**2)


def _number(key: str, value: object, most: float) -> float:
    if not isinstance(value, int | float) or not 0 <= value <= most:
        raise OpError(f"{key} is {value!r}; it must be a number from 0 to {most}")
    return value


def _real(x: Tensor) -> Array:
    values = x.quantization.dequantize(x.data) if x.quantization and is_quantized(x) else x.data
    if not np.isfinite(values).all():
        raise OpError("an input holds NaN or infinity")
    return np.asarray(values[0])


def _peaks(logits: Array, short: Array, threshold: float) -> Iterator[tuple[int, Array]]:
    """Each keypoint that no neighbour outscores, best first, and where it lies."""
    padded = np.pad(logits, ((1, 1), (1, 1), (0, 0)), "edge")
    highest = sliding_window_view(padded, (3, 3), axis=(0, 1)).max(axis=(-2, -1))
    odds = 1 / (threshold + 1e-6) - 1
    is_peak = (logits == highest) & (logits >= (-math.log(odds) if odds > 0 else math.inf))
    for y, x, keypoint in np.argwhere(is_peak)[np.argsort(-logits[is_peak], kind="stable")]:
        yield keypoint, _moved(np.array([y, x], np.float32), short, keypoint, KEYPOINTS)


def _grown(root: int, start: Array, logits: Array, short: Array, mid: Array) -> Pose:
    """Follow the bones from one keypoint, always from the most certain one that is reached."""
    points, found = np.empty((KEYPOINTS, 2), np.float32), {}
    queue = [(-float(_sampled(logits, start, [root])[0]), root, start)]
    while queue:
        negated, keypoint, points[keypoint] = heapq.heappop(queue)
        found[keypoint] = -negated
        for source, target, channel in STEPS:
            if source == keypoint and target not in found:
                point = _moved(points[source], mid, channel, len(BONES))
                for _ in range(KEYPOINT_REFINEMENTS):
                    point = _moved(point, short, target, KEYPOINTS)
                score = float(_sampled(logits, point, [target])[0])
                heapq.heappush(queue, (-score, target, point))
    return Pose(points, np.exp(-np.logaddexp(0, [-found[n] for n in range(KEYPOINTS)])))


def _owners(long: Array, poses: list[Pose]) -> Array:
    """For each cell, the pose whose keypoints are nearest to where the cell's offsets lead."""
    cells = np.moveaxis(np.indices(long.shape[:2], np.float32), 0, -1)
    distances = np.zeros((len(poses), *long.shape[:2]), np.float32)
    for keypoint in range(KEYPOINTS):
        points = cells
        for _ in range(1 + MASK_REFINEMENTS):
            points = _moved(points, long, keypoint, KEYPOINTS)
        distances += [np.square(points - pose.points[keypoint]).sum(axis=-1) for pose in poses]
    return np.asarray(distances.argmin(axis=0))


def _moved(points: Array, offsets: Array, y_channel: int, to_x_channel: int) -> Array:
    moved = points + _sampled(offsets, points, [y_channel, y_channel + to_x_channel])
    return np.asarray(np.minimum(np.maximum(moved, 0), np.array(offsets.shape[:2], "f4") - 1))


def _sampled(field: Array, points: Array, channels: list[int]) -> Array:
    """Some channels of a field, interpolated at points that lie inside it."""
    low = np.floor(points)
    (top, left), (bottom, right), (down, across) = (
        (part[..., :1], part[..., 1:])
        for part in (low.astype(np.intp), np.ceil(points).astype(np.intp), points - low)
    )
    upper, lower = (
        (1 - across) * field[row, left, channels] + across * field[row, right, channels]
        for row in (top, bottom)
    )
    return np.asarray((1 - down) * upper + down * lower)
