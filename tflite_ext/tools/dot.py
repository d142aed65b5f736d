"""A model's graph for Graphviz, drawn from what `inspect` found."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from tflite_ext.core.errors import printable
from tflite_ext.model.model import Model

Facts = dict[str, Any]

COLOURS = {"tflite_ext": "#b7e4c7", "XNNPACK": "#cfe2ff", "stock": "#fff3cd", "nobody": "#f8b4b4"}
LINE_WIDTH = 40
LONGEST_TEXT = 120


def dot_text(model: Model, nodes: Sequence[Facts]) -> str:
    """Nodes are coloured by who runs them, and each subgraph is a cluster."""
    by_subgraph = defaultdict(list)
    for node in nodes:
        by_subgraph[node["subgraph"]].append(node)
    lines = [
        "digraph model {",
        "  compound=true",
        "  graph [fontname=sans, fontsize=11]",
        '  node [fontname=sans, fontsize=10, shape=box, style="rounded,filled", fillcolor=white]',
        "  edge [fontname=sans, fontsize=9]",
        "  subgraph cluster_legend {",
        '    label="runs on"',
        *(f'    {runner} [fillcolor="{colour}"]' for runner, colour in COLOURS.items()),
        "  }",
    ]
    for number in range(len(model.root.subgraphs)):
        lines.append(f"  subgraph cluster_{number} {{")
        lines += (f"    {line}" for line in _subgraph(model, number, by_subgraph[number]))
        lines.append("  }")
    for node in nodes:
        for called in model.node((node["subgraph"], node["index"])).called_subgraphs:
            if by_subgraph[called]:
                target = _id(by_subgraph[called][0])
                lines.append(f"  {_id(node)} -> {target} [style=dashed, lhead=cluster_{called}]")
    return "\n".join([*lines, "}", ""])


def _subgraph(model: Model, number: int, nodes: Sequence[Facts]) -> Iterator[str]:
    graph = model.root.subgraphs[number]
    yield f"label={_label(f'subgraph {number}', graph.name)}"
    sources: dict[int, str] = {}

    def edge(index: int, target: str) -> str:
        tensor = model.tensor(number, index)
        described = f" {tensor.type_name}{list(tensor.shape_signature)}"
        return f"{sources[index]} -> {target} [label={_label(described)}]"

    for position, index in enumerate(graph.inputs):
        sources[index] = f"input_{number}_{position}"
        yield f"{sources[index]} [shape=ellipse, label={_label(graph.tensors[index].name)}]"
    for node in nodes:
        options = ", ".join(_cut(f"{k}={v}") for k, v in (node["options"] or {}).items())
        label = _label(f"{node['index']}: {node['op']}", _cut(node["name"]), options)
        colour = COLOURS[node["delegate"] or node["runs_on"]]
        yield f'{_id(node)} [label={label}, fillcolor="{colour}"]'
        read = (tensor["index"] for tensor in node["inputs"] if tensor)
        yield from (edge(index, _id(node)) for index in read if index in sources)
        sources |= {tensor["index"]: _id(node) for tensor in node["outputs"]}
    for position, index in enumerate(graph.outputs):
        output = f"output_{number}_{position}"
        yield f"{output} [shape=ellipse, label={_label(graph.tensors[index].name)}]"
        if index in sources:
            yield edge(index, output)


def _id(node: Facts) -> str:
    return f"node_{node['subgraph']}_{node['index']}"


def _cut(text: str) -> str:
    return text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}..."


def _label(*paragraphs: str) -> str:
    """A quoted string in which nothing is an escape or an entity, other than our line ends."""
    lines = [line for text in paragraphs for line in textwrap.wrap(printable(text), LINE_WIDTH)]
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in lines) + '"'
