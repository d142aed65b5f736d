"""Who runs a node, and why. It depends on the model and the settings alone, never on a timing."""

from __future__ import annotations

from dataclasses import dataclass

from tflite_ext.backends.cpu import library
from tflite_ext.bridge.settings import Settings
from tflite_ext.contract import Node
from tflite_ext.errors import OpError
from tflite_ext.ops.base import ShippedOp
from tflite_ext.ops.registry import is_shipped
from tflite_ext.resolver import OpSource, instantiate


@dataclass(frozen=True)
class Placement:
    """`source` is None where the node stays with stock."""

    source: OpSource | None
    reason: str


def place_custom(
    name: str, version: int | None, stock_has_it: bool, settings: Settings
) -> Placement:
    source = settings.resolver.find(name, version)
    if source is not None and not is_shipped(source):
        return Placement(source, "your op")
    if stock_has_it:
        return Placement(None, "stock has this custom op")
    if source is not None:
        return Placement(source, "a shipped op")
    if (other := settings.resolver.find(name, None)) is not None:
        versions = ", ".join(map(str, sorted(other.versions or ())))
        return Placement(None, f"the op implements only version {versions}")
    return Placement(None, "nothing implements it")


def place_builtin(builtin: str, node: Node, settings: Settings) -> Placement:
    """For a builtin that has an op of ours by its name. This may prepare the node."""
    source = settings.resolver.find_builtin(builtin)
    if settings.builtins == "none" or source is None:
        return Placement(None, 'builtins is "none"' if source else "the resolver lacks the op")
    if any(x is not None and x.dtype.hasobject for x in (*node.inputs, *node.outputs)):
        return Placement(None, "NumPy lacks its type")
    if not is_shipped(source):
        return Placement(source, "your op replaces the builtin")
    if settings.builtins == "all":
        return Placement(source, 'builtins is "all"')
    op = instantiate(source)
    assert isinstance(op, ShippedOp)
    try:
        node.plan = op.prepare(node)
    except OpError as error:
        return Placement(source, f"stock would not name the fault: {error}")
    if not all(x.size for x in node.inputs):
        return Placement(source, "stock's XNNPACK refuses empty tensors")
    if fault := op.stock_fault(node):
        return Placement(source, fault)
    if settings.backend != "numpy" and library.load() and op.is_faster(node):
        return Placement(source, "our kernel is faster")
    return Placement(None, "right, and fast enough")
