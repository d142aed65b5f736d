"""Which of our nodes an exported library can hold, and what it must know of each."""

from __future__ import annotations

import functools
import re
import zlib
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from tflite_ext.backends.base import kernel_maker
from tflite_ext.backends.cpu.instruction_sets import AVX2, AVX512, NEON, SSE2
from tflite_ext.backends.cpu.recipe import Recipe, Target
from tflite_ext.bridge.interpreters.session import Session
from tflite_ext.bridge.placement.record import NodeRecord
from tflite_ext.core.c_kernel import CKernel
from tflite_ext.core.contract import Node, node_label
from tflite_ext.core.tensor import Tensor
from tflite_ext.exporting.checksums import content_crc, quantization_crc
from tflite_ext.model.model import Model, NodeKey, StoredNode
from tflite_ext.ops.builtins.base import BuiltinOp
from tflite_ext.rewriting.tables import Fusion, with_fusions

MOST_THREADS = 32
"""Plans are made for this many, and a host that has fewer lowers their `threads`."""
TARGETS = {
    name: Target(isa, MOST_THREADS)
    for name, isa in {"sse2": SSE2, "avx2": AVX2, "avx512": AVX512, "neon": NEON}.items()
}

Role: TypeAlias = Literal["REPLACES", "STANDS_IN", "STANDS_IN_IF_IT_FITS"]
"""As in plugin/plan.h."""
NativeKernel: TypeAlias = dict[str, Recipe] | CKernel
"""A recipe for each of `TARGETS`, or a user's C."""


@dataclass(frozen=True, eq=False)
class PlannedNode:
    """A node that the library holds.

    `options` are those that the library compares, or None for a builtin whose struct is unknown.
    """

    stored: StoredNode
    node: Node
    kernel: NativeKernel
    role: Role
    options: bytes | None
    fusion: Fusion | None
    stands_by: bool
    """Whether XNNPACK runs it under the exporting runtime."""

    @property
    def label(self) -> str:
        return node_label(self.node.name, self.stored.index, self.stored.subgraph)

    @property
    def operands(self) -> tuple[Tensor | None, ...]:
        return (*self.node.inputs, *self.node.outputs)

    @property
    def c_name(self) -> str:
        subgraph, index = self.stored.key
        return f"node_{index}" + (f"_of_{subgraph}" if subgraph else "")

    @functools.cached_property
    def exported_name(self) -> str:
        """LiteRT's C API shows a kernel neither its node nor its scales, so the name tells both."""
        stored = self.stored
        seen = [
            x and (x.type_name, x.shape, quantization_crc(x), content_crc(x)) for x in self.operands
        ]
        options = stored.raw_options if stored.is_custom else dict(stored.builtin_options)
        crc = zlib.crc32(ascii((stored.name, options, seen)).encode())
        name = re.sub(r"[^A-Za-z0-9_]", "_", stored.name)[:64]
        return f"tflite_ext:{name}:{self.c_name}:{crc:08x}"


@dataclass
class Selection:
    """What becomes of our nodes. `without_kernel` says why each of those cannot go in."""

    planned: list[PlannedNode] = field(default_factory=list)
    without_kernel: dict[NodeKey, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    undelegated: list[NodeKey] = field(default_factory=list)
    """The builtins that stock's own kernels must run, since XNNPACK gets them wrong."""


def select_nodes(session: Session, entry_points: set[int], processor: str) -> Selection:
    """For a session that has run each of the subgraphs in `entry_points`."""
    selection, model, placements = Selection(), session.entry.model, session.placements
    for record in session.claimed:
        may_vary, placement = record.has_late_shapes, record.placement
        role: Role = "REPLACES"
        if placement.how == "stand in" and not placement.avoids_xnnpack:
            is_fixed = record.subgraph in entry_points and not (may_vary or placement.fault)
            role = "STANDS_IN" if is_fixed else "STANDS_IN_IF_IT_FITS"
        stored, kernel = model.node(record.key), _native_kernel(record)
        options = record.options_struct
        if role != "REPLACES" and (isinstance(kernel, str) or options is None):
            continue
        if role != "REPLACES" and processor == "aarch64" and _yields_to_neon(record):
            continue
        if isinstance(kernel, str):
            if (
                record.is_custom
                or record.source.overrides_stock
                or (placement.fault and record.node)
            ):
                selection.without_kernel[record.key] = kernel
            else:
                selection.notes.append(f"{record.label} is left to stock, since {kernel}")
            continue
        if role == "REPLACES" and may_vary:
            selection.notes.append(
                f"the shapes of {record.label} are known only during a run; "
                "the library refuses any but those of these inputs"
            )
        assert record.node
        is_held = bool(placements[record.key].delegate)
        selection.planned.append(
            PlannedNode(stored, record.node, kernel, role, options, placement.fusion, is_held)
        )
    ours = {planned.stored.key for planned in selection.planned}
    kept = (key for key, answer in placements.items() if answer.avoids_xnnpack and answer.fault)
    selection.undelegated = [key for key in kept if key not in ours]
    return selection


def _yields_to_neon(record: NodeRecord) -> bool:
    op, node = record.op, record.node
    return isinstance(op, BuiltinOp) and node is not None and op.yields_to_neon(node)


def _native_kernel(record: NodeRecord) -> NativeKernel | str:
    """The kernel, or why there is none."""
    node, op = record.node, record.op
    if node is None or op is None:
        return "no run reaches it, so its shapes are unknown"
    for tensor in filter(None, (*node.inputs, *node.outputs)):
        if tensor.dtype.hasobject:
            return f"C kernels cannot take its {tensor.type_name} tensor"
    if isinstance(node.plan, CKernel):
        return node.plan
    if record.backend == "cpu" and not op._accepts_kernels():
        return "its kernel is machine code in this process, with no C source"
    write_recipe = kernel_maker(node.plan, "cpu") if op._accepts_kernels() else None
    if write_recipe is None or any(y.is_dynamic for y in node.outputs):
        return "it runs in Python"
    recipes = {name: write_recipe(node.plan, target) for name, target in TARGETS.items()}
    if None in recipes.values():
        return f"it runs in Python for {node.outputs[0]!r}"
    return recipes


def fused(model: Model, nodes: list[PlannedNode]) -> tuple[Model, list[PlannedNode]]:
    """The model with the tables that the interpreter made, and the nodes at their new places."""
    rewritten, moved = with_fusions(model, [node.fusion for node in nodes if node.fusion])
    return rewritten, [replace(n, stored=rewritten.node(moved(n.stored.key))) for n in nodes]
