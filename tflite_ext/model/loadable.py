"""A model in the form that a runtime can load, with every node and tensor at its own index."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from tflite_ext.hosts import Profile
from tflite_ext.model.builtin_options import with_options
from tflite_ext.model.builtins import builtin_code
from tflite_ext.model.composites import COMPOSITE, CUSTOM_CALL
from tflite_ext.model.editor import ModelEditor
from tflite_ext.model.model import Model, NodeKey, StoredNode
from tflite_ext.model.schema import CUSTOM, OperatorDef


def loadable(model: Model, host: Profile, as_custom: Collection[NodeKey] = ()) -> Model:
    """No runtime has custom calls, so they become custom nodes, as do the nodes in `as_custom`.

    Where the host lacks composites, each becomes an IF that always runs the decomposition. It keeps
    the composite's options beside its own, where the host does not look.
    """
    lacking = {CUSTOM_CALL} if host.has_composites else {CUSTOM_CALL, COMPOSITE}
    if lacking.isdisjoint(model.op_names) and not as_custom:
        return model
    editor = ModelEditor(model)
    for node in model.nodes():
        if node.builtin == CUSTOM_CALL or node.key in as_custom:
            editor.graphs[node.subgraph].nodes[node.index] = _as_custom(node, editor)
        elif node.builtin in lacking:
            editor.graphs[node.subgraph].nodes[node.index] = _as_if(node, editor)
    return editor.model()


def _as_custom(node: StoredNode, editor: ModelEditor) -> OperatorDef:
    return OperatorDef(
        opcode_index=editor.code_index(CUSTOM, node.name, node.version),
        inputs=node.operator.inputs,
        outputs=node.operator.outputs,
        custom_options=np.frombuffer(node.raw_options, np.uint8) if node.raw_options else None,
    )


def _as_if(node: StoredNode, editor: ModelEditor) -> OperatorDef:
    always = editor.graphs[node.subgraph].constant(np.array([True]))
    code = editor.code_index(builtin_code("IF"), "", 1)
    operator = replace(
        node.operator, opcode_index=code, inputs=(always.index, *node.operator.inputs)
    )
    branches = dict.fromkeys(("then_subgraph_index", "else_subgraph_index"), node.decomposition)
    return with_options(operator, "IF", branches)
