"""Sound models that a runtime cannot run, and on which it ends the process or returns nonsense."""

from __future__ import annotations

import math

from tflite_ext.core.errors import printable
from tflite_ext.hosts import Profile
from tflite_ext.model.model import Model, StoredNode
from tflite_ext.model.schema import TYPE_NAMES, TensorDef
from tflite_ext.ops.base import QUANTIZABLE

UPGRADE = "use the latest LiteRT: pip install -U ai-edge-litert"


def refusal(model: Model, host: Profile) -> str | None:
    """Why this runtime must not be given the model, continuing a sentence after its name."""
    for number, subgraph in enumerate(model.root.subgraphs):
        for tensor in () if host.has_block_scales else subgraph.tensors:
            if tensor.quantization and tensor.quantization.block_scales:
                return (
                    f"is newer than {host.name}, which lacks the blockwise quantisation of "
                    f"{TYPE_NAMES[tensor.type]} tensor '{printable(tensor.name)}'; {UPGRADE}"
                )
        for index, operator in enumerate(subgraph.nodes):
            if model.op_names[operator.opcode_index] in ("ADD", "SUB", "CONV_2D"):
                node = StoredNode(model, number, index)
                if problem := _problem(node, host):
                    return f"would crash {host.name}: {node} {problem}"
    return None


def _problem(node: StoredNode, host: Profile) -> str | None:
    operator, tensors = node.operator, node.graph.tensors
    operands = [tensors[index] for index in (*operator.inputs[:2], *operator.outputs)]
    if len(operands) != 3 or node.is_custom:
        return None
    if node.name == "CONV_2D":
        return _group_problem(*operands[:2]) if host.dies_on_more_groups_than_filters else None
    return _scale_problem(operands, is_bounded=node.name in host.dies_on_small_result_scale)


def _scale_problem(operands: list[TensorDef], *, is_bounded: bool) -> str | None:
    type_name = TYPE_NAMES[operands[-1].type]
    if type_name not in QUANTIZABLE:
        return None
    stored = [tensor.quantization.scale if tensor.quantization else None for tensor in operands]
    a, b, result = scales = [float(s[0]) if s is not None and len(s) == 1 else 0.0 for s in stored]
    if not any(scales) and not any(s is not None and len(s) > 1 for s in stored):
        return None
    # The kernel shifts its inputs left by this much, and insists on a last factor below 1.
    headroom = (2**15 if type_name == "int16" else 2**20) if is_bounded else math.inf
    if all(0 < scale < math.inf for scale in scales) and 2 * max(a, b) < headroom * result:
        return None
    return f"cannot combine scales {a:.3g} and {b:.3g} into {result:.3g}"


def _group_problem(x: TensorDef, weights: TensorDef) -> str | None:
    if len(x.shape) != 4 or len(weights.shape) != 4 or not weights.shape[3]:
        return None
    groups, rest = divmod(x.shape[3], weights.shape[3])
    if not rest and groups > weights.shape[0] > 0:
        return f"has {groups} groups of channels, but {weights.shape[0]} filters"
    return None
