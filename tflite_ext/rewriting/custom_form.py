"""The reverse of a twin: a model with our custom nodes in place of the builtins that they match."""

from __future__ import annotations

from dataclasses import dataclass

from tflite_ext.authoring.resolver import instantiate
from tflite_ext.core.errors import OpError
from tflite_ext.hosts import Profile
from tflite_ext.model.editor import ModelEditor
from tflite_ext.model.model import Model, NodeKey
from tflite_ext.ops.registry import shipped_builtin


@dataclass(frozen=True)
class CustomForm:
    """A model whose `replaced` builtins became custom. `refused` says why others did not."""

    model: Model
    replaced: list[NodeKey]
    refused: dict[NodeKey, str]


def custom_form(model: Model, host: Profile) -> CustomForm:
    replaced, refused = [], {}
    editor = ModelEditor(model)
    for stored in model.nodes():
        source = None if stored.is_custom else shipped_builtin(stored.name)
        if source is None or source.name == source.builtin:  # no custom node has such a name
            continue
        node, graph = stored.described(host), editor.graphs[stored.subgraph]
        try:
            # With dynamic dimensions, the declared shapes say nothing about the real ones.
            if all(x and (-1 not in x.shape_signature or x.dtype.hasobject) for x in node.inputs):
                instantiate(source).prepare(node)
        except OpError as error:
            refused[stored.key] = str(error)
            continue
        graph.add_custom(node.name, node.inputs, node.outputs, node.options)
        graph.nodes[stored.index] = graph.nodes.pop()
        replaced.append(stored.key)
    if replaced:
        model = editor.model(f"the rewritten {model.label}")
    return CustomForm(model, replaced, refused)
