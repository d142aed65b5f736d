"""How far one array is from another, and whether that is too far."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from tflite_ext.errors import UsageError
from tflite_ext.tensor import Array, DType, Quantization

Bound: TypeAlias = float | Mapping[str | None, float] | None
"""One value for every float output, or values by output name, where None names the rest."""

FLOAT_TOLERANCE = 1e-4
FLOAT16_TOLERANCE = 5e-3
BLOCK = 2**16  # values at a time, so that a large tensor needs no large temporaries


@dataclass(frozen=True)
class Tolerance:
    """A value is right if |ours - reference| <= atol + rtol * |reference|. None is the default."""

    atol: float | None = None
    rtol: float | None = None

    def __post_init__(self) -> None:
        for value in (self.atol, self.rtol):
            if value is not None and not 0 <= value < math.inf:
                raise UsageError(f"a tolerance is {value}; it must be finite and not negative")


@dataclass(frozen=True)
class Tolerances:
    floats: Tolerance = Tolerance()
    by_name: Mapping[str, Tolerance] = field(default_factory=dict)

    @classmethod
    def of(cls, atol: Bound, rtol: Bound) -> Tolerances:
        absolute, relative = (b if isinstance(b, Mapping) else {None: b} for b in (atol, rtol))
        names = [name for name in (*absolute, *relative) if name is not None]
        return cls(
            Tolerance(absolute.get(None), relative.get(None)),
            {name: Tolerance(absolute.get(name), relative.get(name)) for name in names},
        )

    def for_tensor(self, name: str | None, is_float: bool, steps: int = 0) -> Tolerance:
        """Integers must be equal, give or take `steps`, unless they are named."""
        general = self.floats if is_float else Tolerance(steps, 0)
        own = self.by_name.get(name or "", general)
        return Tolerance(
            general.atol if own.atol is None else own.atol,
            general.rtol if own.rtol is None else own.rtol,
        )


@dataclass(frozen=True)
class Element:
    index: tuple[int, ...]
    ours: float
    reference: float


@dataclass(frozen=True)
class Difference:
    """Errors are in real units, over the values that are finite on both sides.

    A NaN or an infinity is a mismatch unless both sides have the same. `max_steps` is for
    integers. `excess` is the worst error as a multiple of its tolerance. `problem` is set, and
    the figures are not, where the shapes or types differ.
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

    @property
    def matches(self) -> bool:
        return not self.mismatches

    @property
    def specials(self) -> str | None:
        """The NaN and infinite values in words, if there are any."""
        counts = {"NaN": self.nan, "infinite": self.infinite}
        found = [f"{kind}: {a} ours, {b} theirs" for kind, (a, b) in counts.items() if a or b]
        return "; ".join(found) or None


def difference(
    name: str,
    ours: Array,
    reference: Array,
    tolerance: Tolerance,
    quantization: Quantization | None = None,
) -> Difference:
    kinds = {_kind(ours), _kind(reference)}
    if ours.shape != reference.shape or len(kinds) > 1:
        problem = f"{ours.dtype}{list(ours.shape)} against {reference.dtype}{list(reference.shape)}"
        return Difference(name, ours.size, max(ours.size, 1), problem, excess=math.inf)
    if not ours.size:
        return Difference(name, 0, 0)
    if kinds == {"text"}:
        wrong = int(np.count_nonzero(ours != reference))
        return Difference(name, ours.size, wrong, excess=math.inf if wrong else 0)
    with np.errstate(all="ignore"):
        return _measured(name, ours, reference, tolerance, quantization)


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
) -> Difference:
    is_float = _kind(ours) == "float"
    atol, rtol = _bounds(tolerance, ours.dtype, reference)
    is_scaled = quantization and not is_float and not quantization.is_per_axis
    scale, zero = (
        (quantization.scale, quantization.zero_point) if quantization and is_scaled else (1, 0)
    )
    wide = np.result_type(ours, reference, np.float64)
    flat = ours.ravel(), reference.ravel()
    largest, worst, worst_excess = 0.0, 0, 0.0
    sums = np.zeros(10)
    for start in range(0, ours.size, BLOCK):
        blocks = [values[start : start + BLOCK] for values in flat]
        a, b = (block.astype(wide) for block in blocks)
        finite = np.isfinite(a) & np.isfinite(b)
        error = np.where(finite, np.abs(a - b), 0)
        if not is_float:  # float64 cannot tell large neighbours apart
            error = np.maximum(error, blocks[0] != blocks[1])
        allowed = atol + rtol * np.abs(b)
        # A tolerance of 0 would make every miss equally bad, so those are ranked by their size.
        excess = np.where(allowed > 0, error / allowed, error + (error > 0))
        agree = (a == b) | (np.isnan(a) & np.isnan(b))
        excess = np.where(finite, excess, np.where(agree, 0, np.inf))
        if excess.max() > worst_excess:
            worst, worst_excess = start + int(excess.argmax()), float(excess.max())
        largest = max(largest, float(error.max()))
        x, y = a[finite] - zero, b[finite] - zero
        terms = (
            *(np.where(finite, error > allowed, ~agree), finite, error),
            *(np.isnan(a), np.isnan(b), np.isinf(a), np.isinf(b)),
            *(np.real(x * y.conj()), np.abs(x) ** 2, np.abs(y) ** 2),
        )
        sums += [term.sum() for term in terms]
    wrong, finite_count, total_error, *special, product, our_square, their_square = sums.tolist()
    norm = math.sqrt(our_square) * math.sqrt(their_square)
    place = tuple(map(int, np.unravel_index(worst, ours.shape)))
    return Difference(
        name,
        count=ours.size,
        mismatches=int(wrong),
        max_error=largest * scale,
        mean_error=total_error * scale / max(finite_count, 1),
        max_steps=None if is_float else int(largest),
        cosine=product / norm if 0 < norm < math.inf else None,
        worst=Element(place, ours[place].item(), reference[place].item()) if worst_excess else None,
        nan=(int(special[0]), int(special[1])),
        infinite=(int(special[2]), int(special[3])),
        atol=atol,
        rtol=rtol,
        excess=worst_excess,
    )


def _bounds(tolerance: Tolerance, dtype: DType, reference: Array) -> tuple[float, float]:
    default = FLOAT16_TOLERANCE if dtype == np.float16 else FLOAT_TOLERANCE
    atol = tolerance.atol
    if atol is None:
        # A percentile, so that a few huge values cannot excuse errors in all the others.
        some = reference.ravel()[:: 1 + reference.size // 2**22]
        sizes = np.abs(some[np.isfinite(some) & (some != 0)])
        rank = (9 * (sizes.size - 1)) // 10
        atol = default * float(np.partition(sizes, rank)[rank]) if sizes.size else 0.0
        # XNNPACK flushes float32 subnormals to zero.
        atol = max(atol, float(np.finfo(np.promote_types(dtype, np.float32)).tiny))
    return float(atol), default if tolerance.rtol is None else float(tolerance.rtol)
