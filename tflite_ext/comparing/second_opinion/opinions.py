"""Asking other kernels what a node, or a few that XNNPACK fuses, should have given."""

from __future__ import annotations

import contextlib
import functools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.comparing.difference import Difference, worst_of
from tflite_ext.comparing.findings import Repro
from tflite_ext.comparing.running.perturbation import WEIGHTED, Perturbed
from tflite_ext.comparing.running.recording import Values
from tflite_ext.comparing.running.slices import Slices
from tflite_ext.comparing.second_opinion import rounding
from tflite_ext.comparing.second_opinion.float_form import (
    InFloat,
    MatrixProducts,
    has_float_form,
    is_plain,
    operands,
)
from tflite_ext.comparing.second_opinion.non_finite import has_nan, reached_by_nan
from tflite_ext.core.errors import Error
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.model.entry import by_name
from tflite_ext.model.model import NodeKey, StoredNode
from tflite_ext.model.parts import Cut
from tflite_ext.ops.base import is_quantized
from tflite_ext.system.worker import call_in_worker

XNNPACK, FLOAT, NUMPY = "XNNPACK", "float", "numpy"
KINDS: dict[str, type[Session]] = {FLOAT: InFloat, NUMPY: MatrixProducts}
SHARED = ("EXP", "GELU", "ELU", "SQUARED_DIFFERENCE")
"""In 8 bits, every builtin kernel set has the same code for these."""
MOST_REFERENCE_PRODUCTS = 10**8
"""For a sample's undisputed nodes. The reference kernels do that many in about 0.2 seconds."""


class Culprit(NamedTuple):
    """Nodes whose result on the `kernels` that ran them no other kernels confirm.

    `difference` is from the first of the `others`, which all gave results that agree.
    """

    nodes: list[NodeKey]
    kernels: str
    others: list[str]
    difference: Difference
    repro: Repro


@dataclass
class Result:
    """What became of one sample's nodes, up to the first `fault`.

    The `unchecked` got no opinion that settles them. `lost_nan` is the first of XNNPACK's among
    those that makes a number of a NaN which the other kernels keep.
    """

    confirmed: set[NodeKey] = field(default_factory=set)
    unchecked: set[NodeKey] = field(default_factory=set)
    fault: Culprit | None = None
    lost_nan: Culprit | None = None
    non_finite: str | None = None
    is_repeated: bool = True
    """False if the nodes were judged in a run whose outputs are not those in question."""


class _Answer(NamedTuple):
    """One opinion, and its difference if rounding does not account for it.

    That `is_open` if it lies only where a NaN reaches, on which kernels need not agree.
    """

    results: list[Array]
    difference: Difference | None
    is_open: bool


