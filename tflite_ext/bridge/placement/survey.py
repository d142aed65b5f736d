"""Who would run each node of a model, found out without running it."""

from __future__ import annotations

import contextlib
import functools
from typing import NamedTuple

from tflite_ext.authoring.resolver import OpResolver
from tflite_ext.bridge.interpreters.guard import Guard
from tflite_ext.bridge.interpreters.interpreter import interpreter_class
from tflite_ext.bridge.placement.rules import IN_XNNPACK, Placement, place_builtin, place_custom
from tflite_ext.bridge.settings import Settings
from tflite_ext.bridge.stock.dry_run import DryXnnpack
from tflite_ext.bridge.stock.runtime import Runtime
from tflite_ext.core.errors import Error, ModelError, UsageError
from tflite_ext.model.builder import ModelBuilder
from tflite_ext.model.file import LARGE
from tflite_ext.model.model import Model, NodeKey, StoredNode
from tflite_ext.system.worker import call_in_worker


class Answer(NamedTuple):
    """`runs_on` is "tflite_ext", "stock" or "nobody". `delegate` is "XNNPACK" for its nodes."""

    runs_on: str
    reason: str
    delegate: str | None = None


Answers = dict[NodeKey, Answer]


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
    if rest := [node for node in model.nodes() if node.key not in answers]:
        answers |= call_in_worker(
            lambda: {node.key: _answer(_placed_singly(node, settings, runtime)) for node in rest}
        )
    return answers


def _answer(placement: Placement) -> Answer:
    return Answer(placement.runs_on, placement.reason)


def _of_an_interpreter(model: Model, settings: Settings, runtime: Runtime) -> Answers:
    dry = None
    if len(model.file) >= LARGE:
        model, dry = model.hollow(), _dry_xnnpack(runtime)
    interpreter = interpreter_class(runtime)(
        model_content=model, kernels="optimized" if dry else None, **settings._asdict()
    )
    guard = Guard.of(interpreter)
    if dry:
        guard.extension.xnnpack.use([dry.address])
    others = {(signature.subgraph,) for signature in model.root.signatures if signature.subgraph}
    for subgraph in [(), *others]:  # tflite-runtime applies XNNPACK only where none is named
        with contextlib.suppress(RuntimeError, ValueError, MemoryError):
            guard.AllocateTensors(*subgraph)
    extension = guard.extension
    answers = {key: _answer(placement) for key, placement in extension.placements().items()}
    for number, graph in extension.offers.graphs.items():
        for index in (index for part in extension.xnnpack.parts(graph) for index in part.nodes):
            known = answers[number, index]
            reason = known.reason if known.runs_on == "stock" else IN_XNNPACK.reason
            answers[number, index] = Answer("stock", reason, "XNNPACK")
    return answers


def _dry_xnnpack(runtime: Runtime) -> DryXnnpack | None:
    """Stock's own delegate shows only while it holds a node, so a model of one ADD lends it."""
    builder = ModelBuilder()
    builder.output(builder.builtin("ADD", [builder.input(name, [1]) for name in "xy"]))
    lender = interpreter_class(runtime)(model_content=builder.build(), resolver=OpResolver())
    lender.allocate_tensors()
    parts = Guard.of(lender).extension.xnnpack.all_parts()
    return DryXnnpack(parts[0].delegate, lender) if parts else None


def _placed_singly(node: StoredNode, settings: Settings, runtime: Runtime) -> Placement:
    name, version = node.name, node.code.version
    stock_has_it = stock_has(node, runtime)
    if node.is_custom:
        return place_custom(name, version, stock_has_it, settings)
    if not stock_has_it:
        return Placement(None, f"it is newer than {runtime.name}", outlook="missing")
    return place_builtin(name, lambda _: node.described(runtime.profile), settings)


def stock_has(node: StoredNode, runtime: Runtime) -> bool:
    """Whether the runtime has a kernel of its own for this node's op and version."""
    return _has_op(runtime, node.name, node.code.version, node.is_custom)


@functools.cache
def _has_op(runtime: Runtime, name: str, version: int, is_custom: bool) -> bool:
    """Ask the runtime, by loading a model of that one node."""
    builder = ModelBuilder()
    # Stock's custom ops crash where there is no flexbuffer to read.
    add = functools.partial(builder.custom, options={"": 0}) if is_custom else builder.builtin
    try:
        builder.output(add(name, [builder.input("x", [1])], version=version))
        model = builder.build()
        interpreter = interpreter_class(runtime)(model_content=model, resolver=OpResolver())
    except UsageError:  # not even our schema has it
        return False
    except ModelError as error:  # the node may be malformed, as it has just one input
        return "is newer than" not in str(error)
    return not Guard.of(interpreter).extension.unresolved()
