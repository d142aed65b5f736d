"""The plan of SIN and COS in float32."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tflite_ext.core.tensor import Array


@dataclass(frozen=True)
class WavePlan:
    kernels: ClassVar = {"cpu": "waves.wave_recipe"}

    function: str
    count: int

    def apply(self, x: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return np.asarray(np.sin(x) if self.function == "sin" else np.cos(x))
