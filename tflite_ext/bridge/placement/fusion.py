"""Making one table of a DEQUANTIZE, an elementwise op and a QUANTIZE.

The op's node is rewired to the quantised tensors. The other two keep their indices, but have no
tensors and do nothing. The table comes from the very kernels that would have run those two, since
XNNPACK's QUANTIZE rounds otherwise than the builtin.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tflite_ext.authoring.elementwise import broadcast_shape, results_for, varying_operand
from tflite_ext.authoring.function_op import ElementwiseOp
from tflite_ext.backends.cpu import library
from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.abi.node import LiveNode
from tflite_ext.bridge.execution.driver import Driver
from tflite_ext.core.contract import Node, Op
from tflite_ext.core.errors import OpError, note
from tflite_ext.core.tensor import Array
from tflite_ext.model.builder import ModelBuilder
from tflite_ext.model.model import Model, tensor_readers
from tflite_ext.ops.base import is_quantized
from tflite_ext.ops.table import Table, TablePlan, every_value

SHORTEST_VECTOR, LONGEST_VECTOR = 4, 64
TIE = 2**-20  # of the steps from zero: further than float32 can move a value

OpenOnXnnpack = Callable[[bytes], Any]
"""Makes an interpreter in which XNNPACK takes every node that it can."""


class Converted(NamedTuple):
    """What a conversion's kernel gives for each value, inside a whole vector and after the last.

    It may round the two differently. `vector` is the number of values in one.
    """

    in_vectors: Array
    alone: Array
    vector: int


@dataclass(eq=False)
class FusedTable(Op):
    """Runs the rewired node. The values after the last whole `vector` have a table of their own."""

    operand: int
    table: Table
    last_table: Table
    vector: int

    def prepare(self, node: Node) -> TablePlan | None:
        (y,) = node.outputs
        y.resize(broadcast_shape(node))
        return None if y.size % self.vector else TablePlan(self.table, y.size, self.operand)

    def eval(self, node: Node) -> None:
        x, y = node.inputs[self.operand].data.ravel(), node.outputs[0].data.reshape(-1)
        whole = x.size - x.size % self.vector
        y[:whole], y[whole:] = self.table.apply(x[:whole]), self.last_table.apply(x[whole:])

    def _accepts_kernels(self) -> bool:
        return True


@dataclass(frozen=True)
class Fusion:
    """Three nodes that can become one, and the op that will run it."""

    dequantize: LiveNode
    middle: LiveNode
    quantize: LiveNode
    op: FusedTable

    def rewire(self) -> None:
        """Give the middle node the outer tensors. The graph's memory must then be planned anew."""
        middle, kernels = self.middle, library.load()
        assert kernels
        (source,), (real,) = self.dequantize.inputs, self.dequantize.outputs
        for index in (real, *middle.outputs):
            middle.graph.tensor_struct(index).data = None
        _connect(middle, [source if i == real else i for i in middle.inputs], self.quantize.outputs)
        for live in (self.dequantize, self.quantize):
            _connect(live, (), ())
            live.hide()
            registration = live.graph.structs_of(live.index)[1]
            registration.prepare, registration.in_place_flags = None, 0
            registration.invoke = structs.address_of(kernels.tfx_nothing)


def find_fusions(
    model: Model,
    nodes: Sequence[LiveNode],
    drivers: Mapping[int, Driver],
    in_xnnpack: Collection[int],
    open_on_xnnpack: OpenOnXnnpack,
) -> Iterator[Fusion]:
    """The fusions that are possible in one subgraph, whose `drivers` are given by node index."""

    def convert(live: LiveNode, values: Array) -> Converted | None:
        if live.index not in in_xnnpack:
            return _on_builtin(live, values)
        results = _on_xnnpack(live.described(), values, open_on_xnnpack)
        return Converted(results, results, 1)

    for first, middle, last in _triples(model, nodes, drivers):
        source = drivers[middle.index].source
        assert isinstance(source, ElementwiseOp)
        node, dtype = middle.described(source.name), first.described().inputs[0].dtype
        operand = varying_operand(node)
        if operand is None or not (real := convert(first, every_value(dtype))):
            continue
        try:
            results = results_for(source.bound_to(node), node, np.concatenate(real[:2]))
        except OpError as error:
            note(f"{node} gets no table, since {error}")
            continue
        if results is None or results.dtype != np.float32 or not (stored := convert(last, results)):
            continue
        vector, count = max(real.vector, stored.vector), len(real.alone)
        if {real.vector, stored.vector} <= {1, vector}:
            tables = Table(dtype, stored.in_vectors[:count]), Table(dtype, stored.alone[count:])
            is_same = np.array_equal(tables[0].results, tables[1].results)
            yield Fusion(
                first, middle, last, FusedTable(operand, *tables, 1 if is_same else vector)
            )


