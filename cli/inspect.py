"""`nnrun inspect`."""

from __future__ import annotations

from pathlib import Path

import tflite_ext
from nnrun.flags import WRITTEN, ModelFlags, PlacementFlags, flag
from nnrun.job import Result, command
from nnrun.text import Document, counted, field, node_place, table
from tflite_ext import Quantization


class InspectFlags(PlacementFlags, ModelFlags):
    nodes: bool = flag("List every node.", is_flag=True)
    dot: Path | None = flag("Write the graph for Graphviz.", type=WRITTEN, metavar="FILE")


def _show(facts: Document, flags: InspectFlags) -> None:
    graphs = facts["subgraphs"]
    sizes = (
        counted(facts["bytes"], "byte"),
        counted(sum(graph["nodes"] for graph in graphs), "node"),
        counted(len(graphs), "subgraph"),
    )
    field("model", ", ".join(sizes), facts["description"])
    field("runtime", f"{facts['runtime']} {facts['runtime_version']}")
    for role in ("input", "output"):
        for port in facts[f"{role}s"]:
            field(role, _port(port), *_stated(port["metadata"]))
    for signature in facts["signatures"]:
        ports = [
            f"{role} {_port(p)}" for role in ("input", "output") for p in signature[f"{role}s"]
        ]
        field("signature", f"{signature['key']} (subgraph {signature['subgraph']})", *ports)
    if facts["metadata"]:
        about = (f"{key}: {text}" for key, text in facts["about"].items())
        field("metadata", ", ".join(facts["metadata"]), *about)
    if files := facts["packed_files"]:
        field("files", *(f"{file['name']}, {counted(file['bytes'], 'byte')}" for file in files))
    table(
        ["op", "version>", "nodes>", "runs on", "why"],
        (
            [op["op"], op["version"], op["count"], op["runs_on"], op["reason"]]
            for op in facts["ops"]
        ),
    )
    alike: dict[tuple[str, str], list[str]] = {}
    for node in facts["custom_nodes"]:
        options = node["options"]
        if options is None:
            text = f"raw bytes {node['raw_options']}"
        else:
            text = ", ".join(f"{key}={value!r}" for key, value in options.items())
        if text:
            alike.setdefault((node["op"], text), []).append(node_place(node))
    for (op, text), places in alike.items():
        field("options", f"{op}, node {', '.join(places)}", text)
    if flags.nodes:
        table(["node>", "op", "runs on", "reads", "writes"], map(_node_row, facts["nodes"]))
    if flags.dot:
        field("graph", flags.dot)


def _node_row(node: Document) -> list[str]:
    read = [f"t{x['index']}" for x in node["inputs"] if x and not x["constant"]]
    written = [f"t{y['index']} {_port(y)}" for y in node["outputs"]]
    runner = node["delegate"] or node["runs_on"]
    return [node_place(node), node["op"], runner, " ".join(read), "; ".join(written)]


def _stated(metadata: Document) -> list[str | None]:
    mean, std = (", ".join(f"{x:.6g}" for x in metadata[key]) for key in ("mean", "std"))
    rate, channels = metadata["sample_rate"], metadata["channels"]
    labels = metadata["axis_labels"] or metadata["value_labels"]
    return [
        ": ".join(filter(None, (metadata["name"], metadata["description"]))),
        mean and f"normalised with mean {mean} and std {std}",
        rate
        and f"audio at {rate:,} Hz" + (f", {counted(channels, 'channel')}" if channels else ""),
        labels and f"labels in {labels}",
    ]


def _port(port: Document) -> str:
    alias = f" ({port['signature_name']})" if port.get("signature_name") else ""
    text = f"{port['name']}{alias}: {port['dtype']}{port['shape_signature']}"
    if stored := port["quantization"]:
        scales = [float(scale) for scale in stored["scales"]]
        text += f", {Quantization(scales, stored['zero_points'], stored['axis'])}"
    return text


@command(InspectFlags, _show)
def inspect(flags: InspectFlags) -> Result:
    """Show what a model holds, and who would run each node.

    It works on models that cannot run.

    \b
    Examples:
      nnrun inspect model.tflite --ops my_ops.py
      nnrun inspect model.tflite --nodes --dot model.dot
    """
    return Result(tflite_ext.inspect(**flags.keywords(tflite_ext.inspect)))
