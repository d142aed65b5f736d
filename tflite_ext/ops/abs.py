from __future__ import annotations

from tflite_ext.contract import Graph, Node
from tflite_ext.ops import twins
from tflite_ext.ops.base import is_quantized
from tflite_ext.ops.sign import SignOp
from tflite_ext.ops.stock_faults import abs_fault
from tflite_ext.tensor import Tensor


class Abs(SignOp):
    """The absolute value. Plain integers wrap, and quantised ones saturate."""

    name = "Abs"
    kind = "abs"

    def lower(self, node: Node, graph: Graph) -> Tensor:
        (x,), (y,) = node.inputs, node.outputs
        if is_quantized(x) and abs_fault(node) is None:
            return graph.builtin("ABS", [x], twins.like(graph, y))
        return super().lower(node, graph)
