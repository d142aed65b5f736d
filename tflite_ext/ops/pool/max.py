"""MaxPool."""

from __future__ import annotations

import numpy as np

from tflite_ext.core.tensor import Array
from tflite_ext.ops.base import QUANTIZABLE
from tflite_ext.ops.pool.base import Pool
from tflite_ext.ops.pool.plan import KERNEL_TYPES, PoolPlan
from tflite_ext.ops.window import greater_of, reduce_windows


class MaxPool(Pool):
    """The largest value of each window. NaN is skipped."""

    name = "MaxPool"
    builtin = "MAX_POOL_2D"
    kind = "max"
    types = (*KERNEL_TYPES, "float64", "uint16", "int32", "uint32", "int64", "uint64")
    quantized_types = QUANTIZABLE

    def pool_floats(self, x: Array, plan: PoolPlan) -> Array:
        return reduce_windows(x, plan.axes, greater_of, -np.inf)

    def pool_integers(self, x: Array, plan: PoolPlan) -> Array:
        largest = reduce_windows(x, plan.axes, np.maximum, np.iinfo(plan.dtype).min)
        if plan.rescale is None:
            return largest
        return plan.rescale.stored(plan.rescale.centred(largest), plan.dtype)
