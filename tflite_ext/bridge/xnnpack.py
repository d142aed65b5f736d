"""The MediaPipe nodes that XNNPACK may take from us, where the native kernels are not built.

XNNPACK knows three of MediaPipe's ops by name, and is then far faster than their NumPy forms. But
it ignores their activations, trusts declared shapes, and has an index format of its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from tflite_ext.contract import Node, Op
from tflite_ext.errors import OpError
from tflite_ext.ops import Convolution2DTransposeBias, MaxPoolingWithArgmax2D, MaxUnpooling2D
from tflite_ext.ops.mediapipe.options import POOL_FIELDS, WindowOptions
from tflite_ext.resolver import OpSource

KNOWN_OPS: dict[str, type[Op]] = {
    op.name: op for op in (Convolution2DTransposeBias, MaxPoolingWithArgmax2D, MaxUnpooling2D)
}


def knows(name: str, source: OpSource | None) -> bool:
    """Whether XNNPACK has a kernel by this name for what our op computes."""
    return source is not None and source is KNOWN_OPS.get(name)


def lendable_groups(
    nodes: Iterable[Node], readers: Mapping[int, Collection[int]], outputs: Collection[int]
) -> list[set[int]]:
    """Groups of node indices that XNNPACK gets right, provided that it takes a group whole.

    `readers` has the nodes that read each tensor, and `outputs` are the subgraph's.
    """
    right = [node for node in nodes if _is_right(node)]
    groups = [{node.index} for node in right if node.name == Convolution2DTransposeBias.name]
    unpools: defaultdict[int, list[Node]] = defaultdict(list)
    for node in right:
        if node.name == MaxUnpooling2D.name and node.inputs[0].index != node.inputs[1].index:
            unpools[node.inputs[1].index].append(node)
    for pool in right:
        if pool.name == MaxPoolingWithArgmax2D.name:
            indices = pool.outputs[1].index
            partners = {
                node.index
                for node in unpools[indices]
                if node.plan.rows == pool.plan.rows and node.plan.columns == pool.plan.columns
            }
            if indices not in outputs and partners == set(readers.get(indices, ())):
                groups.append({pool.index} | partners)
    return groups


def _is_right(node: Node) -> bool:
    try:
        node.plan = KNOWN_OPS[node.name]().prepare(node)
    except OpError:
        return False
    if any(y.shape != y.declared_shape or not y.size for y in node.outputs):
        return False
    axes = (node.plan.rows, node.plan.columns)
    if node.name == Convolution2DTransposeBias.name:
        return all(
            axis.filter >= axis.stride and axis.size == axis.output * axis.stride for axis in axes
        )
    return WindowOptions.parse(node.raw_options, POOL_FIELDS).activation == "NONE" and all(
        axis.filter == axis.stride > 1 and axis.size == axis.output * axis.filter for axis in axes
    )
