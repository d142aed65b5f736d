"""Who runs a node, and why. It depends on the model and the settings alone, never on a timing.

Every rule is here. The `Placer` acts on the answers, and the tools report them.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from tflite_ext.authoring.resolver import OpSource, instantiate, is_added
from tflite_ext.backends.cpu import library
from tflite_ext.bridge.fallback import policy
from tflite_ext.bridge.fallback.op import Fallback
from tflite_ext.bridge.settings import Settings
from tflite_ext.core.contract import Node, Op
from tflite_ext.core.errors import InputTooSmallError, OpError
from tflite_ext.hosts import Fault, Faults, Profile, Remedy, Site
from tflite_ext.hosts.fault import by_builtin
from tflite_ext.hosts.non_finite import NON_FINITE
from tflite_ext.hosts.table import EVERY_FAULT
from tflite_ext.model.composites import COMPOSITE
from tflite_ext.model.model import NodeKey
from tflite_ext.ops.base import ShippedOp
from tflite_ext.ops.registry import remedy_op, shipped_builtin, takes_only_leftovers

if TYPE_CHECKING:
    from tflite_ext.rewriting.tables import Fusion

ALL = 'builtins is "all"'
TOO_LATE = "its shapes are known only during a run, too late to check stock"
KEEP: Remedy = "keep from XNNPACK"
ON_REQUEST = Fault("on request", (), "it was asked for", KEEP)
LateSizes: TypeAlias = Literal["batch", "all"] | None
"""Which of a node's sizes are known only during a run."""
MOST_REMEMBERED = 4096
_left_to_stock: set[object] = set()


class Placement(NamedTuple):
    """The answer for one node.

    We "replace" both Prepare and Eval, or "stand in" for the Eval of a builtin that stock still
    prepares. A node is "fused" if the table of a neighbour does its work.
    """

    reason: str
    how: Literal["stock", "replace", "stand in", "fused", "nobody"] = "stock"
    source: OpSource | None = None
    op: Op | None = None
    """The instance for this node, where one has been made already."""
    node: Node | None = None
    """The node with the plan that came of it, which need not be made again."""
    review: Literal["never", "if left", "always"] = "never"
    """When new shapes may change the answer. "if left" means that XNNPACK does not hold it."""
    avoids_xnnpack: bool = False
    fault: str | None = None
    """The name of the fault of stock's that this answer remedies."""
    refusal: str | None = None
    """Why it must not run at its present shapes, as the words that follow its label."""
    risks: Sequence[Fault] = ()
    """The faults that it has, or can have at other shapes."""
    fusion: Fusion | None = None
    delegate: str | None = None
    """Is "XNNPACK" in a report, for a node that XNNPACK holds."""

    @property
    def runs_on(self) -> str:
        return self.how if self.how in ("stock", "nobody") else "tflite_ext"

    def reported(self) -> Placement:
        """Without the objects that belong to its process."""
        return self._replace(source=None, op=None, node=None, risks=())

    def in_xnnpack(self) -> Placement:
        is_news = self.review == "if left" or self.how != "stock"
        return Placement("XNNPACK runs it" if is_news else self.reason, delegate="XNNPACK")


A_BUILTIN = Placement("a builtin")
WAITS_FOR_XNNPACK = Placement("a builtin", review="if left")
RIGHT_FOR_NOW = "right, and fast enough"


class Builtin(NamedTuple):
    """What the rules may know of a builtin node. `faults` are the table's rows for its name."""

    site: Site
    describe: Callable[[str], Node]
    """Gives the node as the op of that name sees it, or raises an OpError."""
    faults: Sequence[Fault]
    is_left: bool = False
    """Whether XNNPACK has had its pick, and does not hold the node."""
    has_plain_outputs: bool = True
    late_sizes: LateSizes = None
    can_refuse: bool = False
    """Whether its shapes come from a resize, and every run would meet them."""


def fault_table(settings: Settings, profile: Profile) -> Faults:
    if settings.faults == "reference":
        known = itertools.chain(*profile.faults.values())
        return by_builtin(row for row in known if row.needs_reference_kernels)
    if settings.builtins == "none" or settings.faults == "off":
        return {}
    if settings.faults == "non-finite":
        rows = (row for row in NON_FINITE if row.since <= profile.release < row.mended)
        return by_builtin(dict.fromkeys([*itertools.chain(*profile.faults.values()), *rows]))
    return EVERY_FAULT if settings.faults == "every" else profile.faults


def place_custom(
    name: str, version: int | None, stock_has_it: bool, settings: Settings
) -> Placement:
    source = settings.resolver.find(name, version)
    if source is not None and source.overrides_stock:
        return Placement("your op", "replace", source)
    if stock_has_it:
        return Placement("stock has this custom op")
    if source is not None:
        return Placement("a shipped op", "replace", source)
    if (other := settings.resolver.find(name, None)) is not None:
        versions = ", ".join(map(str, sorted(other.versions or ())))
        return Placement(f"the op implements only version {versions}", "nobody")
    if settings.fallback:
        if policy.is_allowed(name):
            return Placement("TensorFlow's kernel, through the fallback", "replace", Fallback)
        if name.startswith("Flex"):
            return Placement(policy.NOT_ALLOWED, "nobody")
    return Placement("nothing implements it", "nobody")


