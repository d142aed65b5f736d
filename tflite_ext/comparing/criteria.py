"""Measuring a model's outputs: against stock's, and against stored ones."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tflite_ext.comparing.difference import Difference, difference
from tflite_ext.comparing.tolerance import EXACT, Tolerance, Tolerances
from tflite_ext.core.tensor import Array, Tensor, round_half_away, saturate
from tflite_ext.ops.base import is_quantized

TIE = 2**-21  # of the steps from zero: how far float32 can move a value that lies between two


def against_stock(
    ports: Sequence[Tensor], ours: Sequence[Array], theirs: Sequence[Array], given: Tolerances
) -> list[Difference]:
    """Each output's difference from stock's, with no tolerance but the user's."""
    return [
        difference(port.name, a, b, given.given(port.name, a.dtype) or EXACT, port.quantization)
        for port, a, b in zip(ports, ours, theirs, strict=True)
    ]


def against_stored(
    ports: Sequence[Tensor], ours: Sequence[Array], stored: Sequence[Array], given: Tolerances
) -> list[Difference]:
    """Each output's difference from a stored one, with the default tolerance unless one is given.

    Stored floats may come from any program, so they cannot be held to ours exactly.
    """
    differences = []
    for port, a, b in zip(ports, ours, stored, strict=True):
        if is_quantized(port) and b.dtype.kind == "f" and a.shape == b.shape:
            differences.append(_against_real_values(port, a, b, given))
        else:
            tolerance = given.given(port.name, a.dtype) or Tolerance()
            differences.append(difference(port.name, a, b, tolerance, port.quantization))
    return differences


def _against_real_values(port: Tensor, ours: Array, real: Array, given: Tolerances) -> Difference:
    """A named tolerance counts steps from their quantised form; one for all floats is real."""
    quantization = port.quantization
    assert quantization
    if not np.isfinite(real).all():
        return difference(port.name, quantization.dequantize(ours), real, Tolerance())
    scales, zero_points = quantization.broadcastable(ours.ndim)
    steps = real.astype(float) / scales
    is_tie = np.abs(ours - zero_points - steps) <= 0.5 + TIE * np.abs(steps)
    stored = np.where(is_tie, ours, saturate(round_half_away(steps) + zero_points, ours.dtype))
    named = given.by_name.get(port.name)
    bound = named or given.floats
    allowed = (bound.atol or 0) / (1 if named else scales) + (bound.rtol or 0) * np.abs(steps)
    return difference(port.name, ours, stored, EXACT, quantization, allowed)
