"""Who would run each node of a model, found out without running it."""

from __future__ import annotations

import contextlib
import functools

from tflite_ext.authoring.resolver import OpResolver
from tflite_ext.bridge.interpreters.guard import Guard
from tflite_ext.bridge.interpreters.interpreter import open_interpreter
from tflite_ext.bridge.placement.rules import (
    Builtin,
    Placement,
    fault_table,
    place_builtin,
    place_composite,
    place_custom,
)
from tflite_ext.bridge.settings import Settings
from tflite_ext.bridge.stock.runtime import Runtime
from tflite_ext.core.errors import Error, ModelError, TooNewError, UsageError
from tflite_ext.model.builder import ModelBuilder
from tflite_ext.model.file import LARGE
from tflite_ext.model.load import load_model
from tflite_ext.model.model import Model, NodeKey, StoredNode
from tflite_ext.model.schema import TYPE_NAMES
from tflite_ext.model.sites import stored_subgraph
from tflite_ext.system.worker import call_in_worker

Answers = dict[NodeKey, Placement]


def survey(model: Model, settings: Settings, runtime: Runtime) -> Answers:
    """Who runs each node, and why.

    The answers are those of a real interpreter, in a child process since stock can abort. Nodes
    that no interpreter shows us, as in a model that is too new, go through the same rules singly.
    """
    # A GPU backend changes no placement, and may have no device here.
    if settings.backend not in ("cpu", "numpy"):
        settings = settings._replace(backend="cpu", device=None)
    answers: Answers = {}
    with contextlib.suppress(Error):
        answers = call_in_worker(_of_an_interpreter, model, settings, runtime)
    if rest := [node.key for node in model.nodes() if node.key not in answers]:
        answers |= call_in_worker(_placed_singly, model, rest, settings, runtime)
    return answers


def _of_an_interpreter(model: Model, settings: Settings, runtime: Runtime) -> Answers:
    is_large = len(model.file) >= LARGE
    model, kernels = (model.hollow(), "optimized") if is_large else (model, "default")
    guard = Guard.of(open_interpreter(runtime, model, settings, kernels))
    # tflite-runtime applies no XNNPACK to a model that has no floats.
    types = {TYPE_NAMES[x.type] for graph in model.root.subgraphs for x in graph.tensors}
    if is_large and ("float32" in types or not runtime.profile.default_omits_8_bit_xnnpack):
        guard.extension.xnnpack.use_dry()
    others = {(signature.subgraph,) for signature in model.root.signatures if signature.subgraph}
    for subgraph in [(), *others]:  # tflite-runtime applies XNNPACK only where none is named
        with contextlib.suppress(RuntimeError, ValueError, MemoryError):
            guard.AllocateTensors(*subgraph)
    return {key: answer.reported() for key, answer in guard.extension.placements().items()}


def _placed_singly(
    model: Model, keys: list[NodeKey], settings: Settings, runtime: Runtime
) -> Answers:
    graph = functools.cache(functools.partial(stored_subgraph, model))
    faults = fault_table(settings, runtime.profile)

    def placed(node: StoredNode) -> Placement:
        if node.decomposition is not None:
            return place_composite(node.key, node.name, node.version, settings)
        stock_has_it = stock_has(node, runtime)
        if node.is_custom:
            return place_custom(node.name, node.version, stock_has_it, settings)
        if not stock_has_it:
            return Placement(f"it is newer than {runtime.name}", "nobody")
        site, rows = graph(node.subgraph).site(node.index), faults.get(node.name, ())
        return place_builtin(
            Builtin(site, lambda _: node.described(runtime.profile), rows), settings
        )

    return {key: placed(model.node(key)).reported() for key in keys}


def stock_has(node: StoredNode, runtime: Runtime) -> bool:
    """Whether the runtime has a kernel of its own for this node's op and version."""
    is_composite = node.decomposition is not None
    return is_composite or _has_op(runtime, node.name, node.version, node.is_custom)


@functools.cache
def _has_op(runtime: Runtime, name: str, version: int, is_custom: bool) -> bool:
    """Ask the runtime, by loading a model of that one node."""
    builder = ModelBuilder()
    # Stock's custom ops crash where there is no flexbuffer to read.
    add = functools.partial(builder.custom, options={"": 0}) if is_custom else builder.builtin
    try:
        builder.output(add(name, [builder.input("x", [1])], version=version))
        settings = Settings.of(resolver=OpResolver(), builtins="none")
        interpreter = open_interpreter(runtime, load_model(builder.build()), settings)
    except UsageError:  # not even our schema has it
        return False
    except ModelError as error:  # the node may be malformed, as it has just one input
        return not isinstance(error, TooNewError)
    return not Guard.of(interpreter).extension.unresolved()
