"""How far rounding can move each value of a node's results.

Every step that rounds has its operands and its result moved, at random, by a little more than
rounding can. How far the results then move is their tolerance. So a step that only picks or
copies values gets none, and a sum gets one from the magnitudes that went into it. A decision, such
as a comparison, is held as it was, so a mask or an index gets none even in the form of floats.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tflite_ext.authoring.resolver import resolver_over
from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.core.contract import Node, Op
from tflite_ext.core.errors import Error
from tflite_ext.core.tensor import Array, DType, Tensor
from tflite_ext.model.editor import ModelEditor
from tflite_ext.model.entry import Entry
from tflite_ext.model.flow import EXACT_BUILTINS
from tflite_ext.model.model import StoredNode

ARITHMETIC = {"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply, "DIV": np.divide}
"""Each is one IEEE operation."""
STAIRCASES = ("FLOOR", "CEIL", "ROUND", "SIGN", "CAST", "FLOOR_DIV", "FLOOR_MOD")
"""They jump at an edge, which a value can cross only if it was rounded on its way there."""
DECISIONS = frozenset(
    "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL ARG_MAX ARG_MIN TOPK_V2".split()  # noqa: SIM905
)
WEIGHTED = re.compile(r"\w*CONV\w*|FULLY_CONNECTED|BATCH_MATMUL")
SUMS_ALONG_AN_AXIS = ("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION", "CUMSUM", "RFFT2D")
STEEP = ("SOFTMAX", "LOG_SOFTMAX", "EXP", "LOGISTIC", "POW", "SIN", "COS")
"""They multiply an error in an operand by its size, so large operands are moved less."""
INEXACT_NEAR_ZERO = ("LOGISTIC", "GELU", "ELU", "SIN", "COS", "LOG", "LOG_SOFTMAX")
"""Stock's approximations of these have an absolute error, however small the result is."""

# In units of the type's epsilon.
PER_STEP, PER_HALF_STEP, PER_TERM, PER_QUANTIZE, NEAR_ZERO = 64, 1.5, 1 / 4, 2, 8
PER_STEEP_OPERAND = 4
LONG_SUM = 256  # terms
MOST_FOR_A_SUM = 1e-3  # of its result, so that no length hides a percent
DRAWS = 12  # in a few, the moves of some value of a large tensor would cancel by chance

Spread = Sequence[Array | float]
"""For each output, a distance for each value. For integers it counts steps."""


class Perturbed:
    """A model of one node, or its twin, in which every step that rounds is perturbed."""

    def __init__(self, entry: Entry, setup: Setup) -> None:
        assert setup.settings
        ports = (*entry.inputs, *entry.outputs)
        self._noise = _Noise(is_half=any(port.dtype == np.float16 for port in ports))
        perturbed = _with_noise(entry, self._noise)
        resolver = resolver_over(
            setup.settings.resolver, [_Perturb(self._noise), _Hold(self._noise)]
        )
        settings = setup.settings._replace(resolver=resolver)
        self._session = perturbed and Session(perturbed, replace(setup, settings=settings))
        self._outputs = len(entry.outputs)
        self._noise.given = {port.index for port in entry.inputs}

    def without_drift(self, inputs: Sequence[Array]) -> list[Array]:
        """The results where long sums are made in float64, or none if nothing rounds."""
        return self._run(inputs, 0, 0)

    def spreads(self, inputs: Sequence[Array]) -> Iterator[Spread]:
        """How far each value has moved so far, after each draw. There is at least one."""
        spread: list[Array | float] = [0.0] * self._outputs
        plain = self._run(inputs, 0, 0)
        for draw in range(DRAWS if plain else 1):
            for sign in (1, -1):  # so that a value at the edge of a clamp leaves it
                for n, (a, b) in enumerate(zip(self._run(inputs, draw, sign), plain, strict=False)):
                    if a.shape == b.shape and a.dtype.kind in "iufc":
                        with np.errstate(all="ignore"):
                            moved = np.abs(a.astype(np.result_type(a, float)) - b)
                        spread[n] = np.maximum(spread[n], np.where(np.isfinite(moved), moved, 0))
            yield list(spread)

    def _run(self, inputs: Sequence[Array], draw: int, sign: int) -> list[Array]:
        """No results where nothing rounds, or where the moved values are refused."""
        self._noise.generator, self._noise.sign = np.random.default_rng(draw), sign
        try:
            return self._session.run(inputs) if self._session else []
        except Error:
            return []


