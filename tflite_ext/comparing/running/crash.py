"""Finding the node on which the runtime ends its process, by running ever less of the model."""

from __future__ import annotations

import bisect
import copy
from collections.abc import Callable, Sequence

from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.core.errors import Error
from tflite_ext.core.tensor import Array
from tflite_ext.model.editor import ModelEditor
from tflite_ext.model.entry import Entry
from tflite_ext.model.model import Model, StoredNode
from tflite_ext.model.parts import entry_alone
from tflite_ext.system.worker import Worker, WorkerDied

Step = Callable[[Session], object]


def crashing_node(entry: Entry, setup: Setup, inputs: Sequence[Array]) -> StoredNode | None:
    """The first node that ends the process on these inputs, or None if the model survives them.

    Prepare is tried alone first, so that a crash in it never sets an endless loop running.
    """
    model, subgraph = entry.model, entry.subgraph
    if node := _first_fatal(model, subgraph, setup, lambda session: session.feed(inputs)):
        return _innermost(node, setup)
    node = _first_fatal(model, subgraph, setup, lambda session: session.run(inputs))
    return node and _innermost(node, setup)


def _innermost(node: StoredNode, setup: Setup) -> StoredNode:
    """A WHILE or an IF answers for a node inside it, unless that one dies in Prepare alone."""

    def prepare(session: Session) -> None:
        session.allocate([port.shape for port in session.entry.inputs])

    for subgraph in node.called_subgraphs:
        if inner := _first_fatal(node.model, subgraph, setup, prepare):
            return _innermost(inner, setup)
    return node


def _first_fatal(model: Model, subgraph: int, setup: Setup, step: Step) -> StoredNode | None:
    def attempt(last: int) -> None:
        step(Session(_cut_after(model, subgraph, last), setup))

    def is_fatal(last: int) -> bool:
        try:
            with Worker() as worker:
                worker.call(attempt, last)
        except Error as error:
            return isinstance(error, WorkerDied)
        return False

    last = len(model.root.subgraphs[subgraph].nodes) - 1
    if last < 0 or not is_fatal(last):
        return None
    return model.node((subgraph, bisect.bisect_left(range(last), True, key=is_fatal)))


def _cut_after(model: Model, subgraph: int, last: int) -> Entry:
    """A model whose main graph is this subgraph, up to its node `last`."""
    editor = ModelEditor(model)
    graph = editor.graphs[0] = copy.copy(editor.graphs[subgraph])
    kept, dropped = graph.nodes[: last + 1], graph.nodes[last + 1 :]
    needed = {*graph.outputs, *(index for node in dropped for index in node.inputs)}
    graph.nodes = kept
    graph.outputs = [index for node in kept for index in node.outputs if index in needed]
    editor.signatures = []
    entry = Entry.of(editor.model())
    return entry_alone(entry) if subgraph else entry  # tflite-runtime prepares every subgraph
