"""The ops that are available, with their types, options and backends."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tflite_ext.bridge.settings import Settings
from tflite_ext.ops.base import ShippedOp
from tflite_ext.ops.registry import is_shipped, shipped_builtin, shipped_op
from tflite_ext.resolver import OpSource, instantiate


def catalog(ops: Iterable[OpSource] = ()) -> list[dict[str, Any]]:
    resolver = Settings.of(ops).resolver
    return [
        _entry(source)
        for source in dict.fromkeys(resolver)
        if source is resolver.find(source.name, next(iter(source.versions or ()), None))
        or source is resolver.find_builtin(source.name)
    ]


def _entry(source: OpSource) -> dict[str, Any]:
    op = instantiate(source)
    ours = shipped_op(op.name) or shipped_builtin(op.name)
    entry: dict[str, Any] = {
        "name": op.name,
        "aliases": [ours.alias] if ours and ours.alias else [],
        "builtin": ours and ours.builtin,
        "versions": None if op.versions is None else sorted(op.versions),
        "summary": (op.__doc__ or "").strip().partition("\n")[0],
        "shipped": is_shipped(source),
        "types": None,
        "options": {},
        "backends": ["numpy"],
        "twin": op._has_lowering(),
    }
    if isinstance(op, ShippedOp):
        entry |= {"types": op.describe_types(), "options": dict(op.option_help)}
        if op._accepts_kernels():
            entry["backends"] += getattr(op.plan_type, "kernels", ())
    return entry
