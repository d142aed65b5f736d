"""Builtins that stand for an op with a name of its own: composites, and custom calls.

We read both as custom nodes. A composite also has a decomposition, a subgraph that computes it.
"""

from __future__ import annotations

import contextlib
from typing import NamedTuple

from tflite_ext.core.errors import OpError
from tflite_ext.model.builtin_options import builtin_options, stored_table
from tflite_ext.model.options import decode_options, encode_options
from tflite_ext.model.schema import OperatorDef

COMPOSITE, CUSTOM_CALL = "STABLEHLO_COMPOSITE", "STABLEHLO_CUSTOM_CALL"


class NamedOp(NamedTuple):
    """What a custom node would hold for the op. `raw_options` are its attributes."""

    name: str
    version: int
    raw_options: bytes
    decomposition: int | None = None


def named_op(builtin: str, operator: OperatorDef) -> NamedOp | None:
    """The op that a node of this builtin stands for, if it is a composite or a custom call."""
    if builtin == COMPOSITE and stored_table(COMPOSITE, operator):
        options = builtin_options(COMPOSITE, operator)
        attributes, subgraph = (
            options["composite_attributes"],
            options["decomposition_subgraph_index"],
        )
        return NamedOp(
            options["name"] or COMPOSITE, max(options["version"], 1), attributes, subgraph
        )
    if builtin == CUSTOM_CALL:
        options = builtin_options(CUSTOM_CALL, operator)
        attributes = options["custom_attributes"]
        if config := options["backend_config"]:
            with contextlib.suppress(OpError):  # an op that reads them is told what is wrong
                attributes = encode_options(
                    {**decode_options(attributes), "backend_config": config}
                )
        return NamedOp(options["call_target_name"] or CUSTOM_CALL, 1, attributes)
    return None
