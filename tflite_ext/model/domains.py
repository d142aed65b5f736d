"""Which values of a model's inputs its nodes can use, such as indices that stay in a table."""

from __future__ import annotations

import contextlib
from typing import NamedTuple

from tflite_ext.model.model import Model, StoredNode, quantization_of
from tflite_ext.model.schema import DTYPES


class Domain(NamedTuple):
    """The whole numbers from `low` to `high`, or else exactly `values`, if those are given."""

    low: int
    high: int
    is_sorted: bool = False
    values: tuple[int, ...] = ()

    def __and__(self, other: Domain) -> Domain:
        high = min(self.high, other.high)
        low = min(max(self.low, other.low), high)
        return Domain(low, high, self.is_sorted or other.is_sorted, self.values or other.values)


ZERO, BIT, ONE = Domain(0, 0), Domain(0, 1), Domain(1, 1)
LENGTH, SMALL = Domain(1, 8), Domain(0, 3)
# By op, with TensorFlow's names spelled as the builtins' are, and by the input's position.
FIXED: dict[str, dict[int, Domain]] = {
    "RANGE": {0: BIT, 1: Domain(2, 16), 2: Domain(1, 2)},
    "SLICE": {1: ZERO, 2: ONE},
    "STRIDEDSLICE": {1: ZERO, 2: LENGTH, 3: ONE},
    "TILE": {1: Domain(1, 3)},
    "MIRRORPAD": {1: BIT},
    "ONEHOT": {1: LENGTH},
    "SPLIT": {0: ZERO},
    "SEGMENTSUM": {1: Domain(0, 1, is_sorted=True)},
    "TENSORLISTRESERVE": {1: LENGTH},
    **{op: {1: SMALL} for op in ("PAD", "PADV2", "POW", "RIGHTSHIFT", "LEFTSHIFT")},
    **{op: {0: LENGTH, 1: LENGTH} for op in ("BINCOUNT", "DENSEBINCOUNT")},
    **{op: {1: BIT} for op in ("TENSORLISTGETITEM", "TENSORLISTSETITEM", "TENSORLISTGATHER")},
    **{op: {1: ZERO} for op in ("ARGMAX", "ARGMIN", "CUMSUM", "EXPANDDIMS", "REVERSEV2")},
    **{op: {1: ZERO} for op in ("MEAN", "SUM", "REDUCEMAX", "REDUCEMIN", "REDUCEPROD")},
    **{op: {1: ZERO} for op in ("REDUCEANY", "REDUCEALL")},
    **{op: {2: LENGTH} for op in ("NONMAXSUPPRESSIONV4", "NONMAXSUPPRESSIONV5")},
    **{op: {1: LENGTH} for op in ("DIV", "FLOORDIV", "FLOORMOD")},
    "MULTINOMIAL": {1: LENGTH},
    "EMBEDDINGLOOKUPSPARSE": {0: BIT, 1: ZERO, 2: LENGTH},
    "DYNAMICUPDATESLICE": {2: SMALL},
    "CROPANDRESIZE": {2: ZERO, 3: LENGTH},
    "CTCGREEDYDECODER": {1: ONE},
}
# The input that gives the output's shape, and the axes that it gives.
SHAPES = {
    **dict.fromkeys(("FILL", "RANDOMUNIFORM", "RANDOMSTANDARDNORMAL"), (0, slice(None))),
    **dict.fromkeys(("RESHAPE", "BROADCASTTO", "SPARSETODENSE"), (1, slice(None))),
    **dict.fromkeys(("RESIZEBILINEAR", "RESIZENEARESTNEIGHBOR"), (1, slice(1, 3))),
    "SCATTERND": (2, slice(None)),
    "TRANSPOSECONV": (0, slice(None)),
}
# Ops whose result holds only values of their first input, or of any input.
MOVES_FIRST = (
    *("CAST", "RESHAPE", "SQUEEZE", "EXPANDDIMS", "TRANSPOSE", "SLICE", "STRIDEDSLICE", "GATHER"),
    *("TILE", "BROADCASTTO", "UNPACK", "IDENTITY"),
)
MOVES_ALL = ("PACK", "CONCATENATION")
READS_NO_VALUES = ("SHAPE", "RANK", "SIZE", "ZEROSLIKE", "ARGMAX", "ARGMIN", "WHERE")


