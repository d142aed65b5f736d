"""Whether two kernels' results for the same inputs are as close as rounding allows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from tflite_ext.bridge.interpreters.session import Session
from tflite_ext.comparing.difference import Difference, difference
from tflite_ext.comparing.tolerance import EXACT, FLOAT16_TOLERANCE, smallest_normal
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.model.flow import EXACT_BUILTINS
from tflite_ext.model.model import StoredNode
from tflite_ext.ops.base import is_quantized

SURELY_ROUNDING = 2e-5
"""Of a value and its neighbours. A float that is further off has its rounding measured."""
STEPS = {1: 1, 2: 16}
"""How far kernels may be apart, by the size of a quantised type."""
DRAWS = 8


def steps_allowed(nodes: Sequence[StoredNode], result: Tensor) -> int:
    """None where values are only copied, and otherwise some for each node."""
    if not is_quantized(result):
        return 0

    def copies(node: StoredNode) -> bool:
        first = node.model.tensor(node.subgraph, node.operator.inputs[0])
        is_pure = node.name in EXACT_BUILTINS and node.name not in ("PRELU", "CONCATENATION")
        return is_pure and first.quantization == result.quantization

    return STEPS.get(result.dtype.itemsize, 1) * sum(not copies(node) for node in nodes)


def is_close(ours: Array, theirs: Array, allowed: Array | float = 0) -> bool:
    if ours.shape != theirs.shape:
        return False
    return np.array_equal(ours, theirs) or not wrong_values(ours, theirs, allowed).any()


def wrong_values(ours: Array, theirs: Array, allowed: Array | float) -> Array:
    """Floats get a little more than is `allowed`.

    Kernels that clamp turn an infinity into the largest float, and NaN into either.
    """
    if ours.dtype.kind not in "fc":
        if ours.itemsize > 2:  # it has no steps, and a difference of two could overflow
            return np.asarray(ours != theirs)
        return np.asarray(np.abs(ours.astype(np.int32) - theirs) > allowed)
    with np.errstate(all="ignore"):
        is_right = np.abs(ours - theirs) <= _surely_rounding(theirs) + allowed
        if not is_right.all():
            largest = np.finfo(ours.dtype).max
            is_beyond = ~(np.abs(ours) < largest)
            is_right |= (ours == theirs) | (is_beyond & np.isnan(theirs))
            is_right |= is_beyond & (np.abs(theirs) >= largest) & (np.sign(ours) == np.sign(theirs))
    return np.asarray(~is_right)


def figures(result: Tensor, ours: Array, theirs: Array, allowed: Array | float) -> Difference:
    if ours.shape == theirs.shape and ours.dtype.kind in "fc":
        allowed = allowed + _surely_rounding(theirs)
    return difference(result.name, ours, theirs, EXACT, result.quantization, allowed)


def _surely_rounding(values: Array) -> Array:
    """The neighbours are its row or its channel, whichever is smaller, so no outlier counts."""
    sizes = np.abs(values).astype(np.promote_types(values.real.dtype, np.float32), copy=False)
    if not sizes.size:
        return np.asarray(sizes)
    sizes = np.atleast_1d(sizes)
    sizes[~(sizes < np.finfo(sizes.dtype).max / sizes.size)] = 0
    rows = sizes.reshape(-1, sizes.shape[-1])
    local = np.minimum(rows.mean(1, keepdims=True), rows.mean(0, keepdims=True))
    local += rows
    local *= FLOAT16_TOLERANCE if values.dtype == np.float16 else SURELY_ROUNDING
    local += smallest_normal(values.dtype)
    return np.reshape(local, values.shape)


def quantizing_spreads(
    session: Session, inputs: Sequence[Array], position: int, ours: Array
) -> Iterator[Array]:
    """How far a result can move where a kernel rounds its float inputs to 8 bits for itself.

    The inputs are moved by up to a step, which is twice that rounding. A channel may be off by
    twice the furthest that it moves, if the whole error is no larger than the whole move.
    """
    generator, plain = np.random.default_rng(0), session.run(inputs)[position].astype(float)
    error = np.linalg.norm(np.nan_to_num(ours - plain))
    spread, total = np.zeros(plain.shape[-1:]), 0.0
    for draw in range(DRAWS):
        moved = []
        for x in inputs:
            if x.dtype.kind == "f" and x.size:
                # Equal values are rounded alike, so two draws move all in one direction.
                shares = (-1) ** draw / 2 if draw in (2, 3) else generator.uniform(-1, 1, x.shape)
                x = (x + _step(x) * shares).astype(x.dtype)
            moved.append(x)
        change = np.nan_to_num(np.abs(session.run(moved)[position] - plain))
        spread = np.maximum(spread, change.max(tuple(range(change.ndim - 1)), initial=0))
        total = max(total, float(np.linalg.norm(change)))
        if error <= total:
            yield 2 * spread + np.median(spread)


def _step(x: Array) -> float:
    return float(np.abs(x[np.isfinite(x)]).max(initial=0)) / 127
