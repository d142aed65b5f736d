"""Asking other kernels what a node, or a few that XNNPACK fuses, should have given."""

from __future__ import annotations

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.comparing.difference import Difference, worst_of
from tflite_ext.comparing.findings import Repro
from tflite_ext.comparing.running.perturbation import Perturbed
from tflite_ext.comparing.running.recording import Values
from tflite_ext.comparing.running.slices import Slices
from tflite_ext.comparing.second_opinion import rounding
from tflite_ext.comparing.second_opinion.float_form import (
    WEIGHTED,
    InFloat,
    MatrixProducts,
    has_float_form,
    is_plain,
    operands,
)
from tflite_ext.core.errors import Error
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.model.entry import by_name
from tflite_ext.model.model import NodeKey, StoredNode
from tflite_ext.model.parts import Cut
from tflite_ext.ops.base import is_quantized
from tflite_ext.system.worker import call_in_worker

XNNPACK, FLOAT, NUMPY = "XNNPACK", "float", "numpy"
KINDS: dict[str, type[Session]] = {FLOAT: InFloat, NUMPY: MatrixProducts}
TABLES = ("EXP", "GELU", "ELU")
"""In 8 bits, every builtin kernel set looks these up in one table."""
MOST_REFERENCE_PRODUCTS = 10**8
"""For a sample's undisputed nodes. The reference kernels do that many in about 0.2 seconds."""


class Fault(NamedTuple):
    """Nodes whose result on the `kernels` that ran them no other kernels confirm.

    `difference` is from the first of the `others`, which all gave results that agree.
    """

    nodes: list[NodeKey]
    kernels: str
    others: list[str]
    difference: Difference
    repro: Repro


class Opinions:
    """Judges the builtin nodes of some `slices`, each on the values that it really got.

    XNNPACK is held against the optimised kernels, and those against the reference kernels or the
    node in float. Any one that agrees clears a node. With `isolates`, a crash costs one opinion.
    """

    def __init__(self, slices: Slices, on_xnnpack: Collection[NodeKey], *, isolates: bool) -> None:
        self.slices, self.on_xnnpack, self._isolates = slices, on_xnnpack, isolates
        self.checked = self.unchecked = 0
        self._products = 0

    def start(self) -> None:
        self.checked = self.unchecked = self._products = 0

    def disputed(self, nodes: Sequence[StoredNode], values: Values) -> list[StoredNode]:
        """The nodes that their first opinion does not clear. Each opinion is one run for all."""
        asked: dict[str, list[StoredNode]] = defaultdict(list)
        disputed = []
        for node in nodes:
            if not (sources := self._sources([node], values)):
                continue
            if sources[0] == "reference" and not self._can_afford(node, values):
                self.unchecked += 1
            elif self._isolates or node.called_subgraphs or _quantizes_itself(node):
                disputed.append(node)
            else:
                asked[sources[0]].append(node)
        for source, group in asked.items():
            theirs: Values = {}
            with contextlib.suppress(Error):
                results, setup = self.slices.results(group), self._setup(source).stock()
                kind = KINDS.get(source, Session)
                theirs = self.slices.run(group, results, values, setup, kind, apart=True)
            for node in group:
                is_cleared = theirs and all(
                    self.is_close([node], index, values[index], theirs[index])
                    for index in self.slices.results([node])
                )
                self.checked += bool(is_cleared)
                disputed += [] if is_cleared else [node]
        return sorted(disputed, key=lambda node: node.index)

    def is_close(self, nodes: Sequence[StoredNode], index: int, ours: Array, theirs: Array) -> bool:
        if ours.shape != theirs.shape or np.array_equal(ours, theirs):
            return ours.shape == theirs.shape
        steps = rounding.steps_allowed(nodes, nodes[0].model.tensor(nodes[0].subgraph, index))
        return not rounding.wrong_values(ours, theirs, steps).any()

    def fault(self, nodes: Sequence[StoredNode], values: Values, ours: Values) -> Fault | None:
        """Ask every opinion on `ours`, the results of the last of these nodes."""
        cut = self.slices.cut(nodes, list(ours), values, apart=False)
        inputs = [values[index] for index in cut.fed]
        answers: dict[str, tuple[list[Array], Difference]] = {}
        for source in self._sources(nodes, values):
            with contextlib.suppress(Error):
                job = cut, source, self._setup(source), inputs, list(ours.values())
                theirs, found = call_in_worker(_ask, *job) if self._isolates else _ask(*job)
                if found is None:
                    self.checked += len(nodes) == 1
                    return None
                answers[source] = theirs, found
        if not answers:
            self.unchecked += len(nodes) == 1
            return None
        first, found = next(iter(answers.values()))
        others = [
            source
            for source, (theirs, _) in answers.items()
            if all(map(self.is_close, [nodes] * len(ours), ours, first, theirs))
        ]
        repro = Repro(cut.entry.model.detached(), by_name(cut.entry.inputs, inputs))
        return Fault([node.key for node in nodes], self._kernels(nodes[-1]), others, found, repro)

    def _kernels(self, node: StoredNode) -> str:
        if node.key in self.on_xnnpack:
            return XNNPACK
        return "reference" if self.slices.setup.kernels == "reference" else "optimized"

    def _sources(self, nodes: Sequence[StoredNode], values: Values) -> list[str]:
        """Whom to ask, the cheapest first. Kernels need not agree on what NaN becomes."""
        read = (values[i] for node in nodes for i in node.operator.inputs if i in values)
        if any(x.dtype.kind in "fc" and x.size and np.isnan(x.max()) for x in read):
            return []
        node, own = nodes[-1], self._kernels(nodes[-1])
        sources = [kernels for kernels in ("optimized", "reference") if kernels != own]
        # Both builtin kernel sets run the same code to transpose, to broadcast and to quantise.
        if own != XNNPACK and node.name == "BATCH_MATMUL" and is_plain(node):
            *factors, result = operands(node)
            is_real = result.dtype.kind == "f" or is_quantized(result)
            if is_real and all(x.is_constant or x.index in values for x in factors):
                return [NUMPY]
        if not any(map(has_float_form, nodes)):
            return sources
        if own != XNNPACK and node.name in TABLES and operands(node)[-1].dtype.itemsize == 1:
            return [FLOAT]
        if own == XNNPACK or not WEIGHTED.fullmatch(node.name):
            return [*sources, FLOAT]
        return [FLOAT] if _quantizes_itself(node) else [FLOAT, *sources]

    def _can_afford(self, node: StoredNode, values: Values) -> bool:
        products = 0
        if WEIGHTED.fullmatch(node.name):
            result, weights = values[node.operator.outputs[0]], operands(node)[1]
            products = result.size * weights.size // max((*result.shape[-1:], 1))
        if self._products + products > MOST_REFERENCE_PRODUCTS:
            return False
        self._products += products
        return True

    def _setup(self, source: str) -> Setup:
        return replace(self.slices.setup, kernels="optimized" if source in KINDS else source)


