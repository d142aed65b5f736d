"""MediaPipe's op that warps an image."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array
from tflite_ext.ops.base import ShippedOp, integer_option, require_dtype, require_shape


@dataclass(frozen=True)
class BilinearPlan:
    """What a backend needs to know about a TransformTensorBilinear node."""

    kernels: ClassVar = {"cpu": "mediapipe.bilinear_recipe"}

    height: int
    width: int
    channels: int
    output_height: int
    output_width: int


class TransformTensorBilinear(ShippedOp):
    """Samples an image [1,H,W,C] through a [1,4,4] matrix. Samples outside the image are 0."""

    name = "TransformTensorBilinear"
    versions = (2,)
    types = ("float32",)
    option_help = {"output_height, output_width": "the result's size"}  # noqa: RUF012
    plan_type = BilinearPlan

    def reshape(self, node: Node) -> BilinearPlan:
        image, matrix, y = self.operands(node, inputs=2)
        require_dtype(matrix, "the matrix", "float32")
        require_shape(image, "input", 1, "H", "W", "C")
        require_shape(matrix, "the matrix", 1, 4, 4)
        if 0 in image.shape[1:3]:
            raise OpError(f"input has shape {list(image.shape)}; it must hold a pixel")
        height, width = (
            integer_option(key, node.options.get(key), minimum=1)
            for key in ("output_height", "output_width")
        )
        y.resize((1, height, width, image.shape[3]))
        return BilinearPlan(image.shape[1], image.shape[2], image.shape[3], height, width)

    def eval(self, node: Node) -> None:
        plan = node.plan
        image, matrix = (tensor.data[0] for tensor in node.inputs)
        with np.errstate(all="ignore"):
            x, y = _source_coordinates(matrix[0], plan), _source_coordinates(matrix[1], plan)
            inside = (x >= 0) & (x <= plan.width - 1) & (y >= 0) & (y <= plan.height - 1)
            x, y = x[inside], y[inside]
            left, top = x.astype(np.int64), y.astype(np.int64)
            across, down = (x - np.floor(x))[:, None], (y - np.floor(y))[:, None]
            # A neighbour past the edge has weight 0, and reads as 0.
            image = np.pad(image, ((0, 1), (0, 1), (0, 0)))
            upper = image[top, left] * (1 - across) + image[top, left + 1] * across
            lower = image[top + 1, left] * (1 - across) + image[top + 1, left + 1] * across
            result = node.outputs[0].data[0]
            result[...] = 0
            result[inside] = upper * (1 - down) + lower * down


def _source_coordinates(row: Array, plan: BilinearPlan) -> Array:
    # MediaPipe folds the half-pixel terms first, in float32, which decides samples on the border.
    half = np.float32(0.5)
    offset = row[3] + (row[0] * half + row[1] * half - half)
    u = np.arange(plan.output_width, dtype=np.float32)
    v = np.arange(plan.output_height, dtype=np.float32)[:, None]
    return np.asarray(row[0] * u + row[1] * v + offset)
