"""Who runs a node, and why. It depends on the model and the settings alone, never on a timing.

Every rule is here. The interpreter acts on the answers, and `inspect` reports them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

from tflite_ext.authoring.resolver import OpSource, instantiate, is_added
from tflite_ext.backends.cpu import library
from tflite_ext.bridge.fallback import policy
from tflite_ext.bridge.fallback.op import Fallback
from tflite_ext.bridge.settings import Settings
from tflite_ext.core.contract import Node, Op
from tflite_ext.core.errors import OpError
from tflite_ext.ops.base import ShippedOp
from tflite_ext.ops.registry import takes_only_leftovers
from tflite_ext.ops.twins import stock_faults

Outlook: TypeAlias = Literal[
    "final", "depends on shapes", "waits for XNNPACK", "hidden from XNNPACK", "missing"
]
ALL = 'builtins is "all"'


class Placement(NamedTuple):
    """The answer for one node. `source` is None unless the node is ours."""

    source: OpSource | None
    reason: str
    op: Op | None = None
    """The instance that is to run the node, where one has been made already."""
    node: Node | None = None
    """The node with the plan that came of it, which need not be made again."""
    outlook: Outlook = "final"

    @property
    def is_for_a_stand_in(self) -> bool:
        """Whether `place_leftover` has the last word, after each allocation."""
        return self.outlook in ("waits for XNNPACK", "hidden from XNNPACK")

    @property
    def runs_on(self) -> str:
        if self.outlook == "missing":
            return "nobody"
        return "stock" if self.source is None else "tflite_ext"


A_BUILTIN = Placement(None, "a builtin")
WAITS_FOR_XNNPACK = Placement(None, "a builtin", outlook="waits for XNNPACK")
RIGHT_FOR_NOW = Placement(None, "right, and fast enough", outlook="depends on shapes")
IN_XNNPACK = Placement(None, "XNNPACK runs it")


def place_custom(
    name: str, version: int | None, stock_has_it: bool, settings: Settings
) -> Placement:
    source = settings.resolver.find(name, version)
    if source is not None and source.overrides_stock:
        return Placement(source, "your op")
    if stock_has_it:
        return Placement(None, "stock has this custom op")
    if source is not None:
        return Placement(source, "a shipped op")
    if (other := settings.resolver.find(name, None)) is not None:
        versions = ", ".join(map(str, sorted(other.versions or ())))
        return Placement(None, f"the op implements only version {versions}", outlook="missing")
    if settings.fallback:
        if policy.is_allowed(name):
            return Placement(Fallback, "TensorFlow's kernel, through the fallback")
        if name.startswith("Flex"):
            return Placement(None, policy.NOT_ALLOWED, outlook="missing")
    return Placement(None, "nothing implements it", outlook="missing")


def place_builtin(builtin: str, describe: Callable[[str], Node], settings: Settings) -> Placement:
    """Before XNNPACK has its pick. `describe` gives the node for an op's name, or an OpError."""
    is_leftover = takes_only_leftovers(builtin)
    if is_leftover and settings.builtins != "all" and not is_added(settings.resolver, builtin):
        # Most such nodes go to XNNPACK, so their op is not even imported yet.
        return WAITS_FOR_XNNPACK if _takes_for_speed(settings) else A_BUILTIN
    if (source := settings.resolver.find_builtin(builtin)) is None:
        return A_BUILTIN
    if settings.builtins == "none":
        return Placement(None, 'builtins is "none"')
    try:
        node = _readable(describe(source.name))
    except OpError as error:
        return Placement(None, str(error))
    if source.overrides_stock:
        return Placement(source, "your op replaces the builtin")
    if is_leftover and settings.builtins == "auto":
        return WAITS_FOR_XNNPACK if _takes_for_speed(settings) else A_BUILTIN
    if settings.builtins == "all" and not is_leftover:
        return Placement(source, ALL)
    op = instantiate(source)
    assert isinstance(op, ShippedOp)
    try:
        node.plan = op.prepare(node)
    except OpError as error:
        if is_leftover:
            return _declined(error, "final")
        return Placement(source, f"stock would not name the fault: {error}", op)
    if is_leftover:
        # Standing in, where we can, keeps stock's kernel for the shapes that the op refuses.
        outlook: Outlook = "hidden from XNNPACK" if has_native_kernels(settings) else "final"
        return Placement(source, ALL, op, node, outlook)
    if reason := _reason_to_take(op, node, settings):
        return Placement(source, reason, op, node)
    return RIGHT_FOR_NOW


def place_leftover(source: OpSource, op: Op, node: Node, settings: Settings) -> Placement:
    """For a node that XNNPACK left, or that was hidden from it. This prepares the node."""
    assert isinstance(op, ShippedOp)
    if settings.builtins == "auto" and not op.is_faster(node):
        return RIGHT_FOR_NOW
    shapes = [y.shape for y in node.outputs]
    try:
        node.plan = op.prepare(_readable(node))
    except OpError as error:
        return _declined(error, "depends on shapes" if op._is_created() else "final")
    if shapes != [y.shape for y in node.outputs]:
        return A_BUILTIN
    reason = ALL if settings.builtins == "all" else "XNNPACK leaves it, and our kernel is faster"
    return Placement(source, reason, op, node)


def _declined(error: OpError, outlook: Outlook) -> Placement:
    return Placement(None, f"our kernel declines it: {error}", outlook=outlook)


def _reason_to_take(op: ShippedOp, node: Node, settings: Settings) -> str | None:
    if not all(x.size for x in node.inputs):
        return "stock's XNNPACK refuses empty tensors"
    if faults := stock_faults(op.builtin or op.name, node):
        return faults[0].effect
    return "our kernel is faster" if _takes_for_speed(settings) and op.is_faster(node) else None


def _readable(node: Node) -> Node:
    for tensor in (*node.inputs, *node.outputs):
        if tensor is not None and tensor.dtype.hasobject and tensor.type_name != "string":
            raise OpError("NumPy lacks its type")
    return node


def _takes_for_speed(settings: Settings) -> bool:
    return settings.builtins == "auto" and has_native_kernels(settings)


def has_native_kernels(settings: Settings) -> bool:
    return settings.backend != "numpy" and library.load() is not None