def _ask(
    cut: Cut, source: str, setup: Setup, inputs: list[Array], ours: list[Array]
) -> tuple[list[Array], Difference | None]:
    """One opinion, and the difference if rounding does not account for it."""
    # Nodes that are ours stay ours in the subgraphs that a cut calls.
    alone = setup if cut.entry.model.root.subgraphs[1:] else setup.stock()
    opened = functools.partial(KINDS.get(source, Session), cut.entry, alone)
    theirs = opened().run(inputs)  # not kept, since it can hold a copy of large weights
    has_infinity = any(x.dtype.kind in "fc" and np.isinf(x).any() for x in inputs)
    found = []
    for position, (y, a, b) in enumerate(zip(cut.entry.outputs, ours, theirs, strict=True)):
        allowed: Array | float = 0
        if a.shape == b.shape and has_infinity and a.dtype.kind in "fc":
            a = np.where(np.isfinite(a) & np.isfinite(b), a, b)
        for allowed in _allowances(cut, opened, setup, inputs, y, position, a):
            if a.shape == b.shape and not rounding.wrong_values(a, b, allowed).any():
                break
        else:
            found.append(rounding.figures(y, a, b, allowed))
    return theirs, worst_of(found) if found else None


def _allowances(
    cut: Cut,
    opened: Callable[[], Session],
    setup: Setup,
    inputs: list[Array],
    result: Tensor,
    position: int,
    ours: Array,
) -> Iterator[Array | float]:
    """How far rounding can move a result: first what needs no run, and then what is measured."""
    yield rounding.steps_allowed(cut.nodes, result)
    if result.dtype.kind not in "fc":
        return
    if any(_quantizes_itself(node) or node.name == "QUANTIZE" for node in cut.nodes):
        yield from rounding.quantizing_spreads(opened(), inputs, position, ours)
        return
    assert setup.settings
    on_stock = replace(setup, settings=setup.settings._replace(builtins="none"))
    yield from (spread[position] for spread in Perturbed(cut.entry, on_stock).spreads(inputs))


def _quantizes_itself(node: StoredNode) -> bool:
    """Whether it has floats for its input and quantised weights, which is dynamic range."""
    if not WEIGHTED.fullmatch(node.name):
        return False
    tensors = operands(node)
    has_integers = any(is_quantized(x) or x.type_name in ("int4", "int2") for x in tensors)
    return tensors[-1].dtype.kind == "f" and has_integers