@dataclass
class _Step:
    """One node that rounds. `terms` is how many values it sums, once its shapes are known."""

    stored: StoredNode
    terms: int = 1


@dataclass
class _Noise:
    """What the added nodes of one model share. `steps` has the step of each, by its index.

    A `sign` of 0 makes the plain run, which comes first. It notes in `unrounded`, by tensor, the
    values that no step has rounded since the `given` inputs.
    """

    is_half: bool
    steps: dict[int, _Step] = field(default_factory=dict)
    generator: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    sign: int = 0
    given: set[int] = field(default_factory=set)
    unrounded: dict[int, Array] = field(default_factory=dict)

    def unrounded_operands(self, stored: StoredNode) -> Array:
        """For each value of the node's result, whether none of its operands has been rounded."""
        found = np.array(True)
        for index in stored.operator.inputs:
            if index not in self.given and not stored.model.tensor(0, index).is_constant:
                found = found & self.unrounded.get(index, False)
        return found

    def size(self, step: _Step, dtype: DType, drift: Array | float | None) -> Array | float:
        """How far a value of this step is moved, as a share of itself. An operand has no `drift`.

        The errors of a sum's terms mostly cancel, but in a sum of like values they can all add up.
        """
        epsilon = float(np.finfo(dtype if dtype != np.float16 else np.float32).eps)
        if step.stored.name == "QUANTIZE":
            return PER_QUANTIZE * epsilon
        is_half = self.is_half or dtype == np.float16
        half = PER_HALF_STEP * float(np.finfo(np.float16).eps) if is_half else 0
        if drift is None and step.stored.name in STEEP:
            return PER_STEEP_OPERAND * epsilon + half
        if drift is None:
            drift = min(PER_TERM * step.terms, 2 * math.sqrt(step.terms)) * epsilon
        return PER_STEP * epsilon + np.fmin(drift, MOST_FOR_A_SUM) + half


class _Perturb(Op):
    """Moves its first input. One that follows a step has that step's operands as further inputs."""

    name = "tflite_ext.Perturb"

    def __init__(self, noise: _Noise) -> None:
        self._noise = noise

    def prepare(self, node: Node) -> None:
        x, *operands = node.inputs
        node.outputs[0].resize(x.shape)
        if operands:
            step = self._noise.steps[node.index]
            step.terms = _terms(step.stored, operands, x)

    def eval(self, node: Node) -> None:
        noise, x, step = self._noise, node.inputs[0], self._noise.steps[node.index]
        draws = noise.generator.uniform(-1, 1, x.shape)
        draws = noise.sign * (draws + np.sign(draws))  # at least 1, and no two alike
        with np.errstate(all="ignore"):
            values, drift = _summed(step, node.inputs[1:], x.data)
            moved = values * (1 + noise.size(step, x.dtype, drift) * draws)
            if len(node.inputs) > 1 and step.stored.name in INEXACT_NEAR_ZERO:
                moved = moved + NEAR_ZERO * np.finfo(np.float32).eps * draws
            node.outputs[0].data[...] = moved
            operation = not step.stored.is_custom and ARITHMETIC.get(step.stored.name)
            if operation and len(node.inputs) > 1 and not noise.sign and x.dtype == np.float32:
                is_exact = x.data == operation(*(y.data.astype(float) for y in node.inputs[1:]))
                is_unrounded = is_exact & noise.unrounded_operands(step.stored)
                noise.unrounded[node.outputs[0].index] = is_unrounded


class _Hold(Op):
    """Keeps the plain results of a decision, and of a staircase where nothing was rounded."""

    name = "tflite_ext.Hold"

    def __init__(self, noise: _Noise) -> None:
        self._noise = noise
        self._plain: dict[int, Array] = {}

    def prepare(self, node: Node) -> None:
        node.outputs[0].resize(node.inputs[0].shape)

    def eval(self, node: Node) -> None:
        noise, x, y = self._noise, node.inputs[0], node.outputs[0]
        stored = noise.steps[node.index].stored
        is_held = np.array(True) if stored.name in DECISIONS else noise.unrounded_operands(stored)
        if not noise.sign:
            self._plain[node.index], noise.unrounded[y.index] = np.array(x.data), is_held
        y.data[...] = np.where(is_held, self._plain[node.index], x.data)


