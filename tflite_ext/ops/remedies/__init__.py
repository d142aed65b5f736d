"""Ops for the nodes in which stock's own kernel is wrong.

They compute in real numbers, and run only where the table of stock's faults calls for them. Each
twin is right on every runtime.
"""

from tflite_ext.ops.base import ShippedOp
from tflite_ext.ops.remedies.functions import ELEMENTWISE, Cos, Mean, Rfft2d, Sin, Sum
from tflite_ext.ops.remedies.layers import BatchMatMul, Conv, DepthwiseConv, FullyConnected

REMEDIES: dict[str, type[ShippedOp]] = {
    op.name: op
    for op in (FullyConnected, BatchMatMul, Conv, DepthwiseConv, Mean, Sum, Sin, Cos, Rfft2d)
} | {op.name: op for op in ELEMENTWISE}