def op_for_composite(name: str, version: int | None, settings: Settings) -> OpSource | None:
    """A shipped op of the same name may mean something else, so only the user's count."""
    source = settings.resolver.find(name, version)
    if source is not None and source.overrides_stock:
        return source
    return None if settings.builtins == "none" else settings.resolver.find_builtin(COMPOSITE)


def place_composite(key: NodeKey, name: str, version: int | None, settings: Settings) -> Placement:
    if source := op_for_composite(name, version, settings):
        return Placement("your op", "replace", source)
    if key in settings.kept_from_xnnpack:
        return Placement(f"kept from XNNPACK: {ON_REQUEST.effect}", avoids_xnnpack=True)
    return Placement("a composite, whose decomposition runs")


def place_builtin(node: Builtin, settings: Settings, earlier: Placement | None = None) -> Placement:
    """`earlier` is the answer at other shapes, or before XNNPACK had its pick."""
    site = node.site
    is_left = node.is_left or settings.faults == "every"  # another runtime may leave it
    risks, waits = list(earlier.risks) if earlier else [], False
    for fault in node.faults:
        if fault.remedy == "our kernel if left" and not fault.at_shapes:
            # XNNPACK takes most nodes, and then nothing need be read for this row.
            is_due, waits = is_left, True
        else:
            is_due = not (earlier or fault.is_fatal)
        if is_due and fault.concerns(site):
            risks.append(fault._replace(where=None))
    placement = _by_settings(node, settings, earlier.op if earlier else None)
    if waits and placement.review == "never" and placement.how != "replace":
        placement = placement._replace(review="if left")
    if not risks or (placement.source and placement.source.overrides_stock):
        return placement
    if placement.refusal:
        return placement._replace(risks=risks)
    found, kernels = _found(node, risks), ("our kernel", "our kernel if left")[: 1 + is_left]
    if mended := next((found[remedy] for remedy in kernels if remedy in found), None):
        try:
            placement = _mended(node, settings, placement, mended)
        except OpError as error:
            risks = _without_our_kernel(risks, kernels, str(error))
            found = _found(node, risks)
    if placement.how == "replace":
        return placement
    if kept := found.get(KEEP):
        risks.insert(0, kept._replace(at_shapes=None))  # it is never given back
        reason = f"kept from XNNPACK: {kept.effect}"
        reason += "; our kernel runs it" if placement.how == "stand in" else ""
        placement = placement._replace(reason=reason, avoids_xnnpack=True, fault=kept.name)
    if refused := found.get("refuse"):
        why = refused.message(site)
        reason = f"a run at the declared shapes is refused, since it {why}"
        placement = placement._replace(reason=reason, refusal=f" {why}", fault=refused.name)
    if any(fault.at_shapes for fault in risks):
        placement = placement._replace(review="always")
    return placement._replace(risks=tuple(dict.fromkeys(risks)))


def _found(node: Builtin, risks: Sequence[Fault]) -> dict[Remedy, Fault]:
    """For each remedy that the node needs, the first fault that calls for it."""
    found: dict[Remedy, Fault] = {}
    site, late = node.site, node.late_sizes
    for fault in reversed(risks):
        if fault.remedy == "refuse" and fault.at_shapes and late:
            # It is checked during the run, which XNNPACK would not let us do.
            if -1 in site.x.shape_signature[1:]:
                found.setdefault(KEEP, fault._replace(effect=TOO_LATE, remedy=KEEP))
        elif fault.occurs(site):
            found[fault.remedy] = fault
        elif late == "all" or (late and any(map(fault.occurs, site.at_other_batches()))):
            found.setdefault(fault.remedy, fault._replace(effect=TOO_LATE))
    return found


def _without_our_kernel(risks: Sequence[Fault], kernels: Sequence[str], why: str) -> list[Fault]:
    """The same faults, each with the remedy that remains."""
    remaining = [fault for fault in risks if fault.remedy not in kernels]
    for fault in risks:
        if fault.remedy in kernels and (remedy := fault.otherwise):
            refusal = f"cannot run: {fault.effect}, and our kernel cannot take over, as {why}"
            effect = refusal if remedy == "refuse" else fault.effect
            remaining.append(fault._replace(effect=effect, remedy=remedy))
    return remaining


