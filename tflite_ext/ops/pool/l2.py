"""L2Pool."""

from __future__ import annotations

import numpy as np

from tflite_ext.core.tensor import Array, round_half_away
from tflite_ext.ops.pool.base import Pool, float_mean, weighted_sums
from tflite_ext.ops.pool.plan import PoolPlan


class L2Pool(Pool):
    """The root mean square of each window."""

    name = "L2Pool"
    builtin = "L2_POOL_2D"
    kind = "l2"
    types = ("float16", "float32")
    quantized_types = ("int8", "uint8")
    faster_types = ("float32",)

    def pool_floats(self, x: Array, plan: PoolPlan) -> Array:
        return np.asarray(np.sqrt(float_mean(x * x, plan)))

    def pool_integers(self, x: Array, plan: PoolPlan) -> Array:
        assert plan.rescale is not None
        mean_square = weighted_sums((x - plan.zero_point) ** 2, plan)
        # In float64 the root rounds to the integer that the exact root would.
        root = round_half_away(np.sqrt(mean_square, dtype=np.float64))
        return np.asarray(root + plan.rescale.output_zero_point)
