"""The verdict on the outputs: from the user's bounds, or by default where equality is meant."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tflite_ext.comparing.criteria import against_stored
from tflite_ext.comparing.difference import Difference, difference
from tflite_ext.comparing.findings import Status
from tflite_ext.comparing.layers.others import Other, StoredTensors
from tflite_ext.comparing.layers.records import IDENTICAL_DB, Agreement
from tflite_ext.comparing.layers.tally import Tally, real_values
from tflite_ext.comparing.tolerance import EXACT, Bound, Tolerance, Tolerances
from tflite_ext.core.errors import UsageError, printable
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.model.entry import Entry, listing
from tflite_ext.ops.base import is_quantized

RANGES = {"min_cosine": (-1, 1), "min_sqnr": (-IDENTICAL_DB, IDENTICAL_DB), "min_top1": (0, 1)}
NO_BOUNDS = "for a verdict give `atol`, `min_cosine`, `min_sqnr` or `min_top1`"


class Output:
    """One judged tensor, its bounds, and how it has fared so far."""

    def __init__(
        self, ports: tuple[Tensor, Tensor], other: Other, given: Tolerances, least: dict[str, float]
    ) -> None:
        self.port, self._their_port = ports
        self._other, self._given, self._least = other, given, least
        real_type = np.dtype(np.float32) if is_quantized(self.port) else self.port.dtype
        self._tolerance = given.given(self.port.name, real_type)
        self.is_identical, self.has_values = True, False
        self._sqnr: float | None = None
        self._cosine: float | None = None
        self._rows = self._agreeing_rows = 0
        self._failure: str | None = None

    @property
    def is_bounded(self) -> bool:
        """Whether anything says how far it may differ."""
        return self._is_elementwise or self._has_minimum

    @property
    def _has_minimum(self) -> bool:
        return bool(self._least.keys() - (set() if self._rows else {"min_top1"}))

    @property
    def _is_elementwise(self) -> bool:
        return bool(self._tolerance) or (self._other.is_meant_equal and not self._has_minimum)

    def add(self, ours: Array, theirs: Array) -> tuple[Difference, bool, float]:
        """One sample's difference, whether it fails a bound, and its SQNR."""
        a, b = real_values(self.port, ours), real_values(self._their_port, theirs)
        tally, is_text = Tally(self.port, self._their_port), a.dtype.kind in "OSU"
        if not is_text:
            tally.add(a, b)
        if tally.finite:
            self._sqnr = min(tally.sqnr_db, math.inf if self._sqnr is None else self._sqnr)
            self._cosine = min(tally.cosine or 0, 1 if self._cosine is None else self._cosine)
            if a.ndim and a.shape[-1] > 1 and "c" not in (a.dtype.kind, b.dtype.kind):
                agreeing = (a.argmax(-1) == b.argmax(-1)) & ~(np.isnan(a) | np.isnan(b)).any(-1)
                self._rows += agreeing.size
                self._agreeing_rows += int(np.count_nonzero(agreeing))
        found = self._difference(ours, theirs, a, b)
        self.is_identical &= not found.unequal and tally.is_identical
        self.has_values |= bool(tally.finite or (is_text and a.size))
        failure = self._sample_failure(found, tally, is_text=is_text)
        self._failure = self._failure or failure
        is_excused = not self._is_elementwise and not failure
        return found.accounted_for() if is_excused else found, bool(failure), tally.sqnr_db

    def _difference(self, ours: Array, theirs: Array, a: Array, b: Array) -> Difference:
        """`a` and `b` are the real values."""
        port, quantization = self.port, self.port.quantization
        if isinstance(self._other, StoredTensors) or (
            self._other.is_meant_equal and not self._tolerance
        ):
            return against_stored([port], [ours], [theirs], self._given)[0]
        atol, rtol = (self._tolerance or EXACT).atol or 0, (self._tolerance or EXACT).rtol or 0
        if quantization and is_quantized(port) and not quantization.is_per_axis:
            is_in_steps = self._given.by_name.get(port.name, Tolerance()).atol is not None
            steps = atol if is_in_steps else atol / quantization.scale
            their_form = self._their_port.quantization, theirs.dtype, theirs.shape
            if their_form == (quantization, ours.dtype, ours.shape):
                allowed = steps + rtol * np.abs(b) / quantization.scale
                return difference(port.name, ours, theirs, EXACT, quantization, allowed)
            atol = steps * quantization.scale
        if a.dtype.kind != b.dtype.kind and {a.dtype.kind, b.dtype.kind} <= set("biuf"):
            a, b = a.astype(float), b.astype(float)
        return difference(port.name, a, b, Tolerance(atol, rtol))

    def _sample_failure(self, found: Difference, tally: Tally, *, is_text: bool) -> str | None:
        if found.problem:
            return f"is {found.problem}"
        if tally.special:
            return "has NaN or infinity on one side only"
        if not found.matches and (self._is_elementwise or is_text):
            return f"has {found.mismatches:,} of {found.count:,} values beyond the tolerance"
        if tally.finite and tally.sqnr_db < self._least.get("min_sqnr", -math.inf):
            return f"has an SQNR of {tally.sqnr_db:.1f} dB, below {self._least['min_sqnr']:g}"
        if tally.finite and (least := self._least.get("min_cosine")) is not None:
            if tally.cosine is None:
                return "is all zeros on one side only, so it has no cosine"
            if tally.cosine < least:
                return f"has a cosine of {tally.cosine:.6f}, below {least:g}"
        return None

    @property
    def agreement(self) -> Agreement:
        top1 = self._agreeing_rows / self._rows if self._rows else None
        return Agreement(self.port.name, self._their_port.name, self._sqnr, self._cosine, top1)

    @property
    def failure(self) -> str | None:
        top1, least = self.agreement.top1, self._least.get("min_top1", 0)
        if not self._failure and top1 is not None and top1 < least:
            return (
                f"has the same top class in {top1:.1%} of {self._rows:,} cases, below {least:.1%}"
            )
        return self._failure


