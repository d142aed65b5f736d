"""Whether outputs are close enough to a reference's: by the user's bounds, or by its default."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tflite_ext.comparing.difference import (
    BLOCK,
    IDENTICAL_DB,
    Difference,
    difference,
    is_identical,
)
from tflite_ext.comparing.findings import Agreement, Findings, Status
from tflite_ext.comparing.running.nondeterminism import DETECTOR, Nondeterminism
from tflite_ext.comparing.tolerance import EXACT, Bound, Bounds, Tolerance, by_output, output_named
from tflite_ext.core.errors import UsageError, printable
from tflite_ext.core.tensor import Array, Quantization, Tensor
from tflite_ext.model.entry import Entry
from tflite_ext.ops.base import is_quantized

RANGES = {"min_cosine": (-1, 1), "min_sqnr": (-IDENTICAL_DB, IDENTICAL_DB), "min_top1": (0, 1)}
NO_BOUNDS = "for a verdict give `atol`, `min_cosine`, `min_sqnr` or `min_top1`"
BEYOND_TOLERANCE = "is beyond the tolerance"
ACTIVATIONS = 30
"""Times the default, for a source framework's inner tensors, where rounding builds up."""
TIE = 2**-21  # of the steps from zero: how far float32 can move a value that lies between two


@dataclass
class _Output:
    """One judged tensor on both sides, its minimums by keyword, and its figures so far."""

    port: Tensor
    other: Tensor
    least: dict[str, float] = field(default_factory=dict)
    sqnr_db: float | None = None
    cosine: float | None = None
    rows: int = 0
    agreeing_rows: int = 0
    missed: float = 0.0
    """The share of the last sample's rows that have another top class."""

    @property
    def has_minimum(self) -> bool:
        return bool(self.least.keys() - (set() if self.rows else {"min_top1"}))

    def add(self, found: Difference, ours: Array, theirs: Array) -> None:
        if found.problem or not _has_finite(found) or ours.dtype.kind in "OSU":
            return
        self.sqnr_db = min(found.sqnr_db, math.inf if self.sqnr_db is None else self.sqnr_db)
        self.cosine = min(found.cosine or 0, 1 if self.cosine is None else self.cosine)
        a, b = real_values(self.port, ours), real_values(self.other, theirs)
        if a.ndim and a.shape[-1] > 1 and "c" not in (a.dtype.kind, b.dtype.kind):
            agreeing = (a.argmax(-1) == b.argmax(-1)) & ~(np.isnan(a) | np.isnan(b)).any(-1)
            self.rows, self.missed = self.rows + agreeing.size, 1 - float(agreeing.mean())
            self.agreeing_rows += int(np.count_nonzero(agreeing))


