"""Native kernels for the processor. A plan becomes a `Recipe`, which names a C function."""

from __future__ import annotations

from tflite_ext.backends.base import LaunchSite, kernel_maker
from tflite_ext.backends.cpu import instruction_sets, library
from tflite_ext.backends.cpu.recipe import Target
from tflite_ext.core.contract import Kernel


class CpuBackend:
    """Gives plans the compiled kernels that they name.

    `isa` forces an instruction set, as TFLITE_EXT_ISA does for the whole process.
    """

    name = "cpu"

    def __init__(self, isa: str | None = None) -> None:
        self._isa = instruction_sets.choose(isa)

    def kernel(self, plan: object, site: LaunchSite) -> Kernel | None:
        kernels, write_recipe = library.load(), kernel_maker(plan, self.name)
        if kernels is None or self._isa is None or write_recipe is None:
            return None
        recipe = write_recipe(plan, Target(self._isa, site.threads))
        if recipe is None:
            return None
        kernels.tfx_reserve_threads(recipe.threads)
        params = recipe.params.pack() if recipe.params else None
        return Kernel(getattr(kernels, recipe.symbol), params)


def instruction_set() -> str | None:
    """The instruction set in use, or None without the compiled kernels."""
    isa = instruction_sets.choose()
    return isa.name if isa else None