class Outputs:
    """Gives the verdict on all the judged tensors. `minimums` has the bounds by keyword."""

    def __init__(
        self, entry: Entry, other: Other, tolerances: Tolerances, minimums: Mapping[str, Bound]
    ) -> None:
        self._other = other
        judged = replace(entry, outputs=tuple(port for port, _ in other.judged))
        given, least = tolerances.for_entry(judged), _by_output(judged, minimums)
        self.each = [Output(pair, other, given, least[n]) for n, pair in enumerate(other.judged)]
        self._has_bounds = tolerances != Tolerances() or any(
            b is not None for b in minimums.values()
        )

    def verdict(self) -> tuple[Status, str]:
        other, label = self._other, self._other.label
        is_stored = isinstance(other, StoredTensors)
        failures = [f"{_names([y.port.name])} {y.failure}" for y in self.each if y.failure]
        left_out = _names(other.left_out)
        if left_out and not is_stored:
            failures.append(f"no counterpart was found for {left_out}")
        noun = "tensor" if is_stored else "output"
        subject = f"all {len(self.each)} {noun}s are" if len(self.each) > 1 else f"the {noun} is"
        if failures:
            more = f", and {len(failures) - 1} more differ" if failures[1:] else ""
            if other.is_meant_equal or self._has_bounds:
                return "mismatch", f"against {label}, {failures[0]}{more}"
            return "skipped", f"against {label}, {failures[0]}{more}; {NO_BOUNDS}"
        if not any(y.has_values for y in self.each):
            return "skipped", "the outputs hold no finite values to compare"
        unjudged = f"; nothing was expected of {left_out}" if left_out else ""
        if all(y.is_identical for y in self.each):
            return "match", f"{subject} identical to {_those_of(label, is_stored)}{unjudged}"
        free = [y.port for y in self.each if not (y.is_bounded or y.is_identical)]
        has_integers = any(port.dtype.kind in "biu" and not is_quantized(port) for port in free)
        advice = NO_BOUNDS + ", and for integers give `atol` by the output's name" * has_integers
        if not any(y.is_bounded and y.has_values for y in self.each):
            unused = "no bound that was given applies to it; " * self._has_bounds
            return "skipped", f"the model need not equal {label}; {unused}{advice}"
        if free:
            names = _names([port.name for port in free])
            return "skipped", f"the bounds hold, but none applies to {names}; {advice}"
        bounds = "the bounds" if self._has_bounds else "the default tolerance"
        return "match", f"against {label}, {subject} within {bounds}{unjudged}"


def _those_of(label: str, is_stored: bool) -> str:
    return label if is_stored else f"the result of {label}"


def _names(names: Sequence[str]) -> str:
    more = f" and {len(names) - 3} more" if names[3:] else ""
    return ", ".join(f"'{printable(name)}'" for name in names[:3]) + more


def _by_output(entry: Entry, minimums: Mapping[str, Bound]) -> list[dict[str, float]]:
    found: list[dict[str, float]] = [{} for _ in entry.outputs]
    for keyword, bound in minimums.items():
        low, high = RANGES[keyword]
        for name, value in (bound if isinstance(bound, Mapping) else {None: bound}).items():
            if value is None:
                continue
            if not low <= value <= high:
                raise UsageError(f"`{keyword}` is {value}; it must be from {low:g} to {high:g}")
            if name is None:
                found = [{keyword: value} | own for own in found]
            elif (position := entry.find(name, entry.outputs)) is not None:
                found[position][keyword] = value
            else:
                outputs = listing(entry.outputs)
                raise UsageError(f"`{keyword}` names {name!r}, but the outputs are {outputs}")
    return found
