"""A precision for each group, as a recipe in ai-edge-quantizer's JSON."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from tflite_ext.model.model import StoredNode
from tflite_ext.quantizing.groups import Group

Precision: TypeAlias = Literal["int8", "16x8", "dynamic range", "float"]
Recipe: TypeAlias = list[dict[str, Any]]

LONGEST_SCOPE = 10_000
ACTIVATION_BITS = {"int8": 8, "16x8": 16}
QUANTIZED: tuple[Precision, ...] = ("int8", "16x8", "dynamic range")


def recipe_for(
    groups: Sequence[Group], precisions: Sequence[Precision], *, integers_only: bool
) -> Recipe:
    """A node that no rule names stays float. So do the inputs and outputs, unless they may not."""
    node_count = sum(len(graph.nodes) for graph in groups[0].nodes[0].model.root.subgraphs)
    rules: Recipe = []
    for precision in QUANTIZED:
        chosen = (group for group, own in zip(groups, precisions, strict=True) if own == precision)
        if nodes := [node for group in chosen for node in group.nodes]:
            is_base = len(nodes) == node_count or (integers_only and not rules)
            regex = ".*" if is_base else f"^(?:{'|'.join(map(_scope, nodes))})$"
            rules.append(_rule(regex, precision))
    if not integers_only:
        rules += [
            {"regex": "^", "operation": end, "algorithm_key": "no_quantize", "op_config": {}}
            for end in ("INPUT", "OUTPUT")
        ]
    return rules


def _scope(node: StoredNode) -> str:
    """The text that the quantiser matches a rule against."""
    indices = node.operator.outputs or node.operator.inputs
    names = "".join(f"{node.graph.tensors[index].name};" for index in indices if index >= 0)
    return re.escape(names[:LONGEST_SCOPE])


def _rule(regex: str, precision: Precision) -> dict[str, Any]:
    config: dict[str, Any] = {
        "weight_tensor_config": _tensor(8, "CHANNELWISE", is_symmetric=True),
        "compute_precision": "INTEGER",
        "explicit_dequantize": False,
    }
    if bits := ACTIVATION_BITS.get(precision):
        config["activation_tensor_config"] = _tensor(bits, "TENSORWISE", is_symmetric=bits == 16)
    return {
        "regex": regex,
        "operation": "*",
        "algorithm_key": "min_max_uniform_quantize",
        "op_config": config,
    }


def _tensor(bits: int, granularity: str, *, is_symmetric: bool) -> dict[str, Any]:
    return {"num_bits": bits, "symmetric": is_symmetric, "granularity": granularity, "dtype": "INT"}
