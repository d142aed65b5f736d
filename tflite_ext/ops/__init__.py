"""The ops that ship with the package. Subclass one to change it."""

from tflite_ext.contract import Op
from tflite_ext.ops.abs import Abs
from tflite_ext.ops.average_pool import AveragePool
from tflite_ext.ops.base import ShippedOp
from tflite_ext.ops.l2_pool import L2Pool
from tflite_ext.ops.max_pool import MaxPool
from tflite_ext.ops.mediapipe.argmax_pool import MaxPoolingWithArgmax2D
from tflite_ext.ops.mediapipe.landmarks_to_matrix import Landmarks2TransformMatrix
from tflite_ext.ops.mediapipe.transform_bilinear import TransformTensorBilinear
from tflite_ext.ops.mediapipe.transform_landmarks import TransformLandmarks
from tflite_ext.ops.mediapipe.transpose_convolution import Convolution2DTransposeBias
from tflite_ext.ops.mediapipe.unpool import MaxUnpooling2D
from tflite_ext.ops.neg import Neg
from tflite_ext.ops.prelu import PRelu
from tflite_ext.ops.tensorflow.erf import Erf
from tflite_ext.ops.tensorflow.max_pool_with_argmax import MaxPoolWithArgmax
from tflite_ext.ops.tensorflow.pool_3d import AvgPool3D, MaxPool3D

SHIPPED: tuple[type[ShippedOp], ...] = (
    Abs,
    Neg,
    PRelu,
    MaxPool,
    AveragePool,
    L2Pool,
    Convolution2DTransposeBias,
    MaxPoolingWithArgmax2D,
    MaxUnpooling2D,
    Landmarks2TransformMatrix,
    TransformTensorBilinear,
    TransformLandmarks,
    Erf,
    MaxPool3D,
    AvgPool3D,
    MaxPoolWithArgmax,
)


def has_shipped_eval(op: Op) -> bool:
    """Whether the op computes what a shipped one does, so that a backend's kernel can stand in."""
    parent = next((cls for cls in type(op).__mro__ if cls in SHIPPED), None)
    steps = ("eval", "pool", "pool_floats", "pool_integers")
    return parent is not None and all(
        getattr(type(op), step, None) is getattr(parent, step, None) for step in steps
    )


__all__ = [
    "SHIPPED",
    "Abs",
    "AveragePool",
    "AvgPool3D",
    "Convolution2DTransposeBias",
    "Erf",
    "L2Pool",
    "Landmarks2TransformMatrix",
    "MaxPool",
    "MaxPool3D",
    "MaxPoolWithArgmax",
    "MaxPoolingWithArgmax2D",
    "MaxUnpooling2D",
    "Neg",
    "PRelu",
    "TransformLandmarks",
    "TransformTensorBilinear",
]