class Criteria:
    """Judges the outputs of `entry`, sample after sample, against the tensors `others`.

    `default` holds where the user gave no bound. With None the two need not be equal, so an output
    that differs and has no bound gets no verdict. Against a second run of a model, a bound is in
    `real_units` for quantised outputs too. Where a tolerance `replaces_default`, a half of it that
    is left out is 0.
    """

    def __init__(
        self,
        entry: Entry,
        default: Tolerance | None,
        bounds: Bounds = Bounds(),  # noqa: B008 - it is frozen
        others: Sequence[Tensor] | None = None,
        *,
        real_units: bool = False,
        replaces_default: bool = False,
    ) -> None:
        self.ports, self.noun = entry.outputs, "output"
        self.tolerances = bounds.tolerances.for_entry(entry)
        self._default, self._real_units = default, real_units
        self._replaces_default = replaces_default
        self._has_bounds = bounds != Bounds()
        self._has_figures = real_units or bool(bounds.minimums)
        self._varying = Nondeterminism(entry)
        self.activations: Mapping[int, float] = {}
        """Those among the tensors, each with an error that is allowed however small a value is."""
        self._outputs = list(map(_Output, self.ports, others or self.ports))
        for keyword, bound in bounds.minimums.items():
            self._add_minimum(entry, keyword, bound)

    @property
    def bounded(self) -> list[bool]:
        """For each output, whether a minimum applies to it."""
        return [bool(y.least) for y in self._outputs]

    def differences(self, ours: Sequence[Array], theirs: Sequence[Array]) -> list[Difference]:
        written = map(self._varying.written_only, (ours, theirs))
        return list(map(self._difference, self._outputs, *written))

    def judge(
        self, report: Findings, ours: Sequence[Array], theirs: Sequence[Array], label: str
    ) -> None:
        """Give the report its differences, and the verdict that they make."""
        failures, free, report.differences = [], [], self.differences(ours, theirs)
        written = map(self._varying.written_only, (ours, theirs))
        for n, (y, a, b) in enumerate(zip(self._outputs, *written, strict=True)):
            found = report.differences[n]
            if self._has_figures:
                y.add(found, a, b)
            is_elementwise = bool(self._given(y, b) or (self._default and not y.has_minimum))
            if failure := self._failure(y, found, is_elementwise=is_elementwise):
                failures.append((y.port, failure))
            elif not is_elementwise:
                report.differences[n] = found.accounted_for()
                free += [y.port] * bool(found.unequal and not y.has_minimum)
            if not is_elementwise:
                report.shortfall = max(report.shortfall, _shortfall(y, found))
        report.status, report.reason = self._verdict(report.differences, failures, free, label)
        if any(
            self._varying.is_partly_unwritten(y.index) and not is_identical(a, b)
            for y, a, b in zip(self.ports, ours, theirs, strict=True)
        ):
            report.reason += f", leaving out the rows that stock's {DETECTOR} leaves unwritten"

    def conclude(self, report: Findings, label: str) -> None:
        """Add the figures of all the samples, and judge top-1, which is a share of them all."""
        for y in self._outputs if self._has_figures else ():
            top1, least = y.agreeing_rows / y.rows if y.rows else None, y.least.get("min_top1", 0)
            report.agreements.append(
                Agreement(y.port.name, y.other.name, y.sqnr_db, y.cosine, top1)
            )
            if top1 is not None and top1 < least and report.status != "mismatch":
                report.status = "mismatch"
                report.reason = (
                    f"against {label}, {_names([y.port])} has the same top class in "
                    f"{top1:.1%} of {y.rows:,} cases, below {least:.1%}"
                )

    def _verdict(
        self,
        found: Sequence[Difference],
        failures: Sequence[tuple[Tensor, str]],
        free: Sequence[Tensor],
        label: str,
    ) -> tuple[Status, str]:
        total, noun = len(found), self.noun
        if failures:
            who = (
                f"{len(failures)} of {total} {noun}s differ" if total > 1 else f"the {noun} differs"
            )
            port, why = failures[0]
            how = "" if why == BEYOND_TOLERANCE else f": {_names([port])} {why}"
            return "mismatch", f"{who} from {label}{how}"
        if not any(_has_finite(each) if self._has_figures else each.count for each in found):
            return (
                "skipped",
                f"the outputs hold no {'finite ' * self._has_figures}values to compare",
            )
        if free:
            has_integers = not all(map(_is_real, free))
            advice = NO_BOUNDS + ", and for integers give it by the output's name" * has_integers
            why = f"no bound that was given applies to {_names(free)}; " * self._has_bounds
            return "skipped", f"the model need not equal {label}; {why}{advice}"
        who = f"all {total} {noun}s agree" if total > 1 else f"the {noun} agrees"
        return "match", f"{who} with {label}"

    def _failure(self, y: _Output, found: Difference, *, is_elementwise: bool) -> str | None:
        """Which bound the output fails, in words. None excuses another shape or a NaN."""
        if found.problem:
            return f"is {found.problem}"
        if found.has_lone_special:
            return "has NaN or infinity on one side only"
        is_text = y.port.type_name == "string"
        if not found.matches and (is_elementwise or (is_text and self._has_bounds)):
            return BEYOND_TOLERANCE
        if is_text or not _has_finite(found):
            return None
        if found.sqnr_db < y.least.get("min_sqnr", -math.inf):
            return f"has an SQNR of {found.sqnr_db:.1f} dB, below {y.least['min_sqnr']:g}"
        if (least := y.least.get("min_cosine")) is not None:
            if found.cosine is None:
                return "is all zeros on one side only, so it has no cosine"
            if found.cosine < least:
                return f"has a cosine of {found.cosine:.6f}, below {least:g}"
        return None

    def _given(self, y: _Output, theirs: Array) -> Tolerance | None:
        is_real = is_quantized(y.port) and (self._real_units or theirs.dtype.kind == "f")
        return self.tolerances.given(y.port.name, np.dtype("f4") if is_real else y.port.dtype)

    def _difference(self, y: _Output, ours: Array, theirs: Array) -> Difference:
        """Neither side is rounded or clipped to what the other can hold."""
        port, given = y.port, self._given(y, theirs)
        tolerance = (given or Tolerance()).over(
            EXACT if not self._default or (given and self._replaces_default) else self._default
        )
        quantization = port.quantization if is_quantized(port) else None
        if ours.shape != theirs.shape or {ours.dtype.kind, theirs.dtype.kind} - set("biuf"):
            return difference(port.name, ours, theirs, tolerance)
        if not quantization:
            theirs = real_values(y.other, theirs)
            if self._real_units and ours.dtype.kind != theirs.dtype.kind:
                ours, theirs = ours.astype(float), theirs.astype(float)
            found = difference(port.name, ours, theirs, tolerance, port.quantization)
            if found.matches or given or port.index not in self.activations:
                return found
            atol, rtol = tolerance.bounds(ours.dtype, theirs)
            wider = ACTIVATIONS * (atol + rtol * np.abs(theirs)) + self.activations[port.index]
            return difference(port.name, ours, theirs, tolerance, port.quantization, wider)
        steps, _ = quantization.broadcastable(ours.ndim)
        is_in_steps = self.tolerances.by_name.get(port.name, Tolerance()).atol is not None
        allowed = (tolerance.atol or 0) / (1 if is_in_steps else steps)
        if tolerance.rtol:
            allowed = allowed + tolerance.rtol * np.abs(real_values(y.other, theirs)) / steps
        if theirs.dtype.kind != "f" and y.other.quantization == quantization:
            return difference(port.name, ours, theirs, EXACT, quantization, allowed)
        real = real_values(y.other, theirs).astype(float)
        if not self._real_units and (is_in_steps or tolerance.atol is None):
            allowed = allowed + 0.5  # the nearest step is as right as this output can be
        allowed = np.nan_to_num(allowed * steps + TIE * np.abs(real))
        found = difference(port.name, quantization.dequantize(ours), real, EXACT, None, allowed)
        in_steps = min(found.max_error / np.min(steps), 2.0**63)
        return replace(found, max_steps=max(math.ceil(in_steps - 0.501), 0))

    def _add_minimum(self, entry: Entry, keyword: str, bound: Bound) -> None:
        low, high = RANGES[keyword]
        for name, value in by_output(bound).items():
            if value is None:
                continue
            if not low <= value <= high:
                raise UsageError(f"`{keyword}` is {value}; it must be from {low:g} to {high:g}")
            if name is None:
                for y in (y for y in self._outputs if _is_real(y.port) or _is_real(y.other)):
                    y.least.setdefault(keyword, value)
            else:
                self._outputs[output_named(entry, name, f"`{keyword}`")].least[keyword] = value


