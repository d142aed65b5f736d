"""What a backend is: a plan goes in, and a kernel comes out."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from tflite_ext.core.contract import Kernel
from tflite_ext.core.tensor import Array

Launch: TypeAlias = Callable[[Sequence[Array], Sequence[Array]], None]
"""A kernel that Python starts, given views of the inputs and outputs. It keeps no view."""


class LaunchSite(NamedTuple):
    """Where a plan will run.

    The keys identify tensors among the nodes of one backend instance. `constants` has the data
    of each constant input, else None. `is_private()`, asked in Eval, says whether only nodes of
    this same backend read the first output, so that it need not reach the host's memory.
    """

    threads: int = 1
    input_keys: tuple[Hashable, ...] = ()
    output_keys: tuple[Hashable, ...] = ()
    constants: tuple[Array | None, ...] = ()
    is_private: Callable[[], bool] = bool


class Backend(Protocol):
    """One instance serves one interpreter."""

    name: str

    def kernel(self, plan: object, site: LaunchSite) -> Kernel | Launch | None:
        """None where this backend has no kernel for the plan."""


def kernel_maker(plan: object, backend: str) -> Callable[..., Any] | None:
    """The function of a backend that a plan names in its `kernels`, imported on first use."""
    if (declared := vars(type(plan)).get("kernels", {}).get(backend)) is None:
        return None
    return _imported(f"{__package__}.{backend}.{declared}")


@functools.cache
def _imported(name: str) -> Callable[..., Any]:
    module, _, function = name.rpartition(".")
    maker: Callable[..., Any] = getattr(importlib.import_module(module), function)
    return maker