def _terms(stored: StoredNode, operands: Sequence[Tensor], result: Tensor) -> int:
    if "POOL_2D" in stored.name:
        options = stored.builtin_options
        window = options["filter_height"], options["filter_width"]
        return int(math.prod(map(min, window, operands[0].shape[1:3])))
    if not stored.is_custom and WEIGHTED.fullmatch(stored.name):
        return operands[1].size // max((*result.shape[-1:], 1))
    if stored.name in SUMS_ALONG_AN_AXIS:
        return max(operands[0].shape, default=1)
    return operands[0].size // max(result.size, 1)


def _summed(
    step: _Step, operands: Sequence[Tensor], result: Array
) -> tuple[Array, Array | float | None]:
    """A step's result, and the share of it by which adding in float32 can move it.

    Stock's sum of a million like values is 1% off. So a long sum is made again in float64 where
    that is simple, and its drift is measured. Any other is taken to drift as far as it can.
    """
    if not operands:
        return result, None
    name, epsilon = step.stored.name, float(np.finfo(np.promote_types(result.dtype, "f4")).eps)
    x, worst = operands[0], (result, PER_TERM * step.terms * epsilon)
    if step.terms < LONG_SUM or step.stored.is_custom or step.terms * result.size != x.size:
        return worst
    if name not in ("MEAN", "SUM", "AVERAGE_POOL_2D") or x.dtype != np.float32:
        return worst
    axes = [1, 2] if "POOL" in name else sorted({n % x.ndim for n in operands[1].data.flat})
    if math.prod(x.shape[axis] for axis in axes) != step.terms:
        return worst
    terms = np.moveaxis(x.data, axes, range(-len(axes), 0)).reshape(*result.shape, step.terms)
    exact = terms.sum(-1, np.float64)
    drift = np.abs(terms.cumsum(-1)[..., -1] / exact - 1) + math.sqrt(step.terms) * epsilon / 2
    exact = exact / (1 if name == "SUM" else step.terms)
    is_drifted = np.abs(exact - result) <= step.terms * epsilon * np.abs(exact)
    return np.where(is_drifted, exact, result), drift


def _rounds(stored: StoredNode) -> bool:
    if stored.name == "CAST":
        return stored.model.tensor(0, stored.operator.inputs[0]).dtype == np.float64
    return stored.name not in EXACT_BUILTINS


def _is_held(stored: StoredNode, result: Tensor) -> bool:
    if stored.is_custom or result.dtype.kind not in "biuf":
        return False
    return stored.name in STAIRCASES or (stored.name in DECISIONS and result.dtype.kind != "f")


def _with_noise(entry: Entry, noise: _Noise) -> Entry | None:
    """The entry with noise before and after each step that rounds, or None if none does."""
    model, editor = entry.model, ModelEditor(entry.model)
    graph = editor.graphs[0]
    graph.nodes = []
    nodes = list(model.nodes(0))
    if not any(map(_rounds, nodes)):
        return None
    # One operation can be written in no other order, so it rounds nothing but its result.
    moves_operands = len(nodes) > 1 or nodes[0].name not in ARITHMETIC

    def add(op: type[Op], step: _Step, inputs: Sequence[Tensor], output: Tensor) -> None:
        noise.steps[len(graph.nodes)] = step
        graph.add_custom(op.name, inputs, [output])

    def beside(x: Tensor, is_wanted: bool) -> Tensor:
        return graph.tensor(x.shape, x.dtype, x.quantization) if is_wanted else x

    for stored in nodes:
        operator, step, rounds = stored.operator, _Step(stored), _rounds(stored)
        operands = [model.tensor(0, index) if index >= 0 else None for index in operator.inputs]
        results = [model.tensor(0, index) for index in operator.outputs]
        read = [x and beside(x, rounds and moves_operands and _can_move(x)) for x in operands]
        written = [beside(y, _can_move(y) if rounds else _is_held(stored, y)) for y in results]
        for x, moved in zip(operands, read, strict=True):
            if x and moved and moved is not x:
                add(_Perturb, step, [x], moved)
        inputs, outputs = (tuple(x.index if x else -1 for x in side) for side in (read, written))
        graph.nodes.append(replace(operator, inputs=inputs, outputs=outputs))
        for y, raw in zip(results, written, strict=True):
            if raw is not y and rounds:
                add(_Perturb, step, [raw, *filter(None, operands)], y)
            elif raw is not y:
                add(_Hold, step, [raw], y)
    return entry.within(editor.model()) if noise.steps else None


def _can_move(x: Tensor) -> bool:
    return x.dtype.kind in "fc" and not x.is_constant
