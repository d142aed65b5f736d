"""A node with its neighbours, as the pattern of a fault sees it."""

from __future__ import annotations

import copy
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

Operand: TypeAlias = Any
"""Has `type_name`, `shape`, `quantization`, `is_constant` and `data`, as a `Tensor` does."""
Options: TypeAlias = Mapping[str, Any]
T = TypeVar("T")
BATCHES = (0, 1, 2**31 - 1)
"""All that a pattern can tell apart: an empty batch, one that broadcasts, and a large one."""


class Unreadable(Exception):
    """The node lacks what a pattern asks for. It is then malformed, which is no fault of stock."""


class Wiring(Protocol):
    """A node's op, and the indices of its tensors, with -1 for an input that is left out."""

    @property
    def name(self) -> str: ...
    @property
    def is_custom(self) -> bool: ...
    @property
    def inputs(self) -> Sequence[int]: ...
    @property
    def outputs(self) -> Sequence[int]: ...


class Wires(NamedTuple):
    name: str
    is_custom: bool
    inputs: Sequence[int]
    outputs: Sequence[int]


class _Operands(dict[int, Operand]):
    """A subgraph's tensors by index, each read when it is first asked for."""

    def __init__(self, read: Callable[[int], Operand]) -> None:
        self._read = read

    def __missing__(self, index: int) -> Operand:
        if index < 0:
            raise Unreadable
        operand = self[index] = self._read(index)
        return operand


class Subgraph:
    """The nodes of one subgraph, stored or live.

    `tensor` gives a tensor at its present shape. `options` gives a node's options in the schema's
    terms, or none at all where they cannot be read. `siblings` gives all of the model's subgraphs,
    by their numbers.
    """

    def __init__(
        self,
        nodes: Sequence[Wiring],
        tensor: Callable[[int], Operand],
        options: Callable[[int], Options],
        outputs: Collection[int] = (),
        siblings: Callable[[], Mapping[int, Subgraph]] = dict,
    ) -> None:
        self.nodes = nodes
        self.tensors = _Operands(tensor)
        self.options = options
        self.outputs = outputs
        self.siblings = siblings
        self._remembered: dict[object, Any] = {}

    def forget_shapes(self) -> None:
        self.tensors.clear()

    def site(self, index: int) -> Site:
        return Site(self, index)

    def sites(self, builtin: str) -> list[Site]:
        named = (index for index, node in enumerate(self.nodes) if node.name == builtin)
        return [site for site in map(self.site, named) if site.name]

    def remembered(self, question: Callable[[Subgraph], T]) -> T:
        """The answer to a question about the whole graph, which many of its nodes may ask."""
        if question not in self._remembered:
            self._remembered[question] = question(self)
        answer: T = self._remembered[question]
        return answer

    @functools.cached_property
    def producers(self) -> dict[int, int]:
        return {tensor: index for index, node in enumerate(self.nodes) for tensor in node.outputs}

    @functools.cached_property
    def readers(self) -> dict[int, list[int]]:
        readers = defaultdict(list)
        for index, node in enumerate(self.nodes):
            for tensor in dict.fromkeys(node.inputs):
                readers[tensor].append(index)
        return readers


class Site:
    """One node of a subgraph."""

    def __init__(self, graph: Subgraph, index: int) -> None:
        self.graph = graph
        self.index = index
        self.node = graph.nodes[index]
        self.name = "" if self.node.is_custom else self.node.name
        self._tensors = graph.tensors

    @classmethod
    def alone(
        cls, builtin: str, inputs: Sequence[Operand], output: Operand, **options: object
    ) -> Site:
        """A builtin that is in no model yet."""
        tensors = [*inputs, output]
        wires = Wires(builtin, False, range(len(inputs)), [len(inputs)])
        return Subgraph([wires], tensors.__getitem__, lambda _: options).site(0)

    def input(self, position: int) -> Operand:
        inputs = self.node.inputs
        return self._tensors[inputs[position] if position < len(inputs) else -1]

    def has_input(self, position: int) -> bool:
        return position < len(self.node.inputs) and self.node.inputs[position] >= 0

    @property
    def x(self) -> Operand:
        return self._tensors[self.node.inputs[0] if self.node.inputs else -1]

    @property
    def y(self) -> Operand:
        return self._tensors[self.node.outputs[0] if self.node.outputs else -1]

    @property
    def reads_one_tensor_twice(self) -> bool:
        return self.has_input(1) and self.node.inputs[0] == self.node.inputs[1]

    def constant(self, position: int) -> Any:
        """The real values of a constant input, also behind a DEQUANTIZE, or else None."""
        tensor = self.input(position)
        if tensor.is_constant:
            is_scaled = tensor.quantization and tensor.type_name in ("int8", "uint8", "int16")
            return tensor.quantization.dequantize(tensor.data) if is_scaled else tensor.data
        source = self.producer(position)
        is_stored = source and source.name == "DEQUANTIZE" and source.x.is_constant
        return source.constant(0) if source and is_stored else None

    def option(self, key: str) -> Any:
        if key not in (options := self.graph.options(self.index)):
            raise Unreadable
        return options[key]

    def producer(self, position: int = 0) -> Site | None:
        """The node that writes this input."""
        if not self.has_input(position):
            raise Unreadable
        index = self.graph.producers.get(self.node.inputs[position])
        return None if index is None or index >= self.index else self.graph.site(index)

    def readers(self) -> list[Site]:
        """The nodes that read the first output."""
        found = [self.graph.readers[tensor] for tensor in self.node.outputs[:1]]
        return [self.graph.site(index) for indices in found for index in indices]

    def at_other_batches(self) -> Iterator[Site]:
        """The same node with each mix of `BATCHES` in its two operands, where those may vary."""
        inputs = dict.fromkeys(index for index in self.node.inputs[:2] if index >= 0)
        varying = [i for i in inputs if self._tensors[i].shape_signature[:1] == (-1,)]
        for batches in itertools.product(BATCHES, repeat=len(varying)):
            site = Site(self.graph, self.index)
            site._tensors = _Operands(self._tensors.__getitem__)
            for index, batch in zip(varying, batches, strict=True):
                site._tensors[index] = tensor = copy.copy(self._tensors[index])
                tensor.shape = (batch, *tensor.shape[1:])
            yield site
