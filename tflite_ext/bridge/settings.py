"""The keywords that every entry point takes, checked once."""

from __future__ import annotations

import functools
import warnings
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from tflite_ext.backends import BACKEND_NAMES
from tflite_ext.bridge.fallback.policy import require_tensorflow
from tflite_ext.errors import Notice, UsageError
from tflite_ext.op_files import Ops, loaded_ops, ops_in
from tflite_ext.resolver import OpResolver, OpSource, is_op, resolver_over

BUILTINS_CHOICES = ("auto", "all", "none")
ENTRY_POINT_GROUP = "tflite_ext.ops"


@dataclass(frozen=True)
class Settings:
    """Which ops an interpreter gets, which builtins they may take, and where they run."""

    resolver: OpResolver
    builtins: str
    backend: str
    device: str | None
    fallback: str | None = None

    @classmethod
    def of(
        cls,
        ops: Ops = (),
        resolver: OpResolver | None = None,
        builtins: str = "auto",
        backend: str = "cpu",
        device: str | int | None = None,
        fallback: str | None = None,
    ) -> Settings:
        for key, value, choices in (
            ("builtins", builtins, BUILTINS_CHOICES),
            ("backend", backend, BACKEND_NAMES),
        ):
            if value not in choices:
                raise UsageError(f"{key} is {value!r}; it must be one of {', '.join(choices)}")
        if fallback is not None:
            require_tensorflow("fallback", fallback)
        if not isinstance(resolver, OpResolver | None):
            raise UsageError(f"resolver is {resolver!r}; it must be an OpResolver")
        added = [*(installed_ops() if resolver is None else ()), *loaded_ops(ops)]
        device = None if device is None else str(device)
        return cls(resolver_over(resolver, added), builtins, backend, device, fallback)


@functools.cache
def installed_ops() -> tuple[OpSource, ...]:
    """The ops that installed packages offer. All are loaded, so a model never chooses code."""
    from importlib.metadata import entry_points

    found = OpResolver()
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        try:
            offer = entry.load()
            if isinstance(offer, ModuleType):
                offer = ops_in(offer)
            sources: Any = [offer] if is_op(offer) else offer
            for source in sources:
                found.add(source)
        except Exception as error:
            warnings.warn(f"the ops of {entry.value} did not load: {error}", Notice, stacklevel=1)
    return tuple(found)
