"""The ops that are available, with their types, options and backends."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tflite_ext.authoring.op_files import Ops
from tflite_ext.authoring.resolver import OpSource, instantiate
from tflite_ext.backends import opencl, wgpu
from tflite_ext.backends.cpu import instruction_set
from tflite_ext.backends.gpu.devices import Device
from tflite_ext.bridge.settings import Settings
from tflite_ext.core.errors import Error
from tflite_ext.ops.base import ShippedOp
from tflite_ext.ops.registry import PACKAGE, shipped_builtin, shipped_op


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
    }
    facts["devices"], facts["opencl_problem"] = _devices(opencl.list_devices)
    facts["wgpu_devices"], facts["wgpu_problem"] = _devices(wgpu.list_devices)
    return facts


def _devices(list_devices: Callable[[], list[Device]]) -> tuple[list[dict[str, Any]], str | None]:
    """A backend's devices, or why it has none."""
    keys = ("index", "name", "platform", "kind")
    try:
        return [{key: getattr(device, key) for key in keys} for device in list_devices()], None
    except Error as error:
        return [], str(error)


def _entry(source: OpSource) -> dict[str, Any]:
    op = instantiate(source)
    ours = shipped_op(op.name) or shipped_builtin(op.name)
    entry: dict[str, Any] = {
        "name": op.name,
        "aliases": [ours.alias] if ours and ours.alias else [],
        "builtin": ours and ours.builtin,
        "versions": None if op.versions is None else sorted(op.versions),
        "summary": (op.__doc__ or "").strip().partition("\n")[0],
        "shipped": not source.overrides_stock,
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
    if source.overrides_stock:
        return "added"
    *packages, _module = source.__module__.removeprefix(f"{PACKAGE}.").split(".")
    return packages[-1] if packages else "elementwise"
