"""A kernel before it is loaded: which C function runs a plan, and with what parameters."""

from __future__ import annotations

from typing import NamedTuple

from tflite_ext.backends.cpu.instruction_sets import InstructionSet
from tflite_ext.backends.cpu.params import Params

MATRIX_KERNELS = "vector/matrix_"
WORK_PER_THREAD = 2**19
"""In bytes copied, or the like: about 15 microseconds, which is what waking a thread costs."""


class Recipe(NamedTuple):
    """All that is needed to run a plan, here or in exported C. It holds no address."""

    source: str
    """The file in kernels/ that defines the function and its parameter struct."""
    symbol: str
    params: Params | None = None
    threads: int = 1

    @property
    def packs_weights(self) -> bool:
        """Whether a call with only the constant inputs, and no outputs, prepares the kernel."""
        return self.source.startswith(MATRIX_KERNELS)


NOTHING = Recipe("nothing.c", "tfx_nothing")


class Target(NamedTuple):
    """What a kernel may use. It need not describe this machine."""

    isa: InstructionSet
    threads: int
    work_per_thread: int = WORK_PER_THREAD

    def threads_for(self, work: float) -> int:
        return max(1, min(self.threads, int(work // self.work_per_thread)))

    def recipe(self, source: str, kernel: str, params: Params, threads: int = 1) -> Recipe:
        """The files in vector/ have a function for each instruction set."""
        isa = (
            self.isa.name
            if source.startswith(MATRIX_KERNELS)
            else self.isa.extends or self.isa.name
        )
        suffix = f"_{isa}" if source.startswith("vector/") else ""
        return Recipe(source, f"tfx_{kernel}{suffix}", params, threads)


def round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
