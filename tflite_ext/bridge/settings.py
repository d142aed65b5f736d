"""The keywords that every entry point takes, checked once."""

from __future__ import annotations

from typing import NamedTuple

from tflite_ext.authoring.op_files import Ops, installed_ops, loaded_ops
from tflite_ext.authoring.resolver import OpResolver, resolver_over
from tflite_ext.backends import BACKEND_NAMES
from tflite_ext.bridge.fallback.policy import require_tensorflow
from tflite_ext.core.errors import UsageError

BUILTINS_CHOICES = ("auto", "all", "none")


class Settings(NamedTuple):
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
