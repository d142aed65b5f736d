"""Which of our nodes an exported library can hold, and what it must know of each."""

from __future__ import annotations

import ctypes
import functools
import re
import zlib
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from tflite_ext.backends.base import kernel_maker
from tflite_ext.backends.cpu.instruction_sets import AVX2, AVX512, NEON, SSE2
from tflite_ext.backends.cpu.recipe import Recipe, Target
from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.abi.node import LiveNode
from tflite_ext.bridge.interpreters.session import Session
from tflite_ext.bridge.placement.fusion import FusedTable
from tflite_ext.bridge.placement.record import NodeRecord
from tflite_ext.core.c_kernel import CKernel
from tflite_ext.core.contract import Node, node_label
from tflite_ext.core.tensor import Tensor
from tflite_ext.exporting.checksums import content_crc, quantization_crc
from tflite_ext.exporting.two_tables import two_tables
from tflite_ext.model.builtins import OPTIONS_TABLES
from tflite_ext.model.model import NodeKey, StoredNode
from tflite_ext.model.schema import CUSTOM
from tflite_ext.ops.registry import shipped_builtin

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
    absorbed: tuple[int, ...]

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


def select_nodes(session: Session, entry_points: set[int]) -> Selection:
    """For a session that has run each of the subgraphs in `entry_points`."""
    selection, model = Selection(), session.entry.model
    first_sized_in_run = functools.cache(lambda number: _first_sized_in_run(session, number))
    for record in session.claimed:
        live = session.extension.offers.nodes[record.subgraph][record.index]
        node, registration = live.graph.structs_of(live.index)
        may_vary = record.index >= first_sized_in_run(record.subgraph)
        role: Role = "REPLACES"
        if registration.builtin_code != CUSTOM:
            is_fixed = record.subgraph in entry_points and not may_vary
            role = "STANDS_IN" if is_fixed else "STANDS_IN_IF_IT_FITS"
        stored, kernel = model.node(record.key), _native_kernel(record)
        options = _options(stored, node.builtin_data)
        if role != "REPLACES" and (isinstance(kernel, str) or options is None):
            continue
        if isinstance(kernel, str):
            if record.is_custom or record.source.overrides_stock:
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
        selection.planned.append(
            PlannedNode(stored, record.node, kernel, role, options, record.absorbed)
        )
    return selection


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
    if isinstance(op, FusedTable) and node.plan is None:
        return two_tables(op, node)
    if record.backend == "cpu" and not op._accepts_kernels():
        return "its kernel is machine code in this process, with no C source"
    write_recipe = kernel_maker(node.plan, "cpu") if op._accepts_kernels() else None
    if write_recipe is None or any(y.is_dynamic for y in node.outputs):
        return "it runs in Python"
    recipes = {name: write_recipe(node.plan, target) for name, target in TARGETS.items()}
    if None in recipes.values():
        return f"it runs in Python for {node.outputs[0]!r}"
    return recipes


def _options(stored: StoredNode, builtin_data: int | None) -> bytes | None:
    if stored.is_custom:
        return stored.raw_options
    if not builtin_data:
        return b""
    if not shipped_builtin(stored.name):
        return None
    # The C struct of each of these starts with the schema's fields, and has no padding among them.
    options = OPTIONS_TABLES[stored.name].options.values()
    return ctypes.string_at(builtin_data, sum(1 if o.type == "bool" else 4 for o in options))


def _first_sized_in_run(session: Session, subgraph: int) -> int:
    """The index of the first node that reads a tensor whose size a run can change."""

    def reads_one(live: LiveNode) -> bool:
        tensors = (live.graph.tensor_struct(index) for index in live.inputs if index >= 0)
        return any(tensor.allocation_type == structs.DYNAMIC for tensor in tensors)

    nodes = session.extension.offers.nodes[subgraph]
    return next((live.index for live in nodes if reads_one(live)), len(nodes))
