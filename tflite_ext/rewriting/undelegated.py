"""The rewrite that keeps a builtin from every delegate, in a host that has none of our code.

No runtime offers a delegate a subgraph whose name starts with `VALIDATION:`. So the node moves
into one, and an IF that always holds takes its place and index.
"""

from __future__ import annotations

from collections.abc import Iterable

from tflite_ext.model.editor import ModelEditor
from tflite_ext.model.model import Model, NodeKey
from tflite_ext.model.parts import renumbered, used_tensors, with_moved_scales


def undelegated(model: Model, keys: Iterable[NodeKey]) -> Model:
    editor = ModelEditor(model)
    for subgraph, index in keys:
        outer, inner = editor.graphs[subgraph], editor.add_graph(f"VALIDATION:{subgraph}:{index}")
        node = outer.nodes[index]
        used = sorted(used_tensors(outer.tensors, [node]))
        places = {old: new for new, old in enumerate(used)}
        fed = [n for n in used if n in node.inputs and not model.is_constant(outer.tensors[n])]
        inner.tensors = [with_moved_scales(outer.tensors[n], places) for n in used]
        inner.nodes = [renumbered(node, places)]
        inner.inputs, inner.outputs = [places[n] for n in fed], [places[n] for n in node.outputs]
        branch = len(editor.graphs) - 1
        outer.add_builtin(
            "IF",
            [outer.constant([True]), *(model.tensor(subgraph, n) for n in fed)],
            [model.tensor(subgraph, n) for n in node.outputs],
            {"then_subgraph_index": branch, "else_subgraph_index": branch},
        )
        outer.nodes[index] = outer.nodes.pop()
    return editor.model()
