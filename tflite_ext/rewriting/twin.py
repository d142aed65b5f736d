"""The twin of a model: the same model, with builtins in place of our custom nodes."""

from __future__ import annotations

import graphlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from tflite_ext.authoring.resolver import instantiate, resolver_over
from tflite_ext.core.contract import Node, Op, Options
from tflite_ext.core.errors import Error, NoTwinError, OpError, note
from tflite_ext.core.tensor import Tensor
from tflite_ext.model.editor import GraphEditor, ModelEditor
from tflite_ext.model.model import Model, NodeKey
from tflite_ext.model.parts import part_of, renumbered
from tflite_ext.ops import twins
from tflite_ext.rewriting.decomposition import inline
from tflite_ext.rewriting.our_node import OurNode
from tflite_ext.rewriting.tidying import emptying_uncalled


@dataclass
class Twin:
    """A model with builtins in place of the custom nodes of another, whose tensors it keeps.

    `missing` has the reason for each node that stayed custom.
    """

    model: Model
    lowered: list[NodeKey] = field(default_factory=list)
    missing: dict[NodeKey, str] = field(default_factory=dict)
    approximate: set[NodeKey] = field(default_factory=set)
    fixed_shapes: set[NodeKey] = field(default_factory=set)

    def part(self, subgraphs: Sequence[int]) -> Twin:
        """The twin of the part of the model that has only these subgraphs, in this order."""
        numbers = {old: new for new, old in enumerate(subgraphs)}

        def moved(keys: Iterable[NodeKey]) -> dict[NodeKey, NodeKey]:
            return {(numbers[key[0]], key[1]): key for key in keys if key[0] in numbers}

        return Twin(
            part_of(self.model, subgraphs),
            list(moved(self.lowered)),
            {new: self.missing[old] for new, old in moved(self.missing).items()},
            set(moved(self.approximate)),
            set(moved(self.fixed_shapes)),
        )

    def note_if_approximate(self, original: Model) -> None:
        if self.approximate:
            first = original.node(min(self.approximate))
            note(f"the builtins for {first} go through float, so results can be one step apart")


def twin_of(
    model: Model,
    records: Iterable[OurNode],
    inlined: Collection[NodeKey] = (),
    builtins: Collection[NodeKey] = (),
) -> Twin:
    """Nodes are lowered at the shapes that they last ran with, or else at the declared ones.

    A composite gives way to its decomposition if it is ours, or among those to be `inlined`.
    A builtin of ours stays as it is, unless it is among `builtins`.
    """
    custom = {
        record.key: record for record in records if record.is_custom or record.key in builtins
    }
    twin = Twin(model)
    editor = ModelEditor(model)
    inlined = {key for key in (*custom, *inlined) if model.node(key).decomposition is not None}
    needs: dict[int, list[int]] = {number: [] for number in range(len(editor.graphs))}
    for key in inlined:
        needs[key[0]] += model.node(key).called_subgraphs
    for number in graphlib.TopologicalSorter(needs).static_order():  # a decomposition goes first
        graph = editor.graphs[number]
        stored, graph.nodes = graph.nodes, []
        for index, operator in enumerate(stored):
            key, start = (number, index), len(graph.nodes)
            if key not in custom and key not in inlined:
                graph.nodes.append(operator)
                continue
            lowering = _Lowering(graph)
            try:
                if key in inlined:
                    inline(model.node(key), editor)
                else:
                    lowering.lower(*_prepared(custom[key], model))
            except NoTwinError as error:
                graph.nodes[start:] = [operator]
                twin.missing[key] = str(error)
                continue
            twin.lowered.append(key)
            if lowering.is_approximate:
                twin.approximate.add(key)
            if lowering.has_fixed_shapes:
                twin.fixed_shapes.add(key)
    if twin.lowered:
        twin.model = editor.model(f"the twin of {model.label}")
        twin.lowered.sort()
    if inlined:
        twin.model = emptying_uncalled(twin.model, model)
    return twin


def _prepared(record: OurNode, model: Model) -> tuple[Op, Node]:
    op, node = record.op, record.node
    namesake = None
    if record.source.overrides_stock and not instantiate(record.source)._has_lowering():
        # A user's op in place of a shipped one is measured against what the name stands for.
        namesake = resolver_over(None, ()).find(record.name, record.version)
    if op and node and not namesake and not record.absorbed:
        return op, node
    described = model.node(record.key).described(record.host)
    for tensor, live in zip(described.inputs, node.inputs if node else (), strict=False):
        if tensor is not None:
            tensor.shape = live.shape
    op = instantiate(namesake or record.source)
    try:
        described.plan = op.prepare(described)
    except OpError as error:
        raise NoTwinError(str(error)) from error
    return op, described


class _Lowering:
    """The `Graph` that one node's `lower` writes to."""

    def __init__(self, graph: GraphEditor) -> None:
        self._graph = graph
        self.tensor, self.constant = graph.tensor, graph.constant
        self.is_approximate = self.has_fixed_shapes = False

    def builtin(
        self,
        name: str,
        inputs: Sequence[Tensor | None],
        output: Tensor | None = None,
        *,
        options: Options | None = None,
        version: int | None = None,
    ) -> Tensor:
        outputs = self._graph.outputs_or_default(inputs, output)
        self._graph.add_builtin(name, inputs, outputs, options, version)
        return outputs[0]

    def approximate(self) -> None:
        self.is_approximate = True

    def fix_shapes(self) -> None:
        self.has_fixed_shapes = True

    def lower(self, op: Op, node: Node) -> None:
        start, first_tensor = len(self._graph.nodes), len(self._graph.tensors)
        try:
            returned = op.lower(node, self)
            results = [returned] if isinstance(returned, Tensor) else list(returned or ())
            if len(results) != len(node.outputs):
                raise OpError(
                    f"lower gave {len(results)} tensor(s) for {len(node.outputs)} output(s)"
                )
        except NoTwinError:
            raise
        except Exception as error:
            kind = "" if isinstance(error, Error) else f"{type(error).__name__} in lower: "
            raise OpError(f"{node}: {kind}{error}") from error
        renamed: dict[int, int] = {}
        for result, output in zip(results, node.outputs, strict=True):
            if result.type_name != output.type_name:
                raise OpError(
                    f"{node}: lower gave {result.type_name} for a {output.type_name} output"
                )
            is_new = any(result.index in new.outputs for new in self._graph.nodes[start:])
            if not is_new or result.index in renamed:
                result = twins.reshape(self, result, output.shape)
                self.fix_shapes()
            renamed[result.index] = output.index
            self._graph.declare_shape(output.index, output.shape)
        self._graph.nodes[start:] = [renumbered(new, renamed) for new in self._graph.nodes[start:]]
        # Quantisers need names that are unique in the whole model.
        for number, stored in enumerate(self._graph.tensors[first_tensor:]):
            stored.name = f"{node.name}_{node.subgraph}_{node.index}/{number}"
