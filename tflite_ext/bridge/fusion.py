"""Making one table of a DEQUANTIZE, an elementwise op and a QUANTIZE.

The op's node is rewired to the quantised tensors. The other two keep their indices, but have no
tensors and do nothing. The table comes from the very kernels that would have run those two, since
XNNPACK's QUANTIZE rounds otherwise than the builtin.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tflite_ext.backends.cpu import library
from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.abi.node import LiveNode
from tflite_ext.bridge.driver import Driver
from tflite_ext.contract import Node, Op
from tflite_ext.elementwise import broadcast_shape, results_for, varying_operand
from tflite_ext.errors import Notice, OpError
from tflite_ext.function_op import ElementwiseOp
from tflite_ext.model.builder import ModelBuilder
from tflite_ext.model.model import Model, tensor_readers
from tflite_ext.ops.base import is_quantized
from tflite_ext.ops.table import Table, TablePlan, every_value
from tflite_ext.tensor import Array

SHORTEST_VECTOR, LONGEST_VECTOR = 4, 64
TIE = 2**-20  # of the steps from zero: further than float32 can move a value

OpenOnXnnpack = Callable[[bytes], Any]
"""Makes an interpreter in which XNNPACK takes every node that it can."""


@dataclass
class FusedTable(Op):
    """Runs the rewired node. The values after the last whole `vector` have a table of their own."""

    operand: int
    table: Table
    vector: int
    last_table: Table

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
        """The graph's memory must be planned anew before it runs."""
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
    """In one subgraph, whose `drivers` are given by node index."""

    def convert(live: LiveNode, values: Array) -> Array | None:
        if live.index in in_xnnpack:
            return _on_xnnpack(live.described(), values, open_on_xnnpack)
        return live.stock_kernel(values) if live.stock_kernel else None

    for first, middle, last in _triples(model, nodes, drivers):
        source = drivers[middle.index].source
        assert isinstance(source, ElementwiseOp)
        node, dtype = middle.described(source.name), first.described().inputs[0].dtype
        if (operand := varying_operand(node)) is None:
            continue
        if (real := convert(first, every_value(dtype))) is None:
            continue
        try:
            results = results_for(source.bound_to(node), node, real)
        except OpError as error:
            warnings.warn(f"{node} gets no table, since {error}", Notice, 1)
            continue
        if results is None or results.dtype != np.float32:
            continue
        if (stored := convert(last, results)) is None:
            continue
        rest = (1, stored) if last.index in in_xnnpack else _last_values(last, results, stored)
        op = FusedTable(operand, Table(dtype, stored), rest[0], Table(dtype, rest[1]))
        yield Fusion(first, middle, last, op)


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


def _last_values(live: LiveNode, real: Array, in_vectors: Array) -> tuple[int, Array]:
    """A build's QUANTIZE may round whole vectors in one way, and the values left in another.

    This gives the length of a vector and that other rounding. They can differ only near a tie,
    or beyond int32.
    """
    quantization, run = live.described().outputs[0].quantization, live.stock_kernel
    assert quantization and run
    with np.errstate(all="ignore"):
        steps = np.abs(real.astype(float) / quantization.scale)
        is_near_a_tie = (np.abs(steps % 1 - 0.5) <= TIE * steps) & (steps < 2**17)
    doubtful = is_near_a_tie | ~(steps < 2**30)
    distinct, places = np.unique(real[doubtful], return_inverse=True)
    alone = in_vectors.copy()
    if distinct.size:
        few = np.array_split(distinct, -(-distinct.size // (SHORTEST_VECTOR - 1)))
        results: list[Any] = [run(values) for values in few]
        alone[doubtful] = np.concatenate(results)[places]
    if not (differing := np.flatnonzero(alone != in_vectors)).size:
        return 1, in_vectors
    # One value short of whole vectors, whatever their length.
    row = run(np.full(2 * LONGEST_VECTOR - 1, real[differing[0]]))
    return 1 + int(np.sum(row != in_vectors[differing[0]])), alone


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
