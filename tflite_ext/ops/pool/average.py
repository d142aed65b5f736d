"""AveragePool."""

from __future__ import annotations

import numpy as np

from tflite_ext.core.tensor import Array
from tflite_ext.ops.base import QUANTIZABLE
from tflite_ext.ops.pool.base import Pool, float_mean, weighted_sums
from tflite_ext.ops.pool.plan import KERNEL_TYPES, PoolPlan, per_window
from tflite_ext.ops.window import reduce_windows

MAX_DIVISOR = 2**47  # rounds every sum to the zero point, and times a zero point fits int64


class AveragePool(Pool):
    """The mean of each window. Also answers to AvgPool."""

    name = "AveragePool"
    alias = "AvgPool"
    builtin = "AVERAGE_POOL_2D"
    kind = "average"
    types = (*KERNEL_TYPES, "float64")
    quantized_types = QUANTIZABLE

    def pool_floats(self, x: Array, plan: PoolPlan) -> Array:
        return float_mean(x, plan)

    def pool_integers(self, x: Array, plan: PoolPlan) -> Array:
        centred = x - plan.zero_point
        if plan.rescale is not None:
            return np.asarray(
                np.rint(weighted_sums(centred, plan)) + plan.rescale.output_zero_point
            )
        # Stock rounds ties away from the stored zero, not the real one.
        divisors = np.minimum(per_window(plan.divisors), MAX_DIVISOR)
        sums = reduce_windows(centred, plan.axes, np.add, 0) + plan.zero_point * divisors
        return np.asarray(np.sign(sums) * ((np.abs(sums) + divisors // 2) // divisors))