def real_values(tensor: Tensor, values: Array) -> Array:
    """What the values stand for. Those that are floats already stay as they are."""
    if (quantization := tensor.quantization) and is_quantized(tensor) and values.dtype.kind in "iu":
        return _in_blocks(quantization.dequantize, values, quantization)
    return values


def stored_values(tensor: Tensor, real: Array) -> Array:
    """The nearest values that this tensor can hold."""
    with np.errstate(all="ignore"):
        if (quantization := tensor.quantization) and is_quantized(tensor):
            return _in_blocks(
                lambda x: quantization.quantize(np.nan_to_num(x), tensor.dtype), real, quantization
            )
        return real.astype(tensor.dtype, copy=False)


def _in_blocks(convert: Callable[[Array], Array], values: Array, by: Quantization) -> Array:
    """A conversion's temporaries are several times the size of its result."""
    if values.size <= BLOCK or by.is_per_axis:
        return convert(values)
    flat = values.reshape(-1)
    result = np.empty(flat.size, convert(flat[:1]).dtype)
    for start in range(0, flat.size, BLOCK):
        result[start : start + BLOCK] = convert(flat[start : start + BLOCK])
    return result.reshape(values.shape)


def _is_real(tensor: Tensor) -> bool:
    """Plain integers, such as class indices, are not nearly right for being nearly parallel."""
    return tensor.dtype.kind not in "biu" or is_quantized(tensor)


def _has_finite(found: Difference) -> bool:
    return found.count > found.nan[0] + found.infinite[0]


def _shortfall(y: _Output, found: Difference) -> float:
    """How bad a sample is, in the figure that is bounded, so that the worst is the one shown."""
    if found.problem or found.has_lone_special:
        return math.inf
    if "min_cosine" in y.least and "min_sqnr" not in y.least:
        return 2.0 if found.cosine is None else 1 - found.cosine
    return y.missed if y.least.keys() == {"min_top1"} else found.relative_error or 0.0


def _names(ports: Sequence[Tensor]) -> str:
    more = f" and {len(ports) - 3} more" if ports[3:] else ""
    return ", ".join(f"'{printable(port.name)}'" for port in ports[:3]) + more
