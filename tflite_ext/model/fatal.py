"""Builtin nodes on which stock ends the process, where it should return an error."""

from __future__ import annotations

import math

from tflite_ext.model.model import StoredNode, quantization_of
from tflite_ext.model.schema import TYPE_NAMES, TensorDef


def fatal_problem(node: StoredNode) -> str | None:
    if node.is_custom or node.name not in ("ADD", "SUB", "CONV_2D"):
        return None
    indices = (*node.operator.inputs[:2], *node.operator.outputs)
    if len(indices) != 3:
        return None
    a, b, result = (node.graph.tensors[index] for index in indices)
    return _group_problem(a, b) if node.name == "CONV_2D" else _scale_problem(a, b, result)


def _scale_problem(*operands: TensorDef) -> str | None:
    type_name = TYPE_NAMES[operands[-1].type]
    found = [quantization_of(tensor) for tensor in operands]
    if type_name not in ("int8", "uint8", "int16") or not any(found):
        return None
    a, b, result = scales = [q.scales[0] if q and not q.is_per_axis else 0.0 for q in found]
    headroom = 2**15 if type_name == "int16" else 2**20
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
