"""Which tensors of two models hold the same thing: by name, and then by structure."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping

import numpy as np

from tflite_ext.comparing.layers.graph import Graph
from tflite_ext.core.tensor import Array

ACTIVATIONS = ("RELU", "RELU6", "RELU_N1_TO_1")
MOST_SIBLINGS = 16  # of the nodes that structure cannot tell apart, so that time stays linear
WEIGHTS_COMPARED = 4096
Key = Callable[[Graph, int], Hashable]


class Pairing:
    """The tensors of two graphs that should hold the same values.

    `partner` has their tensor for each of ours that has one, and `how` says how it was found.
    """

    def __init__(self, ours: Graph, theirs: Graph) -> None:
        self.ours, self.theirs = ours, theirs
        self.partner: dict[int, int] = {}
        self.how: dict[int, str] = {}
        self._taken: set[int] = set()

    @classmethod
    def with_itself(cls, graph: Graph, tensors: Iterable[int]) -> Pairing:
        pairing = cls(graph, graph)
        for index in tensors:
            pairing._pair(index, index, "name")
        return pairing

    @classmethod
    def found(cls, ours: Graph, theirs: Graph, inputs: Mapping[int, int]) -> Pairing:
        """`inputs` are the pairs to start from."""
        pairing = cls(ours, theirs)
        for index, other in inputs.items():
            pairing._pair(index, other, "input")
        pairing._pair_layers()
        pairing._pair_conversions()
        return pairing

    def unpaired(self) -> Iterator[tuple[Graph, int]]:
        """Their conversions are left out, since they compute nothing."""
        yield from ((self.ours, i) for i in self.ours.results if i not in self.partner)
        if self.theirs is not self.ours:
            yield from ((self.theirs, i) for i in _layers(self.theirs) if i not in self._taken)

    def _pair(self, index: int, other: int, how: str) -> None:
        self.partner[index], self.how[index] = other, how
        self._taken.add(other)

    def _pair_layers(self) -> None:
        ours, theirs = self.ours, self.theirs
        named, renamed, counted = map(self._one_to_one, (_name, _first_name, _kind))
        spoken_for = {*named.values(), *counted.values()}
        siblings: dict[Hashable, dict[int, None]] = defaultdict(dict)
        their_places = {i: _place(theirs, i, lambda origin: origin) for i in _layers(theirs)}
        for other, place in their_places.items():
            siblings[place][other] = None
        for index in _layers(ours):
            place = _place(ours, index, lambda origin: self.partner.get(origin, -1))
            fitting = siblings[place]
            namesake = named.get(index, -1)
            # Converters number names as they go, so a name yields to a structure that denies it.
            if fitting:
                other = self._closest(index, fitting, namesake)
                how = "name" if other == namesake else "structure"
            elif namesake >= 0:
                other, how = namesake, "name"
            elif index in renamed and (
                renamed[index] not in spoken_for or _op(theirs, renamed[index]) == _op(ours, index)
            ):
                other, how = renamed[index], "name"
            else:
                other, how = counted.get(index, -1), "structure"
            if other >= 0 and other not in self._taken:
                self._pair(index, other, how)
                del siblings[their_places[other]][other]

    def _one_to_one(self, key: Key) -> dict[int, int]:
        """Where both models have equally many layers with a key, they pair in order."""
        groups: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, graph in enumerate((self.ours, self.theirs)):
            for index in _layers(graph):
                groups[key(graph, index)][side].append(index)
        groups.pop(None, None)
        equal = (pair for pair in groups.values() if len(pair[0]) == len(pair[1]))
        return {index: other for pair in equal for index, other in zip(*pair, strict=True)}

    def _closest(self, index: int, candidates: Mapping[int, None], namesake: int) -> int:
        """Among nodes of one kind that read the same tensors, such as attention's projections."""
        if len(candidates) == 1:
            return next(iter(candidates))
        weights, name = _weights(self.ours, index), _unnumbered(self.ours, index)

        def distance(other: int) -> tuple[float, bool, bool]:
            found, apart = _weights(self.theirs, other), 1.0
            if found.shape == weights.shape and (size := np.abs(weights).sum()):
                apart = float(np.fmin(np.abs(found - weights).sum() / size, 1))
            return round(apart, 1), other != namesake, _unnumbered(self.theirs, other) != name

        first = [*itertools.islice(candidates, MOST_SIBLINGS), namesake]
        return min(filter(candidates.__contains__, first), key=distance)

    def _pair_conversions(self) -> None:
        """With the like conversion of theirs, or else with the value that is converted."""
        ours, theirs = self.ours, self.theirs
        forms = defaultdict(list)
        for other in reversed(theirs.results):
            if theirs.origin[other] != other:
                forms[theirs.origin[other], theirs.tensor(other).type_name].append(other)
        for index in ours.results:
            if index != (origin := ours.origin[index]) and origin in self.partner:
                like = forms[self.partner[origin], ours.tensor(index).type_name]
                self._pair(index, like.pop() if like else self.partner[origin], "structure")


def _layers(graph: Graph) -> list[int]:
    return [index for index in graph.results if graph.origin[index] == index]


def _op(graph: Graph, index: int) -> str:
    return graph.results[index].name


def _name(graph: Graph, index: int) -> Hashable:
    tensor = graph.tensor(index)
    return (tensor.name, tensor.shape, _op(graph, index)) if tensor.name else None


def _first_name(graph: Graph, index: int) -> Hashable:
    """A fused node is named "Relu;BiasAdd;Conv2D", after the last of its parts first."""
    tensor = graph.tensor(index)
    return (tensor.name.partition(";")[0], tensor.shape) if tensor.name else None


def _unnumbered(graph: Graph, index: int) -> str:
    return re.sub(r"_?\d+", "", graph.tensor(index).name)


def _kind(graph: Graph, index: int) -> Hashable:
    """A result that has yet to meet its activation is not that of a node with one fused in."""
    node = graph.results[index]
    is_raw = any(graph.nodes[n].name in ACTIVATIONS for n in graph.readers.get(index, ()))
    return node.name, node.operator.outputs.index(index), graph.tensor(index).shape, is_raw


def _place(graph: Graph, index: int, in_theirs: Callable[[int], int]) -> Hashable:
    node = graph.results[index]
    sources = [in_theirs(graph.origin[source]) for source in graph.sources(node)]
    return _kind(graph, index), *(sorted(sources) if node.name in ("ADD", "MUL") else sources)


def _weights(graph: Graph, index: int) -> Array:
    """The first real values of each constant that a layer reads."""
    parts = [np.zeros(0)]
    for source in graph.results[index].operator.inputs:
        if source >= 0 and (x := graph.tensor(source)).is_constant and x.dtype.kind in "iuf":
            is_scaled = x.quantization and x.dtype.kind != "f"
            real = x.quantization.dequantize(x.data) if x.quantization and is_scaled else x.data
            parts.append(real.ravel()[:WEIGHTS_COMPARED].astype(float))
    return np.concatenate(parts)
