"""MediaPipe's op that maps landmarks from a crop back to its image."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.ops.base import ShippedOp, require_dtype, require_shape


@dataclass(frozen=True)
class TransformLandmarksPlan:
    """What a backend needs to know about a TransformLandmarks node."""

    kernels: ClassVar = {"cpu": "mediapipe.transform_landmarks_recipe"}

    count: int
    dimensions: int


class TransformLandmarks(ShippedOp):
    """Maps the x and y of landmarks [1,L,2] or [1,L,3] through a [1,4,4] matrix."""

    name = "TransformLandmarks"
    versions = (2,)
    types = ("float32",)
    plan_type = TransformLandmarksPlan

    def reshape(self, node: Node) -> TransformLandmarksPlan:
        landmarks, matrix, y = self.operands(node, inputs=2)
        require_dtype(matrix, "the matrix", "float32")
        require_shape(landmarks, "landmarks", 1, "L", "D")
        require_shape(matrix, "the matrix", 1, 4, 4)
        _, count, dimensions = landmarks.shape
        if dimensions not in (2, 3):
            raise OpError(f"landmarks have {dimensions} coordinates; they must have 2 or 3")
        y.resize(landmarks.shape)
        return TransformLandmarksPlan(count, dimensions)

    def eval(self, node: Node) -> None:
        points, matrix = (tensor.data[0] for tensor in node.inputs)
        result = node.outputs[0].data[0]
        result[...] = points
        with np.errstate(all="ignore"):
            x, y = points[:, :1], points[:, 1:2]
            result[:, :2] = matrix[:2, 0] * x + matrix[:2, 1] * y + matrix[:2, 3]