class Opinions:
    """Judges the builtin nodes of some `slices`, each on the values that it really got.

    XNNPACK is held against the optimised kernels, and those against the reference kernels or the
    node in float. Any one that agrees clears a node. With `isolates`, a crash costs one opinion.
    """

    def __init__(self, slices: Slices, on_xnnpack: Collection[NodeKey], *, isolates: bool) -> None:
        self.slices, self.on_xnnpack, self._isolates = slices, on_xnnpack, isolates
        self.start(Result())

    def start(self, result: Result, *, is_thorough: bool = False) -> None:
        self.result = result
        self._products_left = math.inf if is_thorough else MOST_REFERENCE_PRODUCTS

    def disputed(self, nodes: Sequence[StoredNode], values: Values) -> list[StoredNode]:
        """The nodes that their first opinion does not clear. Each opinion is one run for all."""
        asked: dict[str, list[StoredNode]] = defaultdict(list)
        disputed = []
        for node in nodes:
            sources = self._sources([node], values)
            read = (values[index] for index in node.operator.inputs if index in values)
            if sources[0] == "reference" and not self._can_afford(node, values):
                self.result.unchecked.add(node.key)
            elif (
                self._isolates or node.called_subgraphs or _quantizes_itself(node) or has_nan(read)
            ):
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
                if is_cleared:
                    self.result.confirmed.add(node.key)
                else:
                    disputed.append(node)
        return sorted(disputed, key=lambda node: node.index)

    def is_close(self, nodes: Sequence[StoredNode], index: int, ours: Array, theirs: Array) -> bool:
        steps = rounding.steps_allowed(nodes, nodes[0].model.tensor(nodes[0].subgraph, index))
        return rounding.is_close(ours, theirs, steps)

    def fault(self, nodes: Sequence[StoredNode], values: Values, ours: Values) -> Culprit | None:
        """Ask every opinion on `ours`, the results of the last of these nodes."""
        cut = self.slices.cut(nodes, list(ours), values, apart=False)
        inputs = [values[index] for index in cut.fed]
        alone = set() if nodes[1:] else {nodes[0].key}
        answers: dict[str, _Answer] = {}
        for source in self._sources(nodes, values):
            with contextlib.suppress(Error):
                job = cut, source, self._setup(source), inputs, list(ours.values())
                answers[source] = call_in_worker(_ask, *job) if self._isolates else _ask(*job)
                if not answers[source].difference:
                    self.result.confirmed |= alone
                    return None
        if not answers:
            self.result.unchecked |= alone
            return None
        first, found, _ = next(iter(answers.values()))
        assert found
        others = [
            source
            for source, answer in answers.items()
            if all(map(self.is_close, [nodes] * len(ours), ours, first, answer.results))
        ]
        is_open, kernels = any(each.is_open for each in answers.values()), self._kernels(nodes[-1])
        if is_open:
            self.result.unchecked |= alone
            if self.result.lost_nan or kernels != XNNPACK or found.nan[0] >= found.nan[1]:
                return None
        repro = Repro(cut.entry.model.detached(), by_name(cut.entry.inputs, inputs))
        fault = Culprit([node.key for node in nodes], kernels, others, found, repro)
        if is_open:
            self.result.lost_nan = fault
        return None if is_open else fault

    def _kernels(self, node: StoredNode) -> str:
        if node.key in self.on_xnnpack:
            return XNNPACK
        return "reference" if self.slices.setup.kernels == "reference" else "optimized"

    def _sources(self, nodes: Sequence[StoredNode], values: Values) -> list[str]:
        """Whom to ask, the cheapest first."""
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
        if own != XNNPACK and node.name in SHARED and operands(node)[-1].dtype.itemsize == 1:
            return [FLOAT]
        if own == XNNPACK or not WEIGHTED.fullmatch(node.name):
            return [*sources, FLOAT]
        return [FLOAT] if _quantizes_itself(node) else [FLOAT, *sources]

    def _can_afford(self, node: StoredNode, values: Values) -> bool:
        products = 0
        if WEIGHTED.fullmatch(node.name):
            result, weights = values[node.operator.outputs[0]], operands(node)[1]
            products = result.size * weights.size // max((*result.shape[-1:], 1))
        if products > self._products_left:
            return False
        self._products_left -= products
        return True

    def _setup(self, source: str) -> Setup:
        return replace(self.slices.setup, kernels="optimized" if source in KINDS else source)


def _ask(cut: Cut, source: str, setup: Setup, inputs: list[Array], ours: list[Array]) -> _Answer:
    # Nodes that are ours stay ours in the subgraphs that a cut calls.
    alone = setup if cut.entry.model.root.subgraphs[1:] else setup.stock()
    opened = functools.partial(KINDS.get(source, Session), cut.entry, alone)
    session = opened()
    if source == "reference" and WEIGHTED.fullmatch(cut.nodes[-1].name):
        _poison_result(session, inputs, ours[0])
    theirs = session.run(inputs)
    del session  # it can hold a copy of large weights
    has_infinity = any(x.dtype.kind in "fc" and np.isinf(x).any() for x in inputs)
    reached = None
    # A loop need not end on other values, and the nodes that it calls will decide.
    if has_nan(inputs) and not cut.entry.model.root.subgraphs[1:]:
        reached = reached_by_nan(opened().run, inputs, theirs)
    found, unsettled = [], []
    for position, (y, a, b) in enumerate(zip(cut.entry.outputs, ours, theirs, strict=True)):
        allowed: Array | float = 0
        if a.shape == b.shape and reached:
            is_kept = np.isnan(a) | (~np.isnan(b) & ~rounding.wrong_values(a, b, 0))
            if (reached[position] & ~is_kept).any():
                unsettled.append(rounding.figures(y, a, b, 0))
            a = np.where(reached[position], b, a)
        if a.shape == b.shape and has_infinity and a.dtype.kind in "fc":
            a = np.where(np.abs(b) < np.finfo(b.dtype).max, a, b)
        for allowed in _allowances(cut, opened, setup, inputs, y, position, a):
            if rounding.is_close(a, b, allowed):
                break
        else:
            found.append(rounding.figures(y, a, b, allowed))
    worst = worst_of(found or unsettled) if found or unsettled else None
    return _Answer(theirs, worst, not found)


def _poison_result(session: Session, inputs: list[Array], ours: Array) -> None:
    """Both builtin kernel sets can leave the same values unwritten, which must not then agree."""
    result = session.entry.outputs[0]
    session.allocate([x.shape for x in inputs])
    if is_quantized(result) and session.shape_of(0, result.index) == ours.shape:
        far_away = ours ^ ours.dtype.type(2 ** (8 * ours.itemsize - 2))
        with contextlib.suppress(Error):  # a result that is sized in Eval has no memory yet
            session.at(replace(session.entry, inputs=(result,))).feed([far_away])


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
