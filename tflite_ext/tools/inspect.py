"""What a model holds, and who would run each node. Nothing is run."""

from __future__ import annotations

import contextlib
from collections import Counter
from typing import Any, Unpack

from tflite_ext.bridge.keywords import OpKeywords, taking
from tflite_ext.bridge.missing.unused import note_unused_ops
from tflite_ext.bridge.placement.rules import Placement
from tflite_ext.bridge.placement.survey import survey
from tflite_ext.bridge.settings import Settings
from tflite_ext.bridge.stock.runtime import find_runtime
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Tensor
from tflite_ext.io.json_values import jsonable
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import ModelSource, load_model
from tflite_ext.model.metadata import Metadata, packed_files, read_metadata
from tflite_ext.model.model import StoredNode
from tflite_ext.ops.mediapipe.options import STRUCT_FIELDS, unpack
from tflite_ext.ops.pool.base import Pool
from tflite_ext.ops.pool.options import PoolOptions
from tflite_ext.ops.registry import shipped_builtin, shipped_op
from tflite_ext.system.files import StrPath, write_atomically
from tflite_ext.tools.dot import dot_text


@taking(OpKeywords)
def inspect(
    model: ModelSource,
    *,
    runtime: str | None = None,
    member: str | None = None,
    nodes: bool = False,
    dot: StrPath | None = None,
    **keywords: Unpack[OpKeywords],
) -> dict[str, Any]:
    """Describe a model, even one that cannot run. The result is ready for JSON.

    `nodes` lists every node too, and `dot` is a file that gets the graph, for Graphviz.
    """
    settings = Settings.of(**keywords)
    installed = find_runtime(runtime)
    loaded = load_model(model, member)
    note_unused_ops(loaded, settings)
    root, metadata = loaded.root, read_metadata(loaded)
    answers = survey(loaded, settings, installed)
    kinds = Counter(
        (node.name, node.version, node.is_custom, answer.runs_on, answer.reason)
        for node in loaded.nodes()
        for answer in [answers[node.key]]
    )
    facts = {
        "runtime": installed.name,
        "runtime_version": installed.version,
        "bytes": len(loaded.file),
        "description": root.description,
        "subgraphs": [
            {"name": graph.name, "nodes": len(graph.nodes), "tensors": len(graph.tensors)}
            for graph in root.subgraphs
        ],
        **_ports(Entry.of(loaded), metadata),
        "signatures": [
            {"key": s.key, "subgraph": s.subgraph, **_ports(Entry.of(loaded, s.key), metadata)}
            for s in root.signatures
        ],
        "metadata": [entry.name for entry in root.metadata],
        "about": metadata.about,
        "packed_files": [{"name": name, "bytes": n} for name, n in packed_files(loaded).items()],
        "ops": [
            dict(zip(("op", "version", "custom", "runs_on", "reason"), kind, strict=True), count=n)
            for kind, n in kinds.most_common()
        ],
        "custom_nodes": [_with_options(node) for node in loaded.nodes() if node.is_custom],
    }
    if nodes or dot:
        listed = jsonable([_node(node, answers[node.key]) for node in loaded.nodes()])
        if dot:
            with write_atomically(dot) as file:
                file.write(dot_text(loaded, listed).encode())
        if nodes:
            facts["nodes"] = listed
    return dict(jsonable(facts))


def _ports(entry: Entry, metadata: Metadata) -> dict[str, Any]:
    return {
        role: [
            _tensor(port)
            | {
                "signature_name": entry.signature_name(port, role),
                "metadata": metadata.of(entry, port),
            }
            for port in ports
        ]
        for role, ports in (("inputs", entry.inputs), ("outputs", entry.outputs))
    }


def _tensor(tensor: Tensor) -> dict[str, Any]:
    return {
        "name": tensor.name,
        "shape": tensor.shape,
        "shape_signature": tensor.shape_signature,
        "dtype": tensor.type_name,
        "quantization": tensor.quantization,
    }


def _node(node: StoredNode, answer: Placement) -> dict[str, Any]:
    def tensor(index: int) -> dict[str, Any] | None:
        if index < 0:
            return None
        is_constant = node.model.is_constant(node.graph.tensors[index])
        described = _tensor(node.model.tensor(node.subgraph, index))
        return {"index": index, **described, "constant": is_constant}

    facts = _with_options(node)
    if pads := _pool_pads(node):
        facts["options"] = {**facts["options"], "pads": pads}
    outputs = node.operator.outputs
    return facts | {
        "name": node.graph.tensors[outputs[0]].name if outputs else "",
        "inputs": [*map(tensor, node.operator.inputs)],
        "outputs": [*map(tensor, outputs)],
        "runs_on": answer.runs_on,
        "reason": answer.reason,
        "delegate": answer.delegate,
        "fault": answer.fault,
    }


def _pool_pads(node: StoredNode) -> list[int] | None:
    """What a pool's padding comes to at the declared shape: top, bottom, left and right."""
    op = (
        shipped_op(node.name.removeprefix("Flex")) if node.is_custom else shipped_builtin(node.name)
    )
    if op and issubclass(op, Pool) and node.operator.inputs:
        shape = node.graph.tensors[node.operator.inputs[0]].shape
        with contextlib.suppress(OpError):  # a run says what is wrong with it
            axes = PoolOptions.parse(node.options()).axes(shape)
            return [pad for axis in axes for pad in (axis.before, axis.after)]
    return None


def _with_options(node: StoredNode) -> dict[str, Any]:
    facts: dict[str, Any] = {"index": node.index, "subgraph": node.subgraph, "op": node.name}
    try:
        if node.name in STRUCT_FIELDS:
            return facts | {"options": unpack(node.raw_options, STRUCT_FIELDS[node.name])}
        return facts | {"options": node.options()}
    except OpError:
        return facts | {"options": None, "raw_options": node.raw_options}
