"""Native kernels for the processor."""

from __future__ import annotations

from tflite_ext.backends.base import Site
from tflite_ext.contract import Kernel

PLAN_TYPES: tuple[type, ...] = ()


class CpuBackend:
    name = "cpu"

    def kernel(self, plan: object, site: Site) -> Kernel | None:
        return None


def instruction_set() -> str | None:
    """The instruction set in use, or None without the compiled kernels."""
    return None
