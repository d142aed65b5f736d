"""The ops that are available, with their types, options and backends."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tflite_ext.backends import cpu, opencl
from tflite_ext.bridge.settings import Settings
from tflite_ext.ops import SHIPPED, has_shipped_eval
from tflite_ext.ops.base import ShippedOp
from tflite_ext.resolver import ALIASES, BUILTIN_TO_OP, OpSource, instantiate


def catalog(ops: Iterable[OpSource] = ()) -> list[dict[str, Any]]:
    resolver = Settings.of(ops).resolver
    return [
        _entry(source)
        for source in dict.fromkeys(resolver)
        if resolver.find(source.name, next(iter(source.versions or ()), None)) is source
    ]


def _entry(source: OpSource) -> dict[str, Any]:
    op = instantiate(source)
    builtins = {name: builtin for builtin, name in BUILTIN_TO_OP.items()}
    entry: dict[str, Any] = {
        "name": op.name,
        "aliases": [alias for alias, name in ALIASES.items() if name == op.name],
        "builtin": builtins.get(op.name),
        "versions": None if op.versions is None else sorted(op.versions),
        "summary": (op.__doc__ or "").strip().partition("\n")[0],
        "shipped": source in SHIPPED,
        "types": None,
        "options": {},
        "backends": ["numpy"],
        "twin": op._has_lowering(),
    }
    if isinstance(op, ShippedOp):
        entry |= {"types": op.describe_types(), "options": dict(op.option_help)}
        if has_shipped_eval(op):
            kernels = {"cpu": cpu.PLAN_TYPES, "opencl": opencl.PLAN_TYPES}
            entry["backends"] += [name for name, plans in kernels.items() if op.plan_type in plans]
    return entry
