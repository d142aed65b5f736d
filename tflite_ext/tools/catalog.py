"""The ops that are available, with their types, options and backends."""

from __future__ import annotations

from typing import Any

from tflite_ext.backends.cpu import instruction_set
from tflite_ext.backends.opencl import list_devices
from tflite_ext.bridge.settings import Settings
from tflite_ext.errors import Error
from tflite_ext.op_files import Ops
from tflite_ext.ops.base import ShippedOp
from tflite_ext.ops.registry import PACKAGE, is_shipped, shipped_builtin, shipped_op
from tflite_ext.resolver import OpSource, instantiate


def catalog(ops: Ops = ()) -> dict[str, Any]:
    """Every op that a model could use, `ops` included, and the hardware that could run them."""
    resolver = Settings.of(ops).resolver
    facts: dict[str, Any] = {
        "ops": [
            _entry(source)
            for source in dict.fromkeys(resolver)
            if source is resolver.find(source.name, next(iter(source.versions or ()), None))
            or source is resolver.find_builtin(source.name)
        ],
        "instruction_set": instruction_set(),
        "devices": [],
        "opencl_problem": None,
    }
    try:
        keys = ("index", "name", "platform", "kind")
        facts["devices"] = [{key: getattr(d, key) for key in keys} for d in list_devices()]
    except Error as error:
        facts["opencl_problem"] = str(error)
    return facts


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
        "family": _family(source),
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


def _family(source: OpSource) -> str:
    """A shipped op's family is its package: pool/, mediapipe/, tensorflow/maths/ and so on."""
    if not is_shipped(source):
        return "added"
    *packages, _module = source.__module__.removeprefix(f"{PACKAGE}.").split(".")
    return packages[-1] if packages else "elementwise"