def _triples(
    model: Model, nodes: Sequence[LiveNode], drivers: Mapping[int, Driver]
) -> Iterator[tuple[LiveNode, LiveNode, LiveNode]]:
    """Each elementwise node between two conversions, where nobody else reads a float tensor."""
    graph = nodes[0].graph
    stored = model.root.subgraphs[graph.number]
    signatures = (s for s in model.root.signatures if s.subgraph == graph.number)
    shown = {*stored.outputs, *(port.index for s in signatures for port in s.outputs)}
    readers = tensor_readers(live.inputs for live in nodes)

    def only_reader(live: LiveNode) -> LiveNode | None:
        if len(live.outputs) != 1 or (real := live.outputs[0]) in shown:
            return None
        is_private = len(readers.get(real, ())) == 1 and graph.describe(real).dtype == np.float32
        return nodes[readers[real][0]] if is_private else None

    def is_conversion(live: LiveNode, name: str, quantized: Sequence[int]) -> bool:
        if live.name != name or live.is_custom or live.index in drivers or len(quantized) != 1:
            return False
        tensor = graph.describe(quantized[0])
        if tensor.is_constant or stored.tensors[tensor.index].is_variable or live.unreadable():
            return False
        scales = tensor.quantization.scales if tensor.quantization else ()
        return is_quantized(tensor) and len(scales) == 1

    for first in nodes:
        if is_conversion(first, "DEQUANTIZE", first.inputs) and (middle := only_reader(first)):
            driver, last = drivers.get(middle.index), only_reader(middle)
            is_elementwise = driver and isinstance(driver.source, ElementwiseOp)
            if is_elementwise and last and is_conversion(last, "QUANTIZE", last.outputs):
                yield first, middle, last


def _on_builtin(live: LiveNode, values: Array) -> Converted | None:
    run: Any = live.stock_kernel
    if not run or (in_vectors := run(values)) is None:
        return None
    doubtful, alone = _doubtful(live.described(), values), in_vectors.copy()
    distinct, places = np.unique(values[doubtful], return_inverse=True)
    if distinct.size:
        few = np.array_split(distinct, -(-distinct.size // (SHORTEST_VECTOR - 1)))
        alone[doubtful] = np.concatenate([run(each) for each in few])[places]
    if not (differing := np.flatnonzero(alone != in_vectors)).size:
        return Converted(in_vectors, alone, 1)
    # One value short of whole vectors, whatever their length.
    row = run(np.full(2 * LONGEST_VECTOR - 1, values[differing[0]]))
    return Converted(in_vectors, alone, 1 + int(np.sum(row != in_vectors[differing[0]])))


def _doubtful(node: Node, values: Array) -> Array:
    """Where two ways to convert can differ: by a zero point, near a tie, or beyond int32."""
    if node.name == "DEQUANTIZE":
        return np.full(values.shape, node.inputs[0].quantization.zero_point != 0)
    assert node.outputs[0].quantization
    with np.errstate(all="ignore"):
        steps = np.abs(values.astype(float) / node.outputs[0].quantization.scale)
        is_near_a_tie = (np.abs(steps % 1 - 0.5) <= TIE * steps) & (steps < 2**17)
    return np.asarray(is_near_a_tie | ~(steps < 2**30))


def _on_xnnpack(node: Node, values: Array, open_on_xnnpack: OpenOnXnnpack) -> Array:
    (x,), (y,) = node.inputs, node.outputs
    builder = ModelBuilder()
    source = builder.input("x", values.shape, x.dtype, x.quantization)
    result = builder.tensor(values.shape, y.dtype, y.quantization)
    builder.output(builder.builtin(node.name, [source], result, version=node.version))
    interpreter = open_on_xnnpack(builder.build())
    interpreter.allocate_tensors()
    interpreter.set_tensor(source.index, values)
    interpreter.invoke()
    return np.asarray(interpreter.get_tensor(result.index))


def _connect(live: LiveNode, inputs: Sequence[int], outputs: Sequence[int]) -> None:
    node = live.graph.structs_of(live.index)[0]
    structs.write_ints(node.inputs, inputs)
    structs.write_ints(node.outputs, outputs)
    vars(live).update(inputs=tuple(inputs), outputs=tuple(outputs))
