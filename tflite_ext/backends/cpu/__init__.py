"""Native kernels for the processor. A plan becomes a `Recipe`, which names a C function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tflite_ext.backends.base import Site
from tflite_ext.backends.cpu import elementwise, instruction_sets, library, mediapipe, pool
from tflite_ext.backends.cpu.recipe import Recipe, Target
from tflite_ext.contract import Kernel
from tflite_ext.ops.mediapipe.argmax_pool import ArgmaxPoolPlan
from tflite_ext.ops.mediapipe.landmarks_to_matrix import LandmarksToMatrixPlan
from tflite_ext.ops.mediapipe.transform_bilinear import BilinearPlan
from tflite_ext.ops.mediapipe.transform_landmarks import TransformLandmarksPlan
from tflite_ext.ops.mediapipe.transpose_convolution import TransposeConvolutionPlan
from tflite_ext.ops.mediapipe.unpool import UnpoolPlan
from tflite_ext.ops.pool_plan import PoolPlan
from tflite_ext.ops.prelu import PReluPlan
from tflite_ext.ops.sign import SignPlan
from tflite_ext.ops.tensorflow.erf import ErfPlan

RECIPES: dict[type, Callable[[Any, Target], Recipe | None]] = {
    SignPlan: elementwise.sign_recipe,
    PReluPlan: elementwise.prelu_recipe,
    ErfPlan: elementwise.erf_recipe,
    PoolPlan: pool.pool_recipe,
    ArgmaxPoolPlan: mediapipe.argmax_pool_recipe,
    UnpoolPlan: mediapipe.unpool_recipe,
    TransposeConvolutionPlan: mediapipe.transpose_convolution_recipe,
    BilinearPlan: mediapipe.bilinear_recipe,
    TransformLandmarksPlan: mediapipe.transform_landmarks_recipe,
    LandmarksToMatrixPlan: mediapipe.landmarks_to_matrix_recipe,
}
PLAN_TYPES = tuple(RECIPES)


class CpuBackend:
    """`isa` forces an instruction set, as TFLITE_EXT_ISA does for the whole process."""

    name = "cpu"

    def __init__(self, isa: str | None = None) -> None:
        self._isa = instruction_sets.choose(isa)

    def kernel(self, plan: object, site: Site) -> Kernel | None:
        kernels, write_recipe = library.load(), RECIPES.get(type(plan))
        if kernels is None or self._isa is None or write_recipe is None:
            return None
        recipe = write_recipe(plan, Target(self._isa, site.threads))
        if recipe is None:
            return None
        kernels.tfx_reserve_threads(recipe.threads)
        return Kernel(getattr(kernels, recipe.symbol), recipe.pack())


def instruction_set() -> str | None:
    """The instruction set in use, or None without the compiled kernels."""
    isa = instruction_sets.choose()
    return isa.name if isa else None
