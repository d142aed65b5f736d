"""Carrying out the rewrite of `rewriting/tables.py` in a live interpreter.

No node moves. The op's node gets the quantised tensors, and the two conversions do nothing.
"""

from __future__ import annotations

from collections.abc import Iterator

from tflite_ext.authoring.function_op import ElementwiseOp
from tflite_ext.bridge.abi.graph import LiveGraph
from tflite_ext.bridge.abi.live_model import LiveModel
from tflite_ext.bridge.abi.node import LiveNode
from tflite_ext.bridge.placement.placer import Placer
from tflite_ext.bridge.placement.rules import Placement
from tflite_ext.bridge.stock.xnnpack import Xnnpack
from tflite_ext.rewriting.tables import Conversion, fusions_in, table_op


def fuse(graphs: list[LiveGraph], placer: Placer, live: LiveModel, xnnpack: Xnnpack) -> bool:
    """Fuse what can be fused. True if there was anything, and the graphs need allocating."""
    if xnnpack.is_beside_another_delegate:
        return False
    answers = [answer for graph in graphs for answer in _answers(graph, placer, live, xnnpack)]
    placer.act(answers)
    for node, placement in answers:
        assert placement.fusion
        if placement.how == "fused":
            node.skip()
        else:
            node.rewire(placement.fusion.inputs, placement.fusion.outputs)
    if answers:
        xnnpack.lift(failed=[node.graph for node, _ in answers])  # which plans their memory anew
    return bool(answers)


def _answers(
    graph: LiveGraph, placer: Placer, live: LiveModel, xnnpack: Xnnpack
) -> Iterator[tuple[LiveNode, Placement]]:
    assert placer.model
    nodes, held = live.nodes[graph.number], live.held(graph, by_xnnpack=True)

    def conversion(node: LiveNode) -> Conversion:
        described = node.described()
        if node.index in held:
            return Conversion(described, xnnpack.kernel_of(described), is_uniform=True)
        (x,), (y,), stock = described.inputs, described.outputs, node.stock_kernel
        return Conversion(
            described, lambda values: stock.on([x.holding(values)], y) if stock else None, False
        )

    for fusion in fusions_in(placer.model, graph.number):
        middle, ends = nodes[fusion.index], [nodes[index] for index in fusion.absorbed]
        placed = placer.placements[middle.key]
        is_free = all(placer.placements[end.key].how != "replace" for end in ends)
        is_free &= middle not in placer.edited
        if not (is_free and placed.how == "replace" and isinstance(placed.source, ElementwiseOp)):
            continue
        node = middle.described(placed.source.name)
        if op := table_op(placed.source, node, *map(conversion, ends)):
            reason = f"{placed.reason}, in one table with its DEQUANTIZE and QUANTIZE"
            yield middle, Placement(reason, "replace", placed.source, op, fusion=fusion)
            reason = f"in one table with {node.name}"
            yield from ((n, Placement(reason, "fused", placed.source, fusion=fusion)) for n in ends)
