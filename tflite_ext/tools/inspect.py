"""What a model holds, and who would run each node. Nothing is run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

from tflite_ext.bridge import xnnpack
from tflite_ext.bridge.placement import place_builtin, place_custom
from tflite_ext.bridge.runtime import find_runtime
from tflite_ext.bridge.settings import Settings
from tflite_ext.comparing.report import jsonable
from tflite_ext.errors import OpError
from tflite_ext.hosts import Profile
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import ModelSource, load_model
from tflite_ext.model.model import Model, NodeKey, StoredNode, tensor_readers
from tflite_ext.ops.mediapipe.options import STRUCT_FIELDS, unpack
from tflite_ext.resolver import OpResolver, OpSource
from tflite_ext.tensor import Tensor

STOCK_CUSTOM_OPS = ("AudioSpectrogram", "Mfcc", "NumericVerify", "TFLite_Detection_PostProcess")


def inspect(
    model: ModelSource,
    *,
    ops: Iterable[OpSource] = (),
    resolver: OpResolver | None = None,
    builtins: str = "auto",
    backend: str = "cpu",
    runtime: str | None = None,
    member: str | None = None,
) -> dict[str, Any]:
    """Describe a model, even one that cannot run. The result is what `--json` prints."""
    settings = Settings.of(ops, resolver, builtins, backend)
    host = find_runtime(runtime)
    loaded = load_model(model, member)
    root = loaded.root
    lent = _lent_to_xnnpack(loaded, settings, host.profile)
    kinds = Counter(
        (node.name, node.code.version, node.is_custom, *_runner(node, settings, host.profile, lent))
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


def _runner(
    node: StoredNode, settings: Settings, host: Profile, lent: set[NodeKey]
) -> tuple[str, str]:
    """Who runs it ("tflite_ext", "stock" or "nobody"), and why."""
    if node.key in lent:
        return "stock", "XNNPACK is faster; else ours"
    if node.is_custom:
        stock_has_it = node.name in STOCK_CUSTOM_OPS
        placement = place_custom(node.name, node.code.version, stock_has_it, settings)
        if placement.source is None and not stock_has_it:
            return "nobody", placement.reason
    elif settings.resolver.find_builtin(node.name):
        placement = place_builtin(node.name, node.described(host), settings)
    else:
        return "stock", "a builtin"
    return "stock" if placement.source is None else "tflite_ext", placement.reason


def _lent_to_xnnpack(model: Model, settings: Settings, host: Profile) -> set[NodeKey]:
    if not settings.may_lend:
        return set()
    known = [
        node.described(host)
        for node in model.nodes(0)
        if node.is_custom
        and xnnpack.knows(node.name, settings.resolver.find(node.name, node.code.version))
    ]
    main = model.root.subgraphs[0]
    readers = tensor_readers(node.inputs for node in main.nodes)
    groups = xnnpack.lendable_groups(known, readers, main.outputs)
    return {(0, index) for group in groups for index in group}


def _custom_node(node: StoredNode) -> dict[str, Any]:
    facts: dict[str, Any] = {"index": node.index, "subgraph": node.subgraph, "op": node.name}
    try:
        if node.name in STRUCT_FIELDS:
            return facts | {"options": unpack(node.raw_options, STRUCT_FIELDS[node.name])}
        return facts | {"options": node.options()}
    except OpError:
        return facts | {"options": None, "raw_options": node.raw_options}
