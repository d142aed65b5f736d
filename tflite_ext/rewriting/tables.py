"""The rewrite that makes one table of a DEQUANTIZE, an elementwise op and a QUANTIZE.

`fusions_in` is the pattern, `table_op` the check, and a `Fusion` the replacement. The table is
filled from the very kernels that would have run the two conversions, since XNNPACK's QUANTIZE
rounds otherwise than the builtin. So no bit of a right result changes.
"""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tflite_ext.authoring.elementwise import broadcast_shape, results_for, varying_operand
from tflite_ext.authoring.function_op import ElementwiseOp
from tflite_ext.core.contract import Node, Op
from tflite_ext.core.errors import OpError, note
from tflite_ext.core.tensor import Array
from tflite_ext.hosts import Site
from tflite_ext.model.editor import ModelEditor
from tflite_ext.model.model import Model, NodeKey
from tflite_ext.model.sites import stored_subgraph
from tflite_ext.ops.base import is_quantized
from tflite_ext.ops.builtins.quantize import safe_limit
from tflite_ext.ops.table import Table, TablePlan, every_value

SHORTEST_VECTOR, LONGEST_VECTOR = 4, 64
TIE = 2**-20  # of the steps from zero: further than float32 can move a value


class Fusion(NamedTuple):
    """The node at `index` gets these tensors, and does the work of the two that it absorbs."""

    subgraph: int
    index: int  # type: ignore[assignment]
    absorbed: tuple[int, int]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class Conversion(NamedTuple):
    """A DEQUANTIZE or QUANTIZE with its kernel, which gives None for values that it refuses.

    One that is not uniform may round in another way after its last whole vector.
    """

    node: Node
    run: Callable[[Array], Array | None]
    is_uniform: bool


@dataclass(eq=False)
class FusedTable(Op):
    """Runs the fused node. The values after the last whole `vector` have a table of their own."""

    operand: int
    table: Table
    tail: Table
    vector: int

    def prepare(self, node: Node) -> TablePlan:
        (y,) = node.outputs
        y.resize(broadcast_shape(node))
        return TablePlan(self.table, y.size, self.operand, self.tail, y.size % self.vector)

    def eval(self, node: Node) -> None:
        node.outputs[0].data[...] = node.plan.apply(node.inputs[self.operand].data)

    def _accepts_kernels(self) -> bool:
        return True


def fusions_in(model: Model, subgraph: int) -> Iterator[Fusion]:
    """Each node between two conversions, where nobody else reads a float tensor."""
    stored, graph = model.root.subgraphs[subgraph], stored_subgraph(model, subgraph)
    signatures = (s for s in model.root.signatures if s.subgraph == subgraph)
    shown = {*stored.outputs, *(port.index for s in signatures for port in s.outputs)}

    def only_reader(site: Site) -> Site | None:
        outputs, readers = site.node.outputs, site.readers()
        is_private = len(outputs) == len(readers) == 1 and outputs[0] not in shown
        return readers[0] if is_private and site.y.type_name == "float32" else None

    def is_conversion(site: Site, name: str, quantized: Sequence[int]) -> bool:
        if site.name != name or len(quantized) != 1 or stored.tensors[quantized[0]].is_variable:
            return False
        tensor = model.tensor(subgraph, quantized[0])
        scales = tensor.quantization.scales if tensor.quantization else ()
        return is_quantized(tensor) and len(scales) == 1 and not tensor.is_constant

    for first in map(graph.site, range(len(graph.nodes))):
        middle = is_conversion(first, "DEQUANTIZE", first.node.inputs) and only_reader(first)
        last = middle and only_reader(middle)
        if middle and last and is_conversion(last, "QUANTIZE", last.node.outputs):
            (source,), (real,) = first.node.inputs, first.node.outputs
            inputs = tuple(source if index == real else index for index in middle.node.inputs)
            ends = first.index, last.index
            yield Fusion(subgraph, middle.index, ends, inputs, tuple(last.node.outputs))


def table_op(
    source: ElementwiseOp, node: Node, dequantize: Conversion, quantize: Conversion
) -> FusedTable | None:
    """The op that does the work of all three nodes, if a table can."""
    operand, dtype = varying_operand(node), dequantize.node.inputs[0].dtype
    if operand is None or not (real := _converted(dequantize, every_value(dtype))):
        return None
    try:
        results = results_for(source.bound_to(node), node, np.concatenate(real[:2]))
    except OpError as error:
        note(f"{node} gets no table, since {error}")
        return None
    if results is None or results.dtype != np.float32:
        return None
    target = quantize.node.outputs[0].quantization
    assert target
    limit = np.float32(safe_limit(target))
    if not (stored := _converted(quantize, results.clip(-limit, limit))):
        return None
    vector, count = max(real.vector, stored.vector), len(real.alone)
    if not {real.vector, stored.vector} <= {1, vector}:
        return None
    table, tail = Table(dtype, stored.in_vectors[:count]), Table(dtype, stored.alone[count:])
    return FusedTable(operand, table, tail, vector)


def with_fusions(
    model: Model, fusions: Sequence[Fusion]
) -> tuple[Model, Callable[[NodeKey], NodeKey]]:
    """The model without the absorbed nodes, and a function that gives any other's new place."""
    gone = sorted((fusion.subgraph, index) for fusion in fusions for index in fusion.absorbed)
    editor = ModelEditor(model)
    for subgraph, index, _, inputs, outputs in fusions:
        nodes = editor.graphs[subgraph].nodes
        nodes[index] = replace(nodes[index], inputs=inputs, outputs=outputs)
    for subgraph, index in reversed(gone):
        del editor.graphs[subgraph].nodes[index]

    def moved(key: NodeKey) -> NodeKey:
        return key[0], key[1] - bisect.bisect(gone, key) + bisect.bisect(gone, (key[0], -1))

    return editor.model() if fusions else model, moved


class _Converted(NamedTuple):
    """What a kernel gives for each value, inside a whole vector of this length and after it."""

    in_vectors: Array
    alone: Array
    vector: int


def _converted(conversion: Conversion, values: Array) -> _Converted | None:
    run: Callable[[Array], Array] = conversion.run  # type: ignore[assignment]
    if (in_vectors := conversion.run(values)) is None:
        return None
    alone = in_vectors.copy()
    if not conversion.is_uniform and (doubtful := _doubtful(conversion.node, values)).any():
        distinct, places = np.unique(values[doubtful], return_inverse=True)
        few = np.array_split(distinct, -(-distinct.size // (SHORTEST_VECTOR - 1)))
        alone[doubtful] = np.concatenate([run(each) for each in few])[places]
    if not (differing := np.flatnonzero(alone != in_vectors)).size:
        return _Converted(in_vectors, alone, 1)
    # One value short of whole vectors, whatever their length.
    row = run(np.full(2 * LONGEST_VECTOR - 1, values[differing[0]]))
    return _Converted(in_vectors, alone, 1 + int(np.sum(row != in_vectors[differing[0]])))


def _doubtful(node: Node, values: Array) -> Array:
    """Where two ways to convert can differ: by a zero point, near a tie, or beyond int32."""
    if node.name == "DEQUANTIZE":
        return np.full(values.shape, node.inputs[0].quantization.zero_point != 0)
    assert node.outputs[0].quantization
    with np.errstate(all="ignore"):
        steps = np.abs(values.astype(float) / node.outputs[0].quantization.scale)
        is_near_a_tie = (np.abs(steps % 1 - 0.5) <= TIE * steps) & (steps < 2**17)
    return np.asarray(is_near_a_tie | ~(steps < 2**30))
