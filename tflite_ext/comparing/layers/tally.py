"""Running sums of the error of one tensor, which take the same memory after any number of runs."""

from __future__ import annotations

import math

import numpy as np

from tflite_ext.comparing.difference import BLOCK, IDENTICAL_DB, decibels
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.ops.base import is_quantized

VALUES_PER_CHANNEL = 16  # with fewer, a channel can be weak by chance


class Tally:
    """The error of real values against their reference, as a whole and along the last axis.

    Where one side is quantised, `limits` is its range, and the other side shows what the tensor
    should have held. `low`, `high`, `peaks` and `clipped` are about those values.
    """

    def __init__(self, ours: Tensor, theirs: Tensor) -> None:
        coarse = next((tensor for tensor in (ours, theirs) if is_quantized(tensor)), None)
        self._is_ours_coarse = coarse is None or coarse is ours
        self.limits: tuple[float, float] | None = None
        self.step = 0.0
        if coarse and coarse.quantization and not coarse.quantization.is_per_axis:
            bounds, self.step = np.iinfo(coarse.dtype), coarse.quantization.scale
            low, high = coarse.quantization.dequantize(np.array([bounds.min, bounds.max]))
            self.limits = float(low), float(high)
        self.count = self.finite = self.special = self._outside = 0
        self.max_error = self.low = self.high = self._product = self._our_power = 0.0
        self.problem: str | None = None
        self.signal = self.noise = self.peaks = np.zeros(0)

    def add(self, ours: Array, theirs: Array) -> None:
        if ours.shape != theirs.shape or {ours.dtype.kind, theirs.dtype.kind} - set("biufc"):
            self.problem = (
                f"{ours.dtype}{list(ours.shape)} against {theirs.dtype}{list(theirs.shape)}"
            )
        if self.problem or not ours.size:
            return
        channels = ours.shape[-1] if ours.ndim > 1 else 1
        if not self.count:
            self.signal, self.noise, self.peaks = np.zeros((3, channels))
        elif channels != len(self.signal):  # an axis whose length varies holds no channels
            self.signal, self.noise = self.signal.sum(keepdims=True), self.noise.sum(keepdims=True)
            self.peaks, channels = self.peaks.max(keepdims=True), 1
        sides = [ours.reshape(-1, channels), theirs.reshape(-1, channels)]
        if "c" in (ours.dtype.kind, theirs.dtype.kind):
            sides = [np.concatenate([side.real, side.imag]) for side in sides]
        rows = max(BLOCK // channels, 1)
        with np.errstate(all="ignore"):
            for start in range(0, len(sides[0]), rows):
                self._add_rows(*(side[start : start + rows].astype(float) for side in sides))

    def _add_rows(self, a: Array, b: Array) -> None:
        finite = np.isfinite(a) & np.isfinite(b)
        self.count += a.size
        self.finite += int(np.count_nonzero(finite))
        if not finite.all():
            self.special += int(np.count_nonzero(~finite & (a != b) & ~(np.isnan(a) & np.isnan(b))))
            a, b = np.where(finite, a, 0), np.where(finite, b, 0)
        error, true = a - b, b if self._is_ours_coarse else a
        self.signal += np.einsum("ij,ij->j", b, b)
        self.noise += np.einsum("ij,ij->j", error, error)
        self._product += float(np.einsum("ij,ij->", a, b))
        self._our_power += float(np.einsum("ij,ij->", a, a))
        self.max_error = max(self.max_error, float(np.abs(error).max()))
        if self.limits:
            self.peaks = np.maximum(self.peaks, np.abs(true).max(axis=0))
            self.low, self.high = min(self.low, true.min()), max(self.high, true.max())
            # A range such as [0, 1] often ends one step beyond the type's.
            low, high = self.limits[0] - self.step, self.limits[1] + self.step
            self._outside += int(np.count_nonzero((true < low) | (true > high)))

    @property
    def is_identical(self) -> bool:
        return not (self.max_error or self.special or self.problem)

    @property
    def sqnr_db(self) -> float:
        """A NaN or an infinity on one side only is as bad as an error can be."""
        if self.special or self.problem:
            return -IDENTICAL_DB
        return decibels(float(self.signal.sum()), float(self.noise.sum()))

    @property
    def cosine(self) -> float | None:
        if self.is_identical:
            return 1.0
        norm = math.sqrt(self._our_power) * math.sqrt(self.signal.sum())
        is_defined = 0 < norm < math.inf and not self.special and not self.problem
        return min(self._product / norm, 1.0) if is_defined else None

    @property
    def clipped(self) -> float | None:
        return self._outside / max(self.count, 1) if self.limits else None

    @property
    def magnitude(self) -> float:
        """The root mean square of the larger side."""
        return math.sqrt(max(self._our_power, self.signal.sum()) / max(self.finite, 1))

    @property
    def has_channels(self) -> bool:
        """Whether there are several, with enough values in each to judge it."""
        return 1 < len(self.signal) <= self.count // VALUES_PER_CHANNEL

    def channel_sqnrs(self) -> dict[int, float]:
        """By channel, but for those that are all zero in the reference."""
        pairs = enumerate(zip(self.signal.tolist(), self.noise.tolist(), strict=True))
        return {n: decibels(*sums) for n, sums in pairs if sums[0] and len(self.signal) > 1}
