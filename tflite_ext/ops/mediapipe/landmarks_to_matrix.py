"""MediaPipe's op that finds the crop around some landmarks."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array
from tflite_ext.ops.base import ShippedOp, integer_option, require_shape


@dataclass(frozen=True)
class LandmarksToMatrixPlan:
    """Which landmarks make the crop, and its size. Every index is known to be in range."""

    kernels: ClassVar = {"cpu": "mediapipe.landmarks_to_matrix_recipe"}

    subset: tuple[int, ...]
    left: int
    right: int
    target_rotation: float
    scale_x: float
    scale_y: float
    output_width: int
    output_height: int


class Landmarks2TransformMatrix(ShippedOp):
    """The [1,4,4] matrix from an upright crop around some landmarks to the source image."""

    name = "Landmarks2TransformMatrix"
    versions = (2,)
    types = ("float32",)
    option_help = {  # noqa: RUF012
        "subset_idxs": "the landmarks that the crop encloses",
        "left_rotation_idx, right_rotation_idx": "the two landmarks that set the rotation",
        "target_rotation_radians": "the angle between them in the crop; default 0",
        "scale_x, scale_y": "how much the crop is enlarged; default 1",
        "output_height, output_width": "the crop's size",
    }
    plan_type = LandmarksToMatrixPlan

    def reshape(self, node: Node) -> LandmarksToMatrixPlan:
        landmarks, matrix = self.operands(node, inputs=1)
        options = node.options
        require_shape(landmarks, "landmarks", 1, "L", 3)
        count = landmarks.shape[1]

        def landmark(key: str, value: Any) -> int:
            if integer_option(key, value, minimum=0) >= count:
                raise OpError(f"{key} holds {value}; there are only {count} landmarks")
            return int(value)

        def number(key: str, default: float, above: float = -math.inf) -> float:
            value = options.get(key, default)
            if not isinstance(value, int | float) or not above < value < math.inf:
                raise OpError(f"{key} is {value!r}; it must be a finite number above {above}")
            return float(value)

        subset = options.get("subset_idxs")
        if not isinstance(subset, list) or not subset:
            raise OpError(f"subset_idxs is {subset!r}; it must list at least one landmark")
        matrix.resize((1, 4, 4))
        return LandmarksToMatrixPlan(
            subset=tuple(landmark("subset_idxs", value) for value in subset),
            left=landmark("left_rotation_idx", options.get("left_rotation_idx")),
            right=landmark("right_rotation_idx", options.get("right_rotation_idx")),
            target_rotation=number("target_rotation_radians", 0.0),
            scale_x=number("scale_x", 1.0, above=0),
            scale_y=number("scale_y", 1.0, above=0),
            output_width=integer_option("output_width", options.get("output_width"), 1),
            output_height=integer_option("output_height", options.get("output_height"), 1),
        )

    def eval(self, node: Node) -> None:
        plan = node.plan
        points = node.inputs[0].data[0, :, :2].astype(np.float64)
        crop = np.array([plan.output_width, plan.output_height])
        matrix = np.eye(4)
        with np.errstate(all="ignore"):
            dx, dy = points[plan.right] - points[plan.left]
            angle = plan.target_rotation - np.arctan2(dy, dx)
            upright = points[list(plan.subset)] @ _rotation(angle).T
            low, high = upright.min(axis=0), upright.max(axis=0)
            back = _rotation(-angle)
            matrix[:2, :2] = back * ((high - low) * (plan.scale_x, plan.scale_y) / crop)
            matrix[:2, 3] = back @ (low + high) / 2 - matrix[:2, :2] @ crop / 2
            node.outputs[0].data[...] = matrix


def _rotation(angle: float) -> Array:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
