"""How far one array is from another, and at how many values that is too far."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from tflite_ext.comparing.tolerance import EXACT, Tolerance
from tflite_ext.core.tensor import Array, Quantization, Shape
from tflite_ext.core.text import as_text

IDENTICAL_DB = 300.0
"""The SQNR of identical tensors, and negated of unrelated ones, since JSON has no infinity."""
BLOCK = 2**16  # values at a time, so that a large tensor needs no large temporaries


@dataclass(frozen=True)
class Element:
    """One value of a tensor, on both sides."""

    index: tuple[int, ...]
    ours: float
    reference: float


@dataclass(frozen=True)
class Difference:
    """The figures of one tensor against its reference.

    Errors are in real units, over the values that are finite on both sides. A NaN or an infinity
    is a mismatch unless both sides have the same. `unequal` counts the values that differ at all,
    and `mismatches` those that nothing accounts for. `max_steps` is for integers. `excess` is the
    worst error as a multiple of its tolerance, and `atol` is the one at that value. `problem` is
    set, and the figures are not, where the shapes or types differ. `relative_error` is the root
    mean square of the error over that of the reference.
    """

    name: str
    count: int
    mismatches: int
    problem: str | None = None
    max_error: float = 0.0
    mean_error: float = 0.0
    max_steps: int | None = None
    cosine: float | None = None
    worst: Element | None = None
    nan: tuple[int, int] = (0, 0)
    infinite: tuple[int, int] = (0, 0)
    atol: float = 0.0
    rtol: float = 0.0
    excess: float = 0.0
    unequal: int = 0
    shape: Shape = ()
    relative_error: float | None = None

    @property
    def matches(self) -> bool:
        return not self.mismatches

    @property
    def has_lone_special(self) -> bool:
        """Whether one side has a NaN or an infinity where the other has not."""
        return self.excess == math.inf and bool(self.specials)

    @property
    def sqnr_db(self) -> float:
        if self.problem or self.has_lone_special:
            return -IDENTICAL_DB
        return decibels(1, (error := self.relative_error or 0) * error)

    @property
    def specials(self) -> str | None:
        """The NaN and infinite values in words, if there are any."""
        counts = {"NaN": self.nan, "infinite": self.infinite}
        found = [f"{kind}: {a} ours, {b} theirs" for kind, (a, b) in counts.items() if a or b]
        return "; ".join(found) or None

    def accounted_for(self) -> Difference:
        """The same figures, once it is shown that they are nobody's fault."""
        return self if self.matches else replace(self, mismatches=0, excess=0.0, atol=0.0, rtol=0.0)


def decibels(signal: float, noise: float) -> float:
    if not noise:
        return IDENTICAL_DB
    ratio = signal / noise
    if not 0 < ratio < math.inf:
        return -IDENTICAL_DB
    return min(max(10 * math.log10(ratio), -IDENTICAL_DB), IDENTICAL_DB - 1)


def worst_of(differences: Iterable[Difference]) -> Difference:
    return max(differences, key=lambda found: (not found.matches, found.excess))


def is_identical(ours: Array, reference: Array) -> bool:
    """Whether the shapes and the values are equal, where NaN equals NaN."""
    if "text" in (_kind(ours), _kind(reference)):
        return difference("", ours, reference, EXACT).matches
    return np.array_equal(ours, reference, equal_nan=_kind(ours) == "float")


def difference(
    name: str,
    ours: Array,
    reference: Array,
    tolerance: Tolerance,
    quantization: Quantization | None = None,
    rounding: Array | float = 0.0,
) -> Difference:
    """A value may be off by its `tolerance` or by its `rounding`, whichever is more."""
    found = functools.partial(Difference, name, ours.size, shape=ours.shape)
    kinds = {_kind(ours), _kind(reference)}
    if ours.shape != reference.shape or len(kinds) > 1:
        problem = f"{ours.dtype}{list(ours.shape)} against {reference.dtype}{list(reference.shape)}"
        count = max(ours.size, 1)
        return found(count, problem, excess=math.inf, unequal=count)
    if not ours.size:
        return found(0)
    if kinds == {"text"}:
        wrong = int(np.count_nonzero(as_text(ours) != as_text(reference)))
        return found(wrong, excess=math.inf if wrong else 0, unequal=wrong)
    with np.errstate(all="ignore"):
        return _measured(name, ours, reference, tolerance, quantization, rounding)


