"""What an interpreter is extended with."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from tflite_ext.authoring.op_files import Ops, installed_ops, loaded_ops
from tflite_ext.authoring.resolver import OpResolver, OpSource, resolver_over
from tflite_ext.bridge.fallback.policy import require_tensorflow
from tflite_ext.bridge.keywords import OpKeywords, completed
from tflite_ext.core.errors import UsageError


class Settings(NamedTuple):
    """Which ops an interpreter gets, which builtins they may take, and where they run."""

    resolver: OpResolver
    builtins: str
    backend: str
    device: str | None
    fallback: str | None = None
    faults: str = "runtime"
    """Which of stock's faults are remedied: those of this "runtime", those and the ones that need
    a "non-finite" sample, those of "every" runtime, or only those of the "reference" kernels, even
    without our builtins. "off" is for tests."""
    kept_from_xnnpack: frozenset[tuple[int, int]] = frozenset()
    """Builtin nodes, by subgraph and index, that XNNPACK must not get."""
    passed_ops: tuple[OpSource, ...] = ()
    """Those of the resolver's that the user passed as `ops`."""

    @classmethod
    def of(cls, ops: Ops = (), **keywords: Any) -> Settings:
        """From `OpKeywords`. This loads the user's ops."""
        given = completed(keywords, OpKeywords)
        resolver, device, fallback = given["resolver"], given["device"], given["fallback"]
        if fallback is not None:
            require_tensorflow("fallback", fallback)
        if not isinstance(resolver, OpResolver | None):
            raise UsageError(f"resolver is {resolver!r}; it must be an OpResolver")
        passed = tuple(loaded_ops(ops))
        added = [*(installed_ops() if resolver is None else ()), *passed]
        device = None if device is None else str(device)
        resolver = resolver_over(resolver, added)
        faults = os.environ.get("TFLITE_EXT_STOCK_FAULTS", "runtime")
        return cls(
            resolver,
            given["builtins"],
            given["backend"],
            device,
            fallback,
            faults,
            passed_ops=passed,
        )
