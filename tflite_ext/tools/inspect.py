"""What a model holds, and who would run each node. Nothing is run."""

from __future__ import annotations

from collections import Counter
from typing import Any

from tflite_ext.bridge.runtime import find_runtime
from tflite_ext.bridge.settings import Settings
from tflite_ext.bridge.survey import survey
from tflite_ext.comparing.report import jsonable
from tflite_ext.errors import OpError
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import ModelSource, load_model
from tflite_ext.model.model import StoredNode
from tflite_ext.op_files import Ops
from tflite_ext.ops.mediapipe.options import STRUCT_FIELDS, unpack
from tflite_ext.resolver import OpResolver
from tflite_ext.tensor import Tensor


def inspect(
    model: ModelSource,
    *,
    ops: Ops = (),
    resolver: OpResolver | None = None,
    builtins: str = "auto",
    backend: str = "cpu",
    fallback: str | None = None,
    runtime: str | None = None,
    member: str | None = None,
) -> dict[str, Any]:
    """Describe a model, even one that cannot run. The result is ready for JSON."""
    settings = Settings.of(ops, resolver, builtins, backend, fallback=fallback)
    host = find_runtime(runtime)
    loaded = load_model(model, member)
    root = loaded.root
    answers = survey(loaded, settings, host)
    kinds = Counter(
        (node.name, node.code.version, node.is_custom, *answers[node.key])
        for node in loaded.nodes()
    )
    facts = {
        "runtime": host.name,
        "runtime_version": host.version,
        "bytes": len(loaded.content),
        "description": root.description,
        "subgraphs": [
            {"name": graph.name, "nodes": len(graph.nodes), "tensors": len(graph.tensors)}
            for graph in root.subgraphs
        ],
        **_ports(Entry.of(loaded)),
        "signatures": [
            {"key": s.key, "subgraph": s.subgraph, **_ports(Entry.of(loaded, s.key))}
            for s in root.signatures
        ],
        "metadata": [entry.name for entry in root.metadata],
        "ops": [
            dict(zip(("op", "version", "custom", "runs_on", "reason"), kind, strict=True), count=n)
            for kind, n in kinds.most_common()
        ],
        "custom_nodes": [_custom_node(node) for node in loaded.nodes() if node.is_custom],
    }
    return dict(jsonable(facts))


def _ports(entry: Entry) -> dict[str, Any]:
    def described(port: Tensor) -> dict[str, Any]:
        return {
            "name": port.name,
            "shape": port.shape,
            "shape_signature": port.shape_signature,
            "dtype": port.type_name,
            "quantization": port.quantization,
        }

    return {"inputs": [*map(described, entry.inputs)], "outputs": [*map(described, entry.outputs)]}


def _custom_node(node: StoredNode) -> dict[str, Any]:
    facts: dict[str, Any] = {"index": node.index, "subgraph": node.subgraph, "op": node.name}
    try:
        if node.name in STRUCT_FIELDS:
            return facts | {"options": unpack(node.raw_options, STRUCT_FIELDS[node.name])}
        return facts | {"options": node.options()}
    except OpError:
        return facts | {"options": None, "raw_options": node.raw_options}