def _kind(array: Array) -> str:
    return {"f": "float", "c": "float", "i": "int", "u": "int", "b": "int"}.get(
        array.dtype.kind, "text"
    )


def _measured(
    name: str,
    ours: Array,
    reference: Array,
    tolerance: Tolerance,
    quantization: Quantization | None,
    rounding: Array | float,
) -> Difference:
    is_float = _kind(ours) == "float"
    atol, rtol = tolerance.bounds(ours.dtype, reference)
    is_scaled = quantization and not is_float and not quantization.is_per_axis
    scale, zero = (
        (quantization.scale, quantization.zero_point) if quantization and is_scaled else (1, 0)
    )
    wide = np.result_type(ours, reference, np.float64)
    flat = [_flat(values, ours) for values in (ours, reference, atol, rounding)]
    largest, worst, worst_excess = 0.0, 0, 0.0
    sums = np.zeros(12)
    for start in range(0, ours.size, BLOCK):
        first, second, absolute, rounded = (values[start : start + BLOCK] for values in flat)
        a, b = first.astype(wide), second.astype(wide)
        finite = np.isfinite(a) & np.isfinite(b)
        error = np.where(finite, np.abs(a - b), 0) if is_float else _steps_apart(first, second)
        allowed = np.maximum(absolute + rtol * np.abs(b), rounded)
        # A tolerance of 0 would make every miss equally bad, so those are ranked by their size.
        excess = np.where(allowed > 0, error / allowed, error + (error > 0))
        special = ~finite & (a != b) & ~(np.isnan(a) & np.isnan(b))
        excess = np.where(finite, excess, np.where(special, np.inf, 0))
        if excess.max() > worst_excess:
            worst, worst_excess = start + int(excess.argmax()), float(excess.max())
        largest = max(largest, float(error.max()))
        x, y = a[finite] - zero, b[finite] - zero
        terms = (
            *(special | (error > allowed), special | (error > 0), finite, error),
            *(np.isnan(a), np.isnan(b), np.isinf(a), np.isinf(b)),
            *(np.real(x * y.conj()), np.abs(x) ** 2, np.abs(y) ** 2, error**2),
        )
        sums += [term.sum() for term in terms]
    wrong, unequal, finite_count, total_error, *counts = sums[:-4]
    product, our_square, their_square, noise = sums[-4:]
    ratio = noise / their_square if noise else 0.0
    norm = math.sqrt(our_square) * math.sqrt(their_square)
    cosine = min(float(product / norm), 1.0) if 0 < norm < math.inf else None
    place = tuple(map(int, np.unravel_index(worst, ours.shape)))
    return Difference(
        name,
        count=ours.size,
        mismatches=int(wrong),
        max_error=largest * scale,
        mean_error=float(total_error * scale / max(finite_count, 1)),
        max_steps=None if is_float else int(largest),
        cosine=cosine if unequal else 1.0,
        worst=Element(place, ours[place].item(), reference[place].item()) if worst_excess else None,
        nan=(int(counts[0]), int(counts[1])),
        infinite=(int(counts[2]), int(counts[3])),
        atol=float(max(flat[2][worst], flat[3][worst])),
        rtol=rtol,
        excess=worst_excess,
        unequal=int(unequal),
        shape=ours.shape,
        relative_error=math.inf if math.isnan(ratio) else math.sqrt(ratio),
    )


def _flat(values: Array | float, like: Array) -> Array:
    return np.broadcast_to(values, like.shape).reshape(-1)


def _steps_apart(first: Array, second: Array) -> Array:
    """Exactly, though float64 cannot tell large neighbours apart."""
    (high, low), (other_high, other_low) = (
        np.divmod(values if values.itemsize == 8 else values.astype(np.int64), 2**32)
        for values in (first, second)
    )
    apart = (high.astype(float) - other_high) * 2**32 + (low.astype(float) - other_low)
    return np.asarray(np.abs(apart))