def _mended(node: Builtin, settings: Settings, placement: Placement, fault: Fault) -> Placement:
    """Raises an OpError where no op of ours can take the node."""
    name, resolver = node.site.name, settings.resolver
    if (
        source := remedy_op(name) if resolver._has_shipped else resolver.find_builtin(name)
    ) is None:
        raise OpError("the resolver lacks the shipped ops")
    if takes_only_leftovers(name) and source is shipped_builtin(name):
        # It keeps stock's rounding, so it runs the node only where it has confirmed that.
        return placement if placement.how == "stock" else placement._replace(fault=fault.name)
    _readable(node, source)
    if placement.how == "replace" and placement.source is source:
        reason = ALL if placement.reason == ALL else fault.effect
        return placement._replace(reason=reason, fault=fault.name)
    if fault.remedy == "our kernel if left" and not node.is_left and type(placement.op) is source:
        # An exported library stands by, for the runtime whose XNNPACK does leave it.
        return placement._replace(how="stand in", source=source, fault=fault.name)
    return Placement(fault.effect, "replace", source, fault=fault.name)


def _by_settings(node: Builtin, settings: Settings, op: Op | None) -> Placement:
    """The answer if stock had no faults."""
    name, is_auto = node.site.name, settings.builtins == "auto"
    is_leftover = takes_only_leftovers(name)
    may_be_faster = is_auto and has_native_kernels(settings)
    if is_leftover and settings.builtins != "all" and not is_added(settings.resolver, name):
        if not may_be_faster:
            return A_BUILTIN
        if not node.is_left:  # most such nodes go to XNNPACK, so their op is not even imported
            return WAITS_FOR_XNNPACK
    if (source := settings.resolver.find_builtin(name)) is None:
        return A_BUILTIN
    if settings.builtins == "none":
        return Placement('builtins is "none"')
    likeness = None if is_leftover else _likeness(node.site, source, settings)
    if likeness in _left_to_stock:
        return Placement(RIGHT_FOR_NOW, review="always")
    try:
        described = _readable(node, source)
    except OpError as error:
        return Placement(str(error))
    if source.overrides_stock:
        return Placement("your op replaces the builtin", "replace", source)
    if not (is_auto or is_leftover):
        return Placement(ALL, "replace", source)
    op = op or instantiate(source)
    assert isinstance(op, ShippedOp)
    if is_leftover:
        return _standing_in(node, described, source, op, settings)
    try:
        described.plan = op.prepare(described)
    except OpError as error:
        if isinstance(error, InputTooSmallError) and node.can_refuse:
            # A request that is refused must not change who runs the next one.
            return Placement(RIGHT_FOR_NOW, op=op, review="always", refusal=f": {error}")
        return Placement(f"stock would not name the fault: {error}", "replace", source, op)
    if may_be_faster and op.is_faster(described):
        return Placement("our kernel is faster", "replace", source, op, described)
    if likeness and len(_left_to_stock) < MOST_REMEMBERED:
        _left_to_stock.add(likeness)
    return Placement(RIGHT_FOR_NOW, op=op, node=described, review="always")


def _standing_in(
    node: Builtin, described: Node, source: OpSource, op: ShippedOp, settings: Settings
) -> Placement:
    """For the ops that give a builtin's very bits, and leave to stock whatever they refuse."""
    stock, is_auto = Placement("a builtin", op=op, review="if left"), settings.builtins == "auto"
    waits = is_auto or op.yields_to_xnnpack
    if not node.has_plain_outputs or (waits and not node.is_left):
        return stock
    if is_auto and not op.is_faster(described):
        return stock._replace(reason=RIGHT_FOR_NOW)
    shapes = [y.shape for y in described.outputs]
    try:
        described.plan = op.prepare(described)
    except OpError as error:
        reason = f"our kernel declines it: {error}"
        return stock._replace(reason=reason) if op._is_created() else Placement(reason)
    if node.is_left and shapes != [y.shape for y in described.outputs]:
        return stock
    if not has_native_kernels(settings):
        return stock if is_auto else Placement(ALL, "replace", source, op, described)
    reason = "XNNPACK leaves it, and our kernel is faster" if is_auto else ALL
    return Placement(reason, "stand in", source, op, described, "if left", not waits)


def _likeness(site: Site, source: OpSource, settings: Settings) -> object:
    """All that the answer for a float node rests on. A network repeats its layers many times."""
    if source.overrides_stock or settings.builtins != "auto" or settings.faults == "every":
        return None
    indices = *site.node.inputs, *site.node.outputs
    tensors = [site.graph.tensors[index] for index in indices if index >= 0]
    if any(tensor.type_name != "float32" for tensor in tensors):
        return None
    shapes = [tensor.shape for tensor in tensors[: len(site.node.inputs)]]
    options = site.graph.options(site.index).values()
    return source, settings.backend, len(indices), len(tensors), *shapes, *options


def _readable(node: Builtin, source: OpSource) -> Node:
    described = node.describe(source.name)
    for tensor in (*described.inputs, *described.outputs):
        if tensor is not None and tensor.dtype.hasobject and tensor.type_name != "string":
            raise OpError("NumPy lacks its type")
    return described


def has_native_kernels(settings: Settings) -> bool:
    return settings.backend != "numpy" and library.load() is not None