def input_domains(model: Model, subgraph: int) -> dict[int, Domain]:
    """For each tensor whose values matter, their domain. Needs pass back from node to node."""
    found: dict[int, dict[int, Domain]] = {}

    def of_subgraph(number: int) -> dict[int, Domain]:
        if number in found:
            return found[number]
        domains = found[number] = {}
        for node in reversed(list(model.nodes(number))):
            inputs = node.operator.inputs
            needs = _needs(node, [domains[y] for y in node.operator.outputs if y in domains])
            for called in node.called_subgraphs:
                inner, ports = of_subgraph(called), model.root.subgraphs[called].inputs
                first = len(inputs) - len(ports)  # an IF keeps its condition to itself
                needs += [(n, inner[x]) for n, x in enumerate(ports, first) if x in inner]
            for position, domain in needs:
                if 0 <= position < len(inputs):
                    domains[inputs[position]] = domain & domains.get(inputs[position], domain)
        return domains

    return of_subgraph(subgraph)


def _needs(node: StoredNode, of_outputs: list[Domain]) -> list[tuple[int, Domain]]:
    """By the position of the input: the node's own needs, and those that pass through it."""
    op = node.name.removeprefix("Flex").replace("_", "").upper()
    positions = range(len(node.operator.inputs))
    integers = [n for n in positions if op == "RANGE" or _holds_integers(node, n)]
    own = dict(FIXED.get(op, {}))
    # A node with the wrong operands is for the runtime to refuse, in its own words.
    with contextlib.suppress(IndexError, ValueError):
        own.update(_by_shapes(node, op) if integers else ())
    needs = [(position, own[position]) for position in integers if position in own]
    for domain in () if op in READS_NO_VALUES else of_outputs:
        if op in MOVES_FIRST:
            needs.append((0, domain))
        elif op in ("SELECT", "SELECTV2"):
            needs += [(position, domain) for position in _chosen_from(node)]
        elif op in MOVES_ALL:
            needs += [(position, domain._replace(values=())) for position in positions]
        else:  # whatever is computed, the least values are the likeliest to stay in bounds
            least = Domain(domain.low, min(domain.low + 1, domain.high))
            needs += [(position, least) for position in integers if position not in own]
    return needs


def _chosen_from(select: StoredNode) -> tuple[int, ...]:
    """Keras wraps negative indices with where(x < 0, x + n, x), which leaves ours as they are."""
    inputs = select.operator.inputs
    for index in range(max(0, select.index - 3), select.index):
        test = select.model.node((select.subgraph, index))
        operands = test.operator.outputs + test.operator.inputs[:1]
        if test.name == "LESS" and operands == inputs[::2]:
            return (2,)
    return 1, 2


def _holds_integers(node: StoredNode, position: int) -> bool:
    tensor = node.graph.tensors[node.operator.inputs[position]]
    is_integer = tensor.type in DTYPES and DTYPES[tensor.type].kind in "iu"
    return is_integer and quantization_of(tensor) is None


def _by_shapes(node: StoredNode, op: str) -> list[tuple[int, Domain]]:
    tensors = node.graph.tensors
    shapes = [tensors[index].shape for index in node.operator.inputs]
    result = tensors[node.operator.outputs[0]]
    options = node.builtin_options
    if op in SHAPES:
        position, axes = SHAPES[op]
        indices = [(0, _below(min(result.shape)))] if op in ("SCATTERND", "SPARSETODENSE") else []
        return [(position, LENGTH._replace(values=result.shape[axes])), *indices]
    if op == "GATHER":
        return [(1, _below(shapes[0][options.get("axis", 0)]))]
    if op == "GATHERND" or op.startswith("TENSORSCATTER"):
        return [(1, _below(min(shapes[0][: shapes[1][-1]])))]
    if op == "EMBEDDINGLOOKUP":
        return [(0, _below(shapes[1][0]))]
    if op == "ONEHOT":
        return [(0, _below(result.shape[options.get("axis", -1)]))]
    if op.startswith("UNSORTEDSEGMENT"):
        rows = max(result.shape[0], 1)
        return [(1, _below(rows)), (2, Domain(rows, rows))]
    if op == "TOPKV2":
        return [(1, Domain(1, shapes[0][-1]))]
    if op == "REVERSESEQUENCE":
        return [(1, Domain(1, shapes[0][options.get("seq_dim", 0)]))]
    if op == "TRANSPOSE":
        return [(1, ZERO._replace(values=tuple(range(len(shapes[0])))))]
    if op == "SPARSESOFTMAXCROSSENTROPYWITHLOGITS":
        return [(1, _below(shapes[0][-1]))]
    return []


def _below(size: int) -> Domain:
    return Domain(0, max(size - 1, 0))
